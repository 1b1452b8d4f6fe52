import { useMemo } from "preact/hooks";
import { classes, moment, plural, relative } from "../format";
import { onSubmit } from "../forms/useForm";
import { useApi } from "../hooks";
import { Link, param, path, type Query, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import type { JsonObject, Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Pager } from "../ui/Pager";
import { Empty, Pending, STATUSES, StatusBadge } from "../ui/states";

const PAGE = 50;
const AGES: Record<string, [name: string, field: string, hours: number]> = {
  hour: ["Last hour", "updated_after", 1],
  day: ["Last 24 hours", "updated_after", 24],
  week: ["Last 7 days", "updated_after", 168],
  "over-day": ["Older than a day", "updated_before", 24],
  "over-week": ["Older than a week", "updated_before", 168],
};
const FILTERS = ["q", "status", "graph", "age"];
const SET_BY_SERVER = ["graph_id", "assistant_id"];

export const THREAD_FIELDS = ["thread_id", "status", "graph_id", "metadata", "updated_at", "state_updated_at"];

/** `team=sales retries=2 R-10` is two entries of metadata, and a part of the id. */
function readSearch(text: string) {
  const metadata: JsonObject = {};
  const rest = text.replace(/(\S+?)=("[^"]*"|\S+)/g, (_, name: string, value: string) => {
    try {
      metadata[name] = JSON.parse(value);
    } catch {
      metadata[name] = value;
    }
    return "";
  });
  return { metadata, id_contains: rest.trim() || null };
}

const filterBy = (changes: Query) => setQuery({ ...changes, offset: null });

function Choice(props: { name: string; any: string; options: string[][] }) {
  return (
    <select
      aria-label={`Filter by ${props.name}`}
      value={param(props.name)}
      onChange={(event) => filterBy({ [props.name]: event.currentTarget.value })}
    >
      {[["", props.any], ...props.options].map(([value, name]) => (
        <option key={value} value={value}>
          {name ?? value}
        </option>
      ))}
    </select>
  );
}

function Filters({ graphs }: { graphs: string[] }) {
  return (
    <form class="filters" onSubmit={onSubmit((data) => filterBy({ q: String(data.get("q")) }))}>
      <input
        key={param("q")}
        type="search"
        name="q"
        aria-label="Search"
        placeholder="Search by id, or by metadata as key=value"
        defaultValue={param("q")}
        onInput={(event) => event.currentTarget.value || filterBy({ q: null })}
      />
      <Choice name="status" any="Any status" options={Object.entries(STATUSES).map(([id, { name }]) => [id, name])} />
      <Choice name="graph" any="Any graph" options={graphs.map((name) => [name])} />
      <Choice name="age" any="Any time" options={Object.entries(AGES).map(([id, [name]]) => [id, name])} />
    </form>
  );
}

function ThreadRow({ thread }: { thread: Thread }) {
  const labels = Object.entries(thread.metadata).filter(([name]) => !SET_BY_SERVER.includes(name));
  return (
    <tr>
      <th scope="row">
        <Link class="cover" to={path(["studio", "threads", thread.thread_id])}>
          {thread.thread_id}
        </Link>
      </th>
      <td>
        <StatusBadge status={thread.status} />
      </td>
      <td class="wide">{thread.graph_id}</td>
      <td class="wide muted">
        {labels
          .map(([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`)
          .join("  ")}
      </td>
      <td class="number muted" title={moment(thread.updated_at)}>
        {relative(thread.updated_at)}
      </td>
    </tr>
  );
}

function NoThreads() {
  return FILTERS.some(param) || param("offset") ? (
    <Empty icon="search" title="No thread matches">
      <Link to={path(["studio"])}>Clear the filters</Link>
    </Empty>
  ) : (
    <Empty icon="inbox" title="No threads yet">
      <p>A thread appears here as soon as a graph runs on this database.</p>
    </Empty>
  );
}

export function Threads() {
  useTitle("Threads");
  const { runnable } = useSession();
  const age = AGES[param("age")];
  const since = useMemo(() => age && { [age[1]]: new Date(Date.now() - age[2] * 3600e3) }, [age]);
  const filter = {
    ...readSearch(param("q")),
    ...since,
    status: param("status") || null,
    graph_id: param("graph") || null,
  };
  const page = { sort_by: "updated_at", limit: PAGE + 1, offset: Number(param("offset")), select: THREAD_FIELDS };
  const threads = useApi<Thread[]>(path(["threads", "search"]), { body: { ...filter, ...page }, every: 5000 });
  // These read every thread too, so they wait until the rows are there.
  const graphs = useApi<string[]>(threads.data ? path(["graphs"]) : null).data ?? [param("graph")].filter(Boolean);
  const total = useApi<number>(threads.data && !threads.stale ? path(["threads", "count"]) : null, {
    body: filter,
    every: 15000,
  });
  return (
    <div class="page stack">
      <div class="heading">
        <h1>Threads</h1>
        <span class="muted grow">{total.data !== undefined && !total.stale && plural(total.data, "thread")}</span>
        {runnable.length > 0 && (
          <Link class="button primary" to={path(["studio", "start"], { graph: param("graph") })}>
            <Icon name="plus" /> New run
          </Link>
        )}
      </div>
      <Filters graphs={graphs} />
      <div class={classes("card", threads.stale && "stale")}>
        {!threads.data ? (
          <Pending of={threads} />
        ) : !threads.data.length ? (
          <NoThreads />
        ) : (
          <table class="threads">
            <thead>
              <tr>
                <th>Thread</th>
                <th>Status</th>
                <th class="wide">Graph</th>
                <th class="wide">Metadata</th>
                <th class="number">Updated</th>
              </tr>
            </thead>
            <tbody>
              {threads.data.slice(0, PAGE).map((thread) => (
                <ThreadRow key={thread.thread_id} thread={thread} />
              ))}
            </tbody>
          </table>
        )}
      </div>
      <Pager size={PAGE} found={threads.data?.length ?? 0} />
    </div>
  );
}
