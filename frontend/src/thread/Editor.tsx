import { checkJson } from "../forms/Fields";
import { onSubmit } from "../forms/schema";
import { useAction, useApi } from "../hooks";
import { path, setQuery } from "../router";
import type { Diff, Json, Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Pending, Problem } from "../ui/states";
import type { Row } from "./rows";
import type { RunOn } from "./running";

const written = (value: Json) => JSON.stringify(value, null, 2);

export function Editor({ thread, row, runOn }: { thread: Thread; row: Row; runOn: RunOn }) {
  const diff = useApi<Diff>(path(["threads", thread.thread_id, "diff"], { new: row.key }));
  const action = useAction();
  if (!diff.data) return <Pending of={diff} />;
  const entries = Object.entries(diff.data.values);
  const nodes = [...new Set(row.step.visits.filter((visit) => visit.kind !== "task").map((visit) => visit.node))];
  const submit = onSubmit((data) => {
    const values = entries.flatMap(([name, old], at) => {
      const value = JSON.parse(String(data.get(`key${at}`)));
      return written(value) === written(old) ? [] : [[name, value]];
    });
    const as_node = data.get("as_node")?.toString() ?? null;
    action.run(() => runOn({ checkpoint_id: row.key, values: Object.fromEntries(values), as_node }));
  });
  return (
    <form onSubmit={submit}>
      <div class="pane-head">
        <h2 class="grow">Fork after step {row.step.step}</h2>
      </div>
      <div class="pane-body stack">
        <p class="muted">
          The run goes on from here on a new branch, and the old one is kept. Later nodes run again, with their side
          effects.
        </p>
        {entries.map(([name, value], at) => (
          <div key={name} class="field">
            <label class="code" for={`key${at}`}>
              {name}
            </label>
            <textarea
              id={`key${at}`}
              name={`key${at}`}
              class="code"
              rows={Math.min(written(value).split("\n").length, 14)}
              defaultValue={written(value)}
              onInput={checkJson}
              spellcheck={false}
              required
            />
          </div>
        ))}
        {nodes.length > 1 && (
          <label class="field">
            <span>Follow the edges of</span>
            <select name="as_node">
              {nodes.map((node) => (
                <option key={node}>{node}</option>
              ))}
            </select>
          </label>
        )}
      </div>
      <div class="pane-foot stack">
        <Problem error={action.error} />
        <div class="buttons">
          <button type="submit" class="primary" disabled={action.busy}>
            <Icon name="play" /> Fork and run
          </button>
          <button type="button" onClick={() => setQuery({ edit: null })}>
            Cancel
          </button>
        </div>
      </div>
    </form>
  );
}
