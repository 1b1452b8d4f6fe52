import { count, duration, money, plural } from "../format";
import { GraphView } from "../graph/GraphView";
import { isTerminal } from "../graph/layout";
import { useApi } from "../hooks";
import { Link, param, path, setQuery, useTitle } from "../router";
import type { Status, Overview as Summary } from "../types";
import { Empty, Pending, STATUSES } from "../ui/states";

function NodeTable({ nodes }: { nodes: Summary["nodes"] }) {
  const rows = nodes.filter(([id]) => !isTerminal(id)).sort(([, a], [, b]) => b.seconds - a.seconds);
  const longest = rows[0]?.[1].seconds || 1;
  return (
    <table>
      <thead>
        <tr>
          <th>Node</th>
          {["Visits", "Total time", "Mean", "Failures", "Retries", "Tokens", "Cost"].map((name) => (
            <th key={name} class="number">
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([id, node]) => (
          <tr key={id}>
            <th scope="row">{id}</th>
            <td class="number">{count(node.visits)}</td>
            <td class="number">
              {duration(node.seconds)}
              <i class="share" style={{ width: `${Math.round((20 * node.seconds) / longest) * 5}%` }} />
            </td>
            <td class="number">{duration(node.seconds / node.visits)}</td>
            <td class="number">{node.failures ? <span class="badge failed">{count(node.failures)}</span> : "–"}</td>
            <td class="number">{node.retries ? count(node.retries) : "–"}</td>
            <td class="number">{node.tokens ? count(node.tokens) : "–"}</td>
            <td class="number">{money(node.cost, node.unpriced_calls) || "–"}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Figures({ graph, summary }: { graph: string; summary: Summary }) {
  const total = Object.values(summary.threads).reduce((sum, each) => sum + each, 0);
  if (!total) return <Empty icon="inbox" title="This graph has not run yet" />;
  const failed = summary.nodes.filter(([, node]) => node.failures).map(([id]) => [id, "failed"] as const);
  return (
    <div class="split">
      <div class="stack">
        <div class="tiles">
          {Object.entries(STATUSES).map(([status, { name, tone }]) => (
            <Link key={status} class={`card tile ${tone}`} to={path(["studio"], { graph, status })}>
              <span class="dotted">{name}</span>
              <b>{count(summary.threads[status as Status] ?? 0)}</b>
            </Link>
          ))}
        </div>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
        <section class="card scrolls" tabIndex={0} aria-label="Figures per node">
          <NodeTable nodes={summary.nodes} />
        </section>
        <p class="muted">
          Counted over {plural(total, "thread")}, each along its latest branch.
          {summary.shortened > 0 && ` Of ${plural(summary.shortened, "long thread")}, only the last 200 steps count.`}
        </p>
      </div>
      {summary.shape && (
        <div class="card frame">
          <GraphView drawing={summary.shape.graph} traffic={new Map(summary.nodes)} states={new Map(failed)} weighted />
        </div>
      )}
    </div>
  );
}

export function Overview() {
  useTitle("Overview");
  const graphs = useApi<string[]>(path(["graphs"]));
  const limit = param("limit") || "100";
  const summary = useApi<Summary>(path(["overview"], { graph_id: param("graph"), limit }));
  const graph = param("graph") || summary.data?.graph_id || graphs.data?.[0];
  if (!graphs.data) return <Pending of={graphs} />;
  if (!graph) return <Empty icon="inbox" title="No graph has run on this database yet" />;
  return (
    <div class="page broad stack">
      <div class="heading">
        <h1 class="grow">Overview</h1>
        <select aria-label="Graph" value={graph} onChange={(event) => setQuery({ graph: event.currentTarget.value })}>
          {graphs.data.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <select aria-label="Sample" value={limit} onChange={(event) => setQuery({ limit: event.currentTarget.value })}>
          <option value="100">Newest 100 threads</option>
          <option value="1000">Newest 1,000 threads</option>
        </select>
      </div>
      {summary.data && !summary.stale ? <Figures graph={graph} summary={summary.data} /> : <Pending of={summary} />}
    </div>
  );
}
