import { count, duration, money } from "../format";
import { GraphView } from "../graph/GraphView";
import { isTerminal } from "../graph/layout";
import { useApi } from "../hooks";
import { t } from "../language";
import { param, path, setQuery, useTitle } from "../router";
import type { Overview as Summary } from "../types";
import { GraphChoice } from "../ui/GraphChoice";
import { Link } from "../ui/Link";
import { Empty, Pending, statuses } from "../ui/states";
import { NoThreads } from "./Threads";

function NodeTable({ nodes }: { nodes: Summary["nodes"] }) {
  const rows = nodes.filter(([id]) => !isTerminal(id)).sort(([, a], [, b]) => b.seconds - a.seconds);
  const longest = rows[0]?.[1].seconds || 1;
  return (
    <table>
      <thead>
        <tr>
          <th>{t().node}</th>
          {Object.values(t().figures).map((name) => (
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
  const locked = summary.encrypted > 0 && t().encrypted(t().threadCount(summary.encrypted));
  if (!total && locked)
    return (
      <Empty icon="warning" tone="paused" title={locked}>
        <p>{t().encryptedHelp}</p>
      </Empty>
    );
  if (!total) return <NoThreads title={t().notRun} />;
  const failed = summary.nodes.filter(([, node]) => node.failures).map(([id]) => [id, "failed"] as const);
  return (
    <div class="split">
      <div class="stack">
        <div class="tiles">
          {statuses().map(({ status, name, tone }) => (
            <Link key={status} class={`card tile ${tone}`} to={path(["studio"], { graph, status })}>
              <span class="dotted">{name}</span>
              <b>{count(summary.threads[status] ?? 0)}</b>
            </Link>
          ))}
        </div>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
        <section class="card scrolls" tabIndex={0} aria-label={t().perNode}>
          <NodeTable nodes={summary.nodes} />
        </section>
        <p class="muted">
          {t().countedOver(t().threadCount(total))}
          {summary.shortened > 0 && ` ${t().shortened(t().threadCount(summary.shortened))}`}
        </p>
        {locked && (
          <p class="note paused">
            {locked}. {t().encryptedHelp}
          </p>
        )}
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
  useTitle(t().overview);
  const graphs = useApi<string[]>(path(["graphs"]));
  const limit = param("limit") || "100";
  const summary = useApi<Summary>(path(["overview"], { graph_id: param("graph"), limit }));
  const graph = param("graph") || summary.data?.graph_id || graphs.data?.[0];
  if (!graphs.data) return <Pending of={graphs} />;
  if (!graph) return <NoThreads title={t().nothingRun} />;
  return (
    <div class="page broad stack">
      <div class="heading">
        <h1 class="grow">{t().overview}</h1>
        <GraphChoice graph={graph} of={graphs.data} />
        <select
          aria-label={t().sample}
          value={limit}
          onChange={(event) => setQuery({ limit: event.currentTarget.value })}
        >
          <option value="100">{t().newest(t().threadCount(100))}</option>
          <option value="1000">{t().newest(t().threadCount(1000))}</option>
        </select>
      </div>
      {summary.data && !summary.stale ? <Figures graph={graph} summary={summary.data} /> : <Pending of={summary} />}
    </div>
  );
}
