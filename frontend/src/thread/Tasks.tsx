/** What the tasks of a step were given, what they had to say, and the way into their subgraphs. */
import { classes, duration } from "../format";
import { openSubgraphs } from "../graph/GraphView";
import { Question } from "../inbox/Question";
import { t } from "../language";
import type { Query } from "../router";
import type { Approval, Attempt, JsonObject, Pause, Route, Visit } from "../types";
import { Some, Text, Value } from "../ui/Value";
import { idOf, innerRows, type Row, warningsOf } from "./rows";
import { showStep } from "./running";

interface Props {
  row: Row;
  inputs: JsonObject;
  waiting: Approval[];
}

function PastPause({ pause }: { pause: Pause }) {
  const answered = pause.answered_by ? t().answerOf(pause.answered_by) : t().answered;
  return (
    <div class="note">
      <b>{pause.answered ? answered : pause.expired ? t().deadlinePassed : t().notAnswered}</b>
      <div class="code">{pause.answered && <Value value={pause.answer} />}</div>
      {pause.question !== null && (
        <details>
          <summary>{t().question}</summary>
          <Question value={pause.question} />
        </details>
      )}
    </div>
  );
}

/** The tasks of a row and of its subgraphs, each with the row that it is in. */
const tasksOf = (row: Row): [Row, Visit][] =>
  row.step.visits.flatMap((visit) => [[row, visit], ...innerRows(row, visit).flatMap(tasksOf)]);

/** Chooses a step, and opens the subgraphs around it. */
export function enter(row: Row, more?: Query) {
  const open = new Set(openSubgraphs());
  for (let at = row; at.outer; at = at.outer) open.add(at.prefix.slice(0, -1));
  showStep(row.key, { open: [...open].join("|"), ...more });
}

type Failure = Pick<Attempt, "node" | "error" | "causes" | "frames"> & { number: number };

/** The latest first. A thread that an earlier version stored has only its task's last error. */
function failuresOf(visit: Visit): Failure[] {
  const failed = visit.tries.map((each, at) => ({ ...each, number: at + 1 })).filter((each) => each.error);
  const { node, error, frames } = visit;
  return failed.length || !error ? failed.toReversed() : [{ node, error, frames, causes: [], number: 1 }];
}

/** Those of a task that it did not only pass on from its subgraph. */
export function Failures({ row, visit }: { row: Row; visit: Visit }) {
  const inner = innerRows(row, visit).flatMap(({ step }) => step.visits.flatMap(failuresOf));
  const own = failuresOf(visit).filter(({ error }) => !inner.some((each) => each.error === error));
  return (
    <Some of={own} first={3}>
      {({ node, error, causes, frames, number }) => {
        const isFinal = visit.status === "failed" && number >= visit.tries.length;
        return (
          <p key={number} class={classes("note", isFinal ? "failed" : "paused")}>
            <b>{isFinal ? t().nodeFailed(row.prefix + node) : t().attemptFailed(row.prefix + node, number)}</b>
            <span class="code">
              <Text text={error ?? ""} />
            </span>
            {frames.map(([file, line, name], at) => (
              <span key={at} class="code raised-at" title={file}>
                {file.split(/[\\/]/).slice(-2).join("/")}:{line} in {name}
              </span>
            ))}
            {causes.map((cause, at) => (
              <span key={at} class="cause">
                {t().causedBy}{" "}
                <span class="code">
                  <Text text={cause} />
                </span>
              </span>
            ))}
          </p>
        );
      }}
    </Some>
  );
}

function Notes({ row, visit, waiting }: { row: Row; visit: Visit; waiting: Approval[] }) {
  const id = idOf(row, visit);
  return (
    <>
      <Failures row={row} visit={visit} />
      {visit.status === "cancelled" && !visit.subgraphs.length && (
        <p class="note paused">
          <b>{t().wasCancelled(id, duration(visit.tries.at(-1)?.seconds ?? 0))}</b>
          {t().cancelledHelp}
        </p>
      )}
      {warningsOf(visit).map((warning) => (
        <p key={warning} class="note paused">
          <b>{t().warningFrom(id)}</b>
          <Text text={warning} />
        </p>
      ))}
      {!visit.subgraphs.length &&
        visit.pauses
          .filter((pause) => !waiting.some((approval) => approval.id === pause.id))
          .map((pause) => <PastPause key={pause.id} pause={pause} />)}
    </>
  );
}

export const targetName = (target: string) => (target === "__end__" ? t().theEnd : target);

function Taken({ prefix, route: { node, label, target, count } }: { prefix: string; route: Route }) {
  return (
    <p class="muted route-taken">
      {node === "__start__" ? t().titles.input : prefix + node} {t().routedTo} <b>{targetName(target)}</b>
      {count > 1 && ` ×${count}`}
      {label !== null && (
        <>
          : {t().routerReturned} <b class="code">{label}</b>
        </>
      )}
    </p>
  );
}

function Task({ row, visit, inputs, waiting }: Props & { visit: Visit }) {
  const id = idOf(row, visit);
  const inner = innerRows(row, visit);
  const last = inner.at(-1);
  const input = inputs[visit.id];
  const noted = [[row, visit] as const, ...inner.flatMap(tasksOf)].filter(([, each]) => hasNotes(each));
  return (
    <div class="task stack">
      {(last || input !== undefined) && (
        <div class="line">
          <b class="clip grow">{id}</b>
          {last && (
            <button type="button" class="link" onClick={() => enter(last)}>
              {t().lookInside}
            </button>
          )}
        </div>
      )}
      {input !== undefined && (
        <div class="code" title={t().itsInput}>
          <Value value={input} depth={1} />
        </div>
      )}
      <Some of={noted}>{([at, each]) => <Notes key={each.id} row={at} visit={each} waiting={waiting} />}</Some>
      {visit.routes.map((route, at) => (
        <Taken key={at} prefix={row.prefix} route={route} />
      ))}
    </div>
  );
}

const hasNotes = (visit: Visit) =>
  failuresOf(visit).length || visit.status === "cancelled" || visit.pauses.length || warningsOf(visit).length;

/** Failures come first, so that one among a thousand branches is seen. */
export function Tasks(props: Props) {
  const shown = props.row.step.visits
    .filter((visit) => hasNotes(visit) || visit.routes.length || visit.subgraphs.length || visit.id in props.inputs)
    .sort((one, other) => Number(other.status === "failed") - Number(one.status === "failed"));
  return <Some of={shown}>{(visit) => <Task key={visit.id} {...props} visit={visit} />}</Some>;
}
