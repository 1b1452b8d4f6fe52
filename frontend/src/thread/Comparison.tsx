import { classes } from "../format";
import { useApi } from "../hooks";
import { path, setQuery } from "../router";
import type { Diff, Thread } from "../types";
import { IconButton } from "../ui/Icon";
import { Pending } from "../ui/states";
import { Some } from "../ui/Value";
import { Changes } from "./Changes";
import { checkpointOf, figuresOf, isCommitted, lineage, outcomeOf, type Row, titleOf } from "./rows";

function Branch(props: { sign: string; query: string; end: Row; tips: Row[]; shared: Set<Row> }) {
  const { sign, end, tips } = props;
  const own = lineage(end).filter((row) => !props.shared.has(row));
  const nameOf = (row: Row) => (tips.includes(row) ? `Branch ${tips.indexOf(row) + 1}` : `Step ${row.step.step}`);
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
                <span class={`badge ${outcomeOf(row.step.visits)}`}>{outcomeOf(row.step.visits)}</span>
              )}
            </div>
          )}
        </Some>
      </div>
      <p class="muted">{own.length ? figuresOf(own).join(" · ") : "No steps of its own"}</p>
    </div>
  );
}

export function Comparison({ thread, rows, one, other }: { thread: Thread; rows: Row[]; one: Row; other: Row }) {
  const diff = useApi<Diff>(
    path(["threads", thread.thread_id, "diff"], { old: checkpointOf(one), new: checkpointOf(other) }),
  );
  const ancestors = new Set(lineage(one));
  const shared = lineage(other).filter((row) => ancestors.has(row));
  const common = { tips: rows.filter((row) => !row.leaving.length), shared: new Set(shared) };
  const parting = shared.at(-1);
  return (
    <>
      <div class="pane-head">
        <h2 class="grow">Comparison</h2>
        <IconButton name="cross" label="Close the comparison" onClick={() => setQuery({ compare: null })} />
      </div>
      <div class="pane-body stack">
        {parting && (
          <p class="muted">
            The same up to step {parting.step.step}, <b>{titleOf(parting)}</b>. Then:
          </p>
        )}
        <div class="branches">
          <Branch sign="A" query="compare" end={one} {...common} />
          <Branch sign="B" query="step" end={other} {...common} />
        </div>
        <h3>{diff.data?.changes.length === 0 ? "Their states are the same" : "How their states differ"}</h3>
        <div class={classes(diff.stale && "stale")}>
          {diff.data ? <Changes changes={diff.data.changes} signs="AB" /> : <Pending of={diff} />}
        </div>
      </div>
    </>
  );
}
