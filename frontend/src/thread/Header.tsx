import { useMemo } from "preact/hooks";
import { mayDrop } from "../forms/unsent";
import { useAction } from "../hooks";
import { t } from "../language";
import { Labels } from "../pages/Threads";
import { param, path, setQuery } from "../router";
import { useSession } from "../session";
import type { Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Link } from "../ui/Link";
import { Problem, StatusBadge } from "../ui/states";
import { figuresOf } from "./figures";
import { lineage, type Row, stalledIn, tipsOf } from "./rows";
import { cancelRuns, once, showStep, useRunOn } from "./running";

interface Props {
  thread: Thread;
  rows: Row[];
  isPartial: boolean;
  refresh: () => void;
}

export function Header({ thread, rows, isPartial, refresh }: Props) {
  const { mayRun, mayReplay } = useSession();
  const runOn = useRunOn(thread, refresh);
  const action = useAction();
  const [latest, tips, isBusy] = [rows.at(-1), tipsOf(rows), thread.status === "busy"];
  const texts = t();
  const about = useMemo(() => {
    const branch = lineage(latest);
    const steps = texts.stepCount(branch.length);
    return latest ? [isPartial ? texts.lastOf(steps) : steps, ...figuresOf(branch)] : [];
  }, [latest, isPartial, texts]);
  const hasMessages = rows.some(({ step }) => step.changed.includes("messages"));
  const isWaterfall = param("pane") === "waterfall";
  const mayGoOn = stalledIn(latest).length > 0;
  const isHeld = mayGoOn && !isBusy && Boolean(param("edit")) && !param("compare");
  const goOn = thread.status === "error" ? t().retry : t().goOn;
  const [graph, id] = [thread.graph_id, thread.thread_id];
  return (
    <>
      <div class="heading">
        <h1 class="clip">{id}</h1>
        <StatusBadge status={thread.status} />
        <span class="muted grow about">{[graph, ...about].filter(Boolean).join(" · ")}</span>
        {hasMessages && (
          <Link class="button" to={path(["studio", "chat", id])}>
            {t().chat}
          </Link>
        )}
        {mayReplay && mayRun(graph) && (
          <Link class="button" to={path(["studio", "replay"], { graph, thread: id })}>
            {t().startReplay}
          </Link>
        )}
        <button type="button" class="wide" onClick={() => setQuery({ pane: isWaterfall ? null : "waterfall" })}>
          <Icon name={isWaterfall ? "fork" : "bars"} /> {t().panes[isWaterfall ? "graph" : "waterfall"]}
        </button>
        {tips.length > 1 && !param("compare") && (
          <button type="button" onClick={() => showStep(null, { compare: tips.at(-2)?.key, pane: "state" })}>
            <Icon name="fork" /> {t().compareBranches}
          </button>
        )}
        {mayRun(graph) && (
          <div class="buttons">
            {isBusy ? (
              <button
                type="button"
                class="danger"
                disabled={action.busy}
                onClick={once(() => action.run(() => cancelRuns(thread).then(refresh)))}
              >
                {t().cancelRun}
              </button>
            ) : (
              <Link class="button" to={path(["studio", "start"], { graph, thread: id })}>
                {t().giveInput}
              </Link>
            )}
            {/* It keeps its place while the run lasts, so that a second click meets nothing else. */}
            {(isBusy || mayGoOn) && (
              <button
                type="button"
                class="primary go-on"
                disabled={action.busy || isBusy || isHeld}
                onClick={once(() => mayDrop() && action.run(runOn))}
              >
                {isBusy ? t().statuses.busy : goOn}
              </button>
            )}
          </div>
        )}
      </div>
      <Labels thread={thread} />
      {isHeld && mayRun(graph) && <p class="note">{t().wouldDropEdit(goOn)}</p>}
      <Problem error={action.error} />
    </>
  );
}
