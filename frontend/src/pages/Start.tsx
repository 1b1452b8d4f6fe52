import { api } from "../api";
import { Fields } from "../forms/Fields";
import { describe, onSubmit, read } from "../forms/schema";
import { GraphView } from "../graph/GraphView";
import { useAction, useApi } from "../hooks";
import { go, param, path, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import { LIVE, useBreakpoints } from "../thread/running";
import type { Drawing, Schemas, Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Empty, Pending, Problem } from "../ui/states";

function StartForm({ graph, schemas }: { graph: string; schemas: Schemas }) {
  const action = useAction();
  const { nodes } = useBreakpoints(graph);
  // A state's schema calls every key required, although most are for its nodes to fill in.
  const input = describe(schemas.input_schema ?? {}, "input", { lenient: true });
  const context = schemas.context_schema?.properties && describe(schemas.context_schema, "context");
  const submit = onSubmit((data) =>
    action.run(async () => {
      const id = param("thread") || (await api<Thread>(path(["threads"]), { metadata: { graph_id: graph } })).thread_id;
      const values = { input: read(input, data) ?? {}, context: context && read(context, data) };
      await api(path(["threads", id, "runs"]), { ...values, ...LIVE, assistant_id: graph, interrupt_before: nodes });
      go(path(["studio", "threads", id]));
    }),
  );
  return (
    <form class="card padded stack" onSubmit={submit}>
      <Fields of={input} />
      {context && <h2>Context</h2>}
      {context && <Fields of={context} />}
      <Problem error={action.error} />
      <div class="buttons">
        <button type="submit" class="primary" disabled={action.busy}>
          <Icon name="play" /> Start run
        </button>
        <span class="muted">
          {nodes.length ? `Pauses before ${nodes.join(", ")}.` : "The dot beside a node sets a breakpoint."}
        </span>
      </div>
    </form>
  );
}

export function Start() {
  useTitle("New run");
  const { runnable } = useSession();
  const graph = runnable.find((name) => name === param("graph")) ?? runnable[0] ?? "";
  const schemas = useApi<Schemas>(graph ? path(["assistants", graph, "schemas"]) : null);
  const drawing = useApi<Drawing>(graph ? path(["assistants", graph, "graph"], { xray: "true" }) : null).data;
  const breakpoints = useBreakpoints(graph);
  if (!graph) return <Empty icon="pause" title="You cannot start runs on this server" />;
  return (
    <div class="page broad stack">
      <div class="heading">
        <h1 class="grow">{param("thread") ? `New input for ${param("thread")}` : "New run"}</h1>
        <select aria-label="Graph" value={graph} onChange={(event) => setQuery({ graph: event.currentTarget.value })}>
          {runnable.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </div>
      <div class="split">
        {schemas.data ? <StartForm graph={graph} schemas={schemas.data} /> : <Pending of={schemas} />}
        <div class="card frame">{drawing && <GraphView drawing={drawing} breakpoints={breakpoints} />}</div>
      </div>
    </div>
  );
}
