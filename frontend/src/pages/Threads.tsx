import { useEffect, useMemo, useState } from "preact/hooks";
import { classes, moment, relative } from "../format";
import { useApi } from "../hooks";
import { t } from "../language";
import { param, path, type Query, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import type { Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Link } from "../ui/Link";
import { Pager } from "../ui/Pager";
import { Empty, Pending, StatusBadge, statuses } from "../ui/states";
import { Text } from "../ui/Value";
import { labelsOf, readSearch } from "./search";

const PAGE = 50;
const AGES: Record<string, [field: string, hours: number]> = {
  hour: ["updated_after", 1],
  day: ["updated_after", 24],
  week: ["updated_after", 168],
  "over-day": ["updated_before", 24],
  "over-week": ["updated_before", 168],
};
const FILTERS = ["q", "status", "graph", "age"];
const TYPING_MS = 250;

export const THREAD_FIELDS = ["thread_id", "status", "graph_id", "metadata", "updated_at", "state_updated_at"];

const filterBy = (changes: Query) => setQuery({ ...changes, offset: null });

function Choice({ name, options }: { name: "status" | "graph" | "age"; options: string[][] }) {
  const [label, any = ""] = t().filters[name];
  return (
    <select
      aria-label={label}
      value={param(name)}
      onChange={(event) => filterBy({ [name]: event.currentTarget.value })}
    >
      {[["", any], ...options].map(([value, text]) => (
        <option key={value} value={value}>
          {text ?? value}
        </option>
      ))}
    </select>
  );
}

/** The list follows what is typed, and says how that was read. */
function Filters({ graphs }: { graphs: string[] }) {
  const { id_contains, metadata_text } = readSearch(param("q"));
  const parts = [...(id_contains ? [[t().idContains, id_contains]] : []), ...Object.entries(metadata_text)];
  return (
    <search class="filters">
      <input
        type="search"
        aria-label={t().search}
        placeholder={t().searchHelp}
        maxLength={256}
        value={param("q")}
        onInput={(event) => filterBy({ q: event.currentTarget.value })}
      />
      <Choice name="status" options={statuses().map(({ status, name }) => [status, name])} />
      <Choice name="graph" options={graphs.map((name) => [name])} />
      <Choice name="age" options={Object.entries(t().ages)} />
      {parts.length > 0 && (
        <p class="labels">
          {parts.map(([name, value], at) => (
            <span key={at}>
              {name}: <b>{value}</b>
            </span>
          ))}
        </p>
      )}
    </search>
  );
}

/** `text`, once it has stayed the same for a moment. */
function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), TYPING_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}

export function Labels({ thread }: { thread: Thread }) {
  return (
    <div class="labels">
      {labelsOf(thread).map((text) => (
        <Text key={text} text={text} />
      ))}
    </div>
  );
}

function ThreadRow({ thread }: { thread: Thread }) {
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
      <td class="metadata">
        <Labels thread={thread} />
      </td>
      <td class="number muted" title={moment(thread.updated_at)}>
        {relative(thread.updated_at)}
      </td>
    </tr>
  );
}

/** Why there is nothing to list, as far as the caller's role explains it. */
export function NoThreads({ title }: { title: string }) {
  const { role } = useSession().caller;
  if (role === "approver") {
    return (
      <Empty icon="inbox" title={t().forApprovers}>
        <Link class="button primary" to={path(["inbox"])}>
          {t().toInbox}
        </Link>
      </Empty>
    );
  }
  return (
    <Empty icon="inbox" title={role === "runner" ? t().noOwnThreads : title}>
      <p>{role === "runner" ? t().onlyOwnThreads : t().noThreadsHelp}</p>
    </Empty>
  );
}

export function Threads() {
  useTitle(t().threads);
  const searched = useSettled(param("q"));
  const { runnable } = useSession();
  const age = AGES[param("age")];
  const since = useMemo(() => age && { [age[0]]: new Date(Date.now() - age[1] * 3600e3) }, [age]);
  const filter = {
    ...readSearch(searched),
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
  const isStale = threads.stale || searched !== param("q");
  return (
    <div class="page stack">
      <div class="heading">
        <h1>{t().threads}</h1>
        <span class="muted grow">
          {total.data !== undefined && !total.stale && !isStale && t().threadCount(total.data)}
        </span>
        {runnable.length > 0 && (
          <Link class="button primary" to={path(["studio", "start"], { graph: param("graph") })}>
            <Icon name="plus" /> {t().newRun}
          </Link>
        )}
      </div>
      <Filters graphs={graphs} />
      <div class={classes("card", isStale && "stale")} aria-busy={isStale}>
        {!threads.data ? (
          <Pending of={threads} />
        ) : !threads.data.length ? (
          FILTERS.some(param) || param("offset") ? (
            <Empty icon="search" title={t().noMatch}>
              <Link to={path(["studio"])}>{t().clearFilters}</Link>
            </Empty>
          ) : (
            <NoThreads title={t().noThreads} />
          )
        ) : (
          <table class="threads">
            <thead>
              <tr>
                <th>{t().thread}</th>
                <th>{t().status}</th>
                <th class="wide">{t().graph}</th>
                <th class="wide">{t().metadata}</th>
                <th class="number">{t().updated}</th>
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
