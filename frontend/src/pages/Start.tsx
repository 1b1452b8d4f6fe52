import { useState } from "preact/hooks";
import { ApiError, api, idempotency } from "../api";
import { FormFields, ProblemAt } from "../forms/FormFields";
import { onChoice, unsent } from "../forms/unsent";
import { onSubmit, useForm } from "../forms/useForm";
import { type Reader, readChanges, readRequired } from "../forms/values";
import { ServedGraph } from "../graph/ServedGraph";
import { useAction, useApi } from "../hooks";
import { hasMask } from "../inbox/toolCalls";
import { t } from "../language";
import { go, param, path, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import { LIVE, useBreakpoints } from "../thread/running";
import type { InputForm, Run, Schema } from "../types";
import { Icon } from "../ui/Icon";
import { Link } from "../ui/Link";
import { Empty, Pending, Problem } from "../ui/states";

const threadPath = (id: string) => path(["studio", "threads", id]);

function withNotes(schema: Schema, added: string[]): Schema {
  const note = (part: Schema) => ({ ...part, description: [part.description, t().isAdded].join(" ").trim() });
  const parts = Object.entries(schema.properties ?? {}).map(([key, part]) => [
    key,
    added.includes(key) ? note(part) : part,
  ]);
  return added.length ? { ...schema, properties: Object.fromEntries(parts) } : schema;
}

function StartForm({ asked, thread, reload }: { asked: InputForm; thread: string; reload: () => void }) {
  const action = useAction();
  const form = useForm(action.error);
  const { nodes } = useBreakpoints(asked.graph_id);
  // One key for all presses, so that one whose reply was lost is not followed by a second run.
  const [once] = useState(idempotency);
  const [dropped, setDropped] = useState<string[]>([]);
  const isDropping = asked.waiting.every((id) => dropped.includes(id));

  const schema = withNotes(asked.input_schema, thread ? asked.accumulating : []);
  const own = (values: InputForm["input"]) => (Object.keys(values).length ? values : undefined);
  const input = form.field(schema, "input", { isInput: true, initial: own(asked.input) });
  const context =
    asked.context_schema?.properties && form.field(asked.context_schema, "context", { initial: own(asked.context) });
  const read = (reader: Reader) => {
    const take = thread ? readChanges : readRequired;
    const values = { input: take(input, reader) ?? {}, context: (context && take(context, reader)) ?? {} };
    if (hasMask(values.context)) reader.problems.set("context", () => t().hiddenValue);
    if (!isDropping) reader.problems.set("drop", () => t().dropOrAnswer);
    return values;
  };
  const start = (values: ReturnType<typeof read>) =>
    action.run(async () => {
      const where = { graph_id: asked.graph_id, thread_id: thread || null, drop_questions: dropped };
      const body = { ...values, ...where, ...LIVE, interrupt_before: nodes };
      const run = await api<Run>(path(["input"]), body, undefined, once).catch((error) => {
        if (error instanceof ApiError && error.body.waiting) reload();
        throw error;
      });
      go(threadPath(run.thread_id));
    });
  const started = action.error instanceof ApiError && action.error.body.thread_id;
  const parts = context ? [input, context] : [input];
  const submit = onSubmit(() => form.submit(parts, read, start));
  return (
    <form
      ref={form.ref}
      class="card padded stack"
      onSubmit={submit}
      noValidate
      {...unsent(!started && parts.some((part) => part.changed))}
    >
      {thread && <p class="muted">{t().keepsTheRest}</p>}
      <FormFields of={input} form={form} />
      {context && <h2>{t().context}</h2>}
      {context && <FormFields of={context} form={form} />}
      {asked.waiting.length > 0 && (
        <div class="note paused stack">
          <label class="tick">
            <input type="checkbox" checked={isDropping} onChange={() => setDropped(isDropping ? [] : asked.waiting)} />
            {t().dropQuestion}
          </label>
          <Link to={threadPath(thread)}>{t().seeQuestion}</Link>
          {!isDropping && <ProblemAt id="drop" form={form} />}
        </div>
      )}
      {started ? (
        <p class="note paused" role="alert">
          {t().startedAlready} <Link to={threadPath(String(started))}>{t().openThread}</Link>
        </p>
      ) : (
        <Problem error={form.error} />
      )}
      <div class="buttons">
        <button type="submit" class="primary" disabled={action.busy}>
          <Icon name="play" /> {t().startRun}
        </button>
        <span class="muted">{nodes.length ? t().pausesBefore(nodes.join(", ")) : t().breakpointHelp}</span>
      </div>
    </form>
  );
}

export function Start() {
  const thread = param("thread");
  const title = thread ? t().newInput(thread) : t().newRun;
  useTitle(title);
  const { runnable } = useSession();
  const chosen = runnable.find((name) => name === param("graph")) ?? runnable[0];
  // A thread stays with its graph, whatever the address says.
  const asked = useApi<InputForm>(
    chosen ? path(["input"], thread ? { thread_id: thread } : { graph_id: chosen }) : null,
  );
  const graph = (thread ? asked.data?.graph_id : chosen) ?? "";
  if (!chosen) return <Empty icon="pause" title={t().cannotStart} />;
  return (
    <div class="page broad stack">
      <div class="heading">
        <h1 class="grow">{title}</h1>
        {thread ? (
          <span class="muted">{graph}</span>
        ) : (
          <select
            aria-label={t().graphToRun}
            value={graph}
            onChange={onChoice(graph, (name) => setQuery({ graph: name }))}
          >
            {runnable.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
      </div>
      <div class="split">
        {asked.data && !asked.stale ? (
          <StartForm asked={asked.data} thread={thread} reload={asked.reload} />
        ) : (
          <Pending of={asked} />
        )}
        <div class="card frame">
          <ServedGraph graph={graph} />
        </div>
      </div>
    </div>
  );
}
