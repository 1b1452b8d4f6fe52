import { classes } from "../format";
import { useApi } from "../hooks";
import { t } from "../language";
import { path, setQuery } from "../router";
import type { Diff, Thread } from "../types";
import { IconButton } from "../ui/Icon";
import { Pending } from "../ui/states";
import { Some } from "../ui/Value";
import { Changes } from "./Changes";
import { figuresOf } from "./figures";
import { checkpointOf, isCommitted, lineage, outcomeOf, type Row, tipsOf, titleOf } from "./rows";

function Branch(props: { sign: string; query: string; end: Row; tips: Row[]; shared: Set<Row> }) {
  const { sign, end, tips } = props;
  const own = lineage(end).filter((row) => !props.shared.has(row));
  const nameOf = (row: Row) => (tips.includes(row) ? t().branch(tips.indexOf(row) + 1) : t().step(row.step.step));
  return (
    <div class="branch stack">
      <label class="line">
        <span class={`badge ${sign === "A" ? "removed" : "added"}`}>{sign}</span>
        <select
          class="grow"
          value={end.key}
          onChange={(event) => setQuery({ [props.query]: event.currentTarget.value })}
        >
          {[...new Set([...tips, end])].map((row) => (
            <option key={row.key} value={row.key}>
              {nameOf(row)}
            </option>
          ))}
        </select>
      </label>
      <div class="route">
        <Some of={own}>
          {(row) => (
            <div key={row.key} class="line">
              <span class="index">{row.step.step}</span>
              <span class="clip">{titleOf(row)}</span>
              {!isCommitted(row) && (
                <span class={`badge ${outcomeOf(row.step.visits)}`}>{t().outcomes[outcomeOf(row.step.visits)]}</span>
              )}
            </div>
          )}
        </Some>
      </div>
      <p class="muted">{own.length ? figuresOf(own).join(" · ") : t().noOwnSteps}</p>
    </div>
  );
}

export function Comparison({ thread, rows, one, other }: { thread: Thread; rows: Row[]; one: Row; other: Row }) {
  const diff = useApi<Diff>(
    path(["threads", thread.thread_id, "diff"], { old: checkpointOf(one), new: checkpointOf(other) }),
  );
  const ancestors = new Set(lineage(one));
  const shared = lineage(other).filter((row) => ancestors.has(row));
  const common = { tips: tipsOf(rows), shared: new Set(shared) };
  const parting = shared.at(-1);
  return (
    <>
      <div class="pane-head">
        <h2 class="grow">{t().comparison}</h2>
        <IconButton name="cross" label={t().closeComparison} onClick={() => setQuery({ compare: null })} />
      </div>
      <div class="pane-body stack">
        {parting && <p class="muted">{t().sameUpTo(parting.step.step, titleOf(parting))}</p>}
        <div class="branches">
          <Branch sign="A" query="compare" end={one} {...common} />
          <Branch sign="B" query="step" end={other} {...common} />
        </div>
        <h3>{diff.data?.changes.length === 0 ? t().sameStates : t().statesDiffer}</h3>
        <div class={classes(diff.stale && "stale")}>
          {diff.data ? <Changes changes={diff.data.changes} signs="AB" /> : <Pending of={diff} />}
        </div>
      </div>
    </>
  );
}
