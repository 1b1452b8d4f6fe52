import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { classes, duration } from "../format";
import { t } from "../language";
import { param } from "../router";
import type { Visit } from "../types";
import { Icon, IconButton } from "../ui/Icon";
import { Problem } from "../ui/states";
import { scaleOf } from "../waterfall/scale";
import { figuresOf, merged, stretchOf } from "./figures";
import { outcomeOf, type Row, rootOf, titleOf, visitsOf, warningsOf } from "./rows";
import { showStep } from "./running";
import type { Loaded } from "./useThread";

const LANE = 14;
const DOT = 18;
const MOST_BARS = 8;
const xOf = (lane: number) => 16 + lane * LANE;

function Rail({ row, lanes }: { row: Row; lanes: number }) {
  const root = rootOf(row);
  const x = xOf(root.lane);
  const line = (lane: number, y1: number | string, y2: number | string) => (
    <line key={`${lane} ${y1}`} x1={xOf(lane)} x2={xOf(lane)} y1={y1} y2={y2} />
  );
  return (
    <svg class="rail" width={xOf(lanes - 1) + 10} aria-hidden="true">
      {[...root.passing, ...(row.outer ? root.leaving : [])].map((lane) => line(lane, 0, "100%"))}
      {!row.outer && (
        <>
          {row.parent && line(row.lane, 0, DOT)}
          {row.leaving.map((lane) => (
            <g key={lane}>
              <path d={`M${x},${DOT}Q${xOf(lane)},${DOT} ${xOf(lane)},${DOT + 14}`} />
              {line(lane, DOT + 14, "100%")}
            </g>
          ))}
          <circle cx={x} cy={DOT} r="4.5" />
        </>
      )}
    </svg>
  );
}

/** Parallel tasks, on one scale of time. */
function Bars({ visits }: { visits: Visit[] }) {
  const scale = scaleOf(merged(visits.flatMap((visit) => visit.tries.map(stretchOf))), 0);
  return (
    <span class="bars">
      {visits.slice(0, MOST_BARS).map((visit) => (
        <span key={visit.id} class={`bar ${visit.status}`}>
          <span class="clip">{visit.node}</span>
          <span class="track">
            {visit.tries.map((each, at) => (
              <i key={at} style={scale.place(stretchOf(each))} />
            ))}
          </span>
          <span class="number">{visit.tries.length ? duration(visit.seconds) : ""}</span>
        </span>
      ))}
      {visits.length > MOST_BARS && <span>{t().andMore(visits.length - MOST_BARS)}</span>}
    </span>
  );
}

function StepRow({ row, lanes, isChosen, mark }: { row: Row; lanes: number; isChosen: boolean; mark: string }) {
  const element = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (!isChosen) return;
    element.current?.scrollIntoView({ block: "nearest" });
    if (document.activeElement?.matches(".step")) element.current?.focus();
  }, [isChosen]);
  const texts = t();
  const content = useMemo(() => {
    const outcome = outcomeOf(row.step.visits);
    const tasks = row.step.visits.filter((visit) => visit.kind === "node" || visit.kind === "task");
    const [time, ...figures] = figuresOf([row]);
    const answerers = row.step.visits.flatMap((visit) => visit.pauses.flatMap((pause) => pause.answered_by ?? []));
    const details = [...figures, ...[...new Set(answerers)].map((name) => t().answerOf(name))];
    return (
      <>
        <span class={`rail-room ${outcome}`} style={{ width: `${xOf(lanes - 1) + 10}px` }}>
          <Rail row={row} lanes={lanes} />
        </span>
        <span class="body" style={{ marginLeft: `${(row.prefix.split(":").length - 1) * 16}px` }}>
          <span class="line">
            <span class="index">{row.step.step}</span>
            <b class="clip">{titleOf(row)}</b>
            {visitsOf([row]).some(([, visit]) => warningsOf(visit).length) && (
              <span class="flag" role="img" aria-label={texts.hasWarning}>
                <Icon name="warning" />
              </span>
            )}
            {mark && <span class="badge">{mark}</span>}
            <span class="grow" />
            {outcome === "done" ? (
              tasks.length > 0 && <span class="muted number">{time}</span>
            ) : (
              <span class={`badge ${outcome}`}>{texts.outcomes[outcome]}</span>
            )}
          </span>
          {details.length > 0 && <span class="details">{details.join(" · ")}</span>}
          {tasks.length > 1 && <Bars visits={tasks} />}
        </span>
      </>
    );
  }, [row, lanes, mark, texts]);
  return (
    <button
      ref={element}
      type="button"
      class={classes("step", row.outer && "inner")}
      aria-current={isChosen ? "step" : undefined}
      tabIndex={isChosen ? 0 : -1}
      onClick={() => showStep(row.key)}
    >
      {content}
    </button>
  );
}

interface Props {
  rows: Row[];
  chosen: Row;
  compared: Row | undefined;
  /** Given if there are earlier steps. */
  paging: Loaded | undefined;
}

export function Timeline({ rows, chosen, compared, paging }: Props) {
  const at = rows.indexOf(chosen);
  const lanes = rows.reduce((most, row) => Math.max(most, row.lane + 1), 1);
  const moveTo = (index: number) => rows[index] && showStep(rows[index].key);
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const target = event.target as Element;
      if (event.ctrlKey || event.metaKey || event.altKey || target.closest("form, select")) return;
      if (param("edit")) return; // another step would close the editor, with what was typed in it
      const anywhere = { k: at - 1, j: at + 1, ArrowLeft: at - 1, ArrowRight: at + 1 };
      const unlessScrolling = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: rows.length - 1 };
      const moves: Record<string, number> = { ...anywhere, ...(!target.closest(".state") && unlessScrolling) };
      const index = moves[event.key];
      if (index === undefined) return;
      event.preventDefault();
      moveTo(index);
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
  const markOf = (row: Row) => (row === compared ? "A" : compared && row === chosen ? "B" : "");
  return (
    <section class={classes("pane timeline", rows.length > 500 && "long")} aria-label={t().panes.timeline}>
      <div class="pane-head">
        <h2 class="grow">{t().panes.timeline}</h2>
        <IconButton name="left" label={t().previousStep} disabled={!at} onClick={() => moveTo(at - 1)} />
        <IconButton
          name="right"
          label={t().nextStep}
          disabled={at === rows.length - 1}
          onClick={() => moveTo(at + 1)}
        />
      </div>
      {paging && (
        <button type="button" class="link earlier" disabled={paging.paging.busy} onClick={() => paging.loadEarlier()}>
          {t().loadEarlier}
        </button>
      )}
      <Problem error={paging?.paging.error} />
      {rows.map((row) => (
        <StepRow key={row.key} row={row} lanes={lanes} isChosen={row === chosen} mark={markOf(row)} />
      ))}
    </section>
  );
}
