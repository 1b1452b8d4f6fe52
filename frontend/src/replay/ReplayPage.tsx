/** Chooses recorded threads and the nodes to run on them, and shows the report. */
import { useState } from "preact/hooks";
import { api } from "../api";
import { classes, relative } from "../format";
import { onSubmit } from "../forms/useForm";
import { isTerminal } from "../graph/layout";
import { useServedShape } from "../graph/ServedGraph";
import { useAction, useApi } from "../hooks";
import { t } from "../language";
import { readSearch } from "../pages/search";
import { THREAD_FIELDS } from "../pages/Threads";
import { param, path, useTitle } from "../router";
import { useSession } from "../session";
import type { ReplayReport, Thread } from "../types";
import { GraphChoice } from "../ui/GraphChoice";
import { Icon } from "../ui/Icon";
import { Empty, Pending, Problem, StatusBadge } from "../ui/states";
import { Report } from "./Report";

const SAMPLES = ["10", "100", "1000"];
const toggled = (all: string[], one: string) =>
  all.includes(one) ? all.filter((each) => each !== one) : [...all, one];

function ThreadPicker({ graph, chosen, choose }: { graph: string; chosen: string[]; choose: (ids: string[]) => void }) {
  const [text, setText] = useState("");
  const body = { ...readSearch(text), graph_id: graph, sort_by: "updated_at", limit: 50, select: THREAD_FIELDS };
  const found = useApi<Thread[]>(path(["threads", "search"]), { body });
  const listed = new Map(found.data?.map((thread) => [thread.thread_id, thread]));
  return (
    <>
      <input
        type="search"
        aria-label={t().search}
        placeholder={t().searchHelp}
        maxLength={256}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <div class={classes("picks many", found.stale && "stale")}>
        {[...chosen.filter((id) => !listed.has(id)), ...listed.keys()].map((id) => {
          const thread = listed.get(id);
          return (
            <label key={id} class="tick">
              <input type="checkbox" checked={chosen.includes(id)} onChange={() => choose(toggled(chosen, id))} />
              <span class="clip grow" title={thread && relative(thread.updated_at)}>
                {id}
              </span>
              {thread && <StatusBadge status={thread.status} />}
            </label>
          );
        })}
        {!found.data && <Pending of={found} />}
        {found.data?.length === 0 && <p class="muted">{t().noMatch}</p>}
      </div>
    </>
  );
}

function Trial({ graph }: { graph: string }) {
  const shape = useServedShape(graph);
  const action = useAction();
  const [threads, setThreads] = useState([param("thread")].filter(Boolean));
  const [sample, setSample] = useState(threads.length ? "" : "100");
  const [run, setRun] = useState<string[]>([]);
  const [compare, setCompare] = useState("state");
  const [done, setDone] = useState<{ asked: string; report: ReplayReport }>();
  const nodes = shape.data?.graph.nodes.map(({ id }) => id).filter((id) => !isTerminal(id));
  const which = sample ? { limit: Number(sample) } : { thread_ids: threads };
  const request = { graph_id: graph, run: run.map((id) => id.replaceAll(":", "|")), compare, ...which };
  const asked = JSON.stringify(request);
  const submit = onSubmit(() =>
    action.run(async () => {
      setDone(undefined);
      setDone({ asked, report: await api(path(["replays"]), request) });
    }),
  );
  return (
    <div class="split replay">
      <form class="card padded stack" onSubmit={submit}>
        <p class="muted">{t().replayHelp}</p>
        <label class="field">
          <span>{t().threads}</span>
          <select value={sample} onChange={(event) => setSample(event.currentTarget.value)}>
            {SAMPLES.map((size) => (
              <option key={size} value={size}>
                {t().newest(t().threadCount(Number(size)))}
              </option>
            ))}
            <option value="">{t().chosenThreads}</option>
          </select>
        </label>
        {!sample && <ThreadPicker graph={graph} chosen={threads} choose={setThreads} />}
        <fieldset class="part">
          <legend>{t().nodesToRun}</legend>
          <small class="muted">{t().nodesToRunHelp}</small>
          <div class="picks">
            {nodes?.map((id) => (
              <label key={id} class="tick">
                <input type="checkbox" checked={run.includes(id)} onChange={() => setRun(toggled(run, id))} />
                <span class="clip">{id}</span>
              </label>
            )) ?? <Pending of={shape} />}
          </div>
        </fieldset>
        <label class="field">
          <span>{t().mustStay}</span>
          <select value={compare} onChange={(event) => setCompare(event.currentTarget.value)}>
            {Object.entries(t().comparing).map(([id, name]) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <Problem error={action.error} />
        <div class="buttons">
          <button type="submit" class="primary" disabled={action.busy || !(sample || threads.length)}>
            <Icon name="play" /> {t().startReplay}
          </button>
        </div>
      </form>
      <div class="stack" aria-live="polite">
        {done && done.asked !== asked && <p class="note paused">{t().reportIsOld}</p>}
        {done ? (
          <Report report={done.report} />
        ) : (
          <div class="card">
            <Empty icon={action.busy ? "clock" : "fork"} title={action.busy ? t().replaying : t().noReport} />
          </div>
        )}
      </div>
    </div>
  );
}

export function ReplayPage() {
  useTitle(t().replay);
  const { graphs, mayReplay } = useSession();
  const graph = graphs.find((name) => name === param("graph")) ?? graphs[0];
  if (!mayReplay || !graph) return <Empty icon="pause" title={t().cannotReplay} />;
  return (
    <div class="page broad stack">
      <div class="heading">
        <h1 class="grow">{t().replay}</h1>
        <GraphChoice graph={graph} of={graphs} />
      </div>
      <Trial key={graph} graph={graph} />
    </div>
  );
}
