import { FormFields } from "../forms/FormFields";
import { schemaOf } from "../forms/schema";
import { unsent } from "../forms/unsent";
import { onSubmit, useForm } from "../forms/useForm";
import { readChanges } from "../forms/values";
import { useAction, useApi } from "../hooks";
import { t } from "../language";
import { path, setQuery } from "../router";
import type { Diff, JsonObject, Schema, Schemas, Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Pending, Problem } from "../ui/states";
import { checkpointOf, isCommitted, type Row } from "./rows";
import type { RunOn } from "./running";

/** Every key that the state declares or has, under its own name. A default is no value of the thread's. */
function schemaFor(values: JsonObject, declared: Schema): Schema {
  const found = Object.entries(values).map(([key, value]): [string, Schema] => [key, schemaOf(value)]);
  const all = Object.entries({ ...Object.fromEntries(found), ...declared.properties });
  const properties = Object.fromEntries(all.map(([key, part]) => [key, { ...part, default: undefined }]));
  return { $defs: declared.$defs, type: "object", properties };
}

/** That of the graph, or of its subgraph at `prefix`. */
function useStateSchema(graph: string, prefix: string) {
  const own = useApi<Schemas>(prefix ? null : path(["assistants", graph, "schemas"]));
  const inner = useApi<Record<string, Schemas>>(
    prefix ? path(["assistants", graph, "subgraphs"], { recurse: "true" }) : null,
  );
  const found = prefix ? inner.data?.[prefix.slice(0, -1).replaceAll(":", "|")] : own.data;
  return { ...(prefix ? inner : own), declared: found?.state_schema };
}

/** The keys that finished tasks of the step under way have written. An edit keeps their work, but `row` lacks it. */
function writtenSince(row: Row, latest: Row): string[] {
  const visits = latest.parent === row && !isCommitted(latest) ? latest.step.visits : [];
  return [...new Set(visits.flatMap((visit) => (visit.kind === "node" && visit.status === "done" ? visit.wrote : [])))];
}

export function Editor({ thread, row, latest, runOn }: { thread: Thread; row: Row; latest: Row; runOn: RunOn }) {
  const diff = useApi<Diff>(path(["threads", thread.thread_id, "diff"], { new: checkpointOf(row) }));
  const schemas = useStateSchema(thread.graph_id ?? "", row.prefix);
  const action = useAction();
  const form = useForm(action.error);
  if (!diff.data || !schemas.data) return <Pending of={diff.data ? schemas : diff} />;
  const { values } = diff.data;
  const root = form.field(schemaFor(values, schemas.declared ?? {}), "values", { initial: values });
  const keys = root.fields.map((field) => ({ ...field, title: field.name }));
  const [set, unset] = [true, false].map((isSet) =>
    keys.filter((field) => Object.hasOwn(values, field.name) === isSet),
  );
  const newer = writtenSince(row, latest);
  const submit = onSubmit(() =>
    form.submit(
      [root],
      (reader) => (root.kind === "group" ? readChanges(root, reader) : undefined) ?? {},
      (changes) => action.run(() => runOn({ checkpoint_id: checkpointOf(row), values: changes })),
    ),
  );
  return (
    <form ref={form.ref} class="editor" onSubmit={submit} noValidate {...unsent(root.changed)}>
      <div class="pane-head">
        <h2 class="grow">{t().forkAfter(row.step.step)}</h2>
      </div>
      <div class="pane-body stack">
        <p class="muted">{t().forkHelp}</p>
        {newer.length > 0 && <p class="note paused">{t().writtenSince(newer.join(", "))}</p>}
        {Boolean(set?.length) && <FormFields of={{ ...root, fields: set ?? [] }} form={form} />}
        {Boolean(unset?.length) && (
          <>
            <h3>{t().unsetKeys}</h3>
            <FormFields of={{ ...root, id: "unset", fields: unset ?? [] }} form={form} />
          </>
        )}
      </div>
      <div class="pane-foot stack">
        <Problem error={form.error} />
        <div class="buttons">
          <button type="submit" class="primary" disabled={action.busy}>
            <Icon name="play" /> {t().forkAndRun}
          </button>
          <button type="button" onClick={() => setQuery({ edit: null })}>
            {t().cancelEdit}
          </button>
        </div>
      </div>
    </form>
  );
}
