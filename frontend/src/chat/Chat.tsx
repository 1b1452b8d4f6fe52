/** A thread as a conversation, beside its live graph. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { mayDrop, unsent } from "../forms/unsent";
import { onSubmit } from "../forms/useForm";
import { useAction, useApi } from "../hooks";
import { t } from "../language";
import { go, param, path, setQuery, useTitle } from "../router";
import { useSession } from "../session";
import { Drafts, Message, speakerOf, textOf } from "../thread/Conversation";
import { checkpointOf, findRow, isCommitted, type Row, stalledIn, tipsOf, visitsOf } from "../thread/rows";
import { cancelRuns, once, type RunOn, useRunOn } from "../thread/running";
import { Failures } from "../thread/Tasks";
import { ThreadGraph } from "../thread/ThreadGraph";
import { Missing, RunError } from "../thread/troubles";
import { type Loaded, useThread } from "../thread/useThread";
import { useWaiting, Waiting } from "../thread/Waiting";
import type { InputForm, JsonObject, Thread } from "../types";
import { Icon, IconButton } from "../ui/Icon";
import { Link } from "../ui/Link";
import { Pending, Problem, StatusBadge } from "../ui/states";
import { Some } from "../ui/Value";
import { Composer, MessageBox } from "./Composer";
import { forkFor, useMessages } from "./messages";
import { takesMessages } from "./NewChat";
import { Sides } from "./Sides";

const NEAR_THE_END = 60;
/** Its forms belong to one branch, as it stands. The composer keeps its text through every run. */
const TRANSCRIPT = ".transcript";

/** It follows what is added, unless the reader has scrolled up. */
function Transcript({ children }: { children: ComponentChildren }) {
  const view = useRef<HTMLDivElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) view.current?.scrollTo(0, view.current.scrollHeight);
  });
  return (
    <div
      ref={view}
      class="transcript"
      role="log"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        follows.current = scrollHeight - scrollTop - clientHeight < NEAR_THE_END;
      }}
    >
      <div class="conversation">{children}</div>
    </div>
  );
}

function Editable({ message, resend }: { message: JsonObject; resend?: (text: string) => Promise<void> }) {
  const [text, setText] = useState<string>();
  const form = useRef<HTMLFormElement>(null);
  const action = useAction();
  if (text === undefined) {
    return (
      <Message message={message}>
        {resend && <IconButton name="edit" label={t().editMessage} onClick={() => setText(textOf(message.content))} />}
      </Message>
    );
  }
  const maySend = resend && text.trim() && !action.busy;
  const submit = onSubmit(
    () => maySend && mayDrop(TRANSCRIPT, form.current) && action.run(() => resend(text).then(() => setText(undefined))),
  );
  return (
    <form ref={form} class="message user stack" onSubmit={submit} {...unsent(text !== textOf(message.content))}>
      <MessageBox text={text} onText={setText} />
      <small class="muted">{t().resendHelp}</small>
      <Problem error={action.error} />
      <div class="buttons">
        <button type="submit" class="primary" disabled={!maySend}>
          {t().resend}
        </button>
        <button type="button" onClick={() => setText(undefined)}>
          {t().cancelEdit}
        </button>
      </div>
    </form>
  );
}

/** Why the branch stands still, and the way on. */
function Stalled({ tip, runOn }: { tip: Row; runOn: RunOn | undefined }) {
  const action = useAction();
  const stalled = stalledIn(tip);
  if (!stalled.length) return null;
  const failed = visitsOf([tip]).filter(([, visit]) => visit.status === "failed");
  return (
    <div class="stalled stack">
      {failed.map(([, visit, row]) => (
        <Failures key={visit.id} row={row} visit={visit} />
      ))}
      <div class="buttons">
        <span class="muted grow">{t().stoppedAt([...new Set(stalled.map((visit) => visit.node))].join(", "))}</span>
        {runOn && (
          <button type="button" disabled={action.busy} onClick={once(() => mayDrop(TRANSCRIPT) && action.run(runOn))}>
            {failed.length ? t().retry : t().goOn}
          </button>
        )}
      </div>
      <Problem error={action.error} />
    </div>
  );
}

function Talk({ thread, loaded, tip }: { thread: Thread; loaded: Loaded; tip: Row | undefined }) {
  const [id, isBusy, latest] = [thread.thread_id, thread.status === "busy", loaded.rows?.at(-1)];
  const mayRun = useSession().mayRun(thread.graph_id);
  const runOn = useRunOn(thread, loaded.refresh);
  const stopping = useAction();
  const asked = useApi<InputForm>(mayRun ? path(["input"], { graph_id: thread.graph_id }) : null).data;
  const waiting = useWaiting(thread, latest, loaded.version);
  const { messages, coming, diff, isStale } = useMessages(id, tip);

  // A message that was sent shows at once, although its run may have to wait for a worker.
  const [sent, setSent] = useState<{ text: string; at: string | undefined }>();
  const isQueued = sent && isBusy && sent.at === diff.data?.checkpoint_id;
  const onSent = (_: string, text: string) => {
    setSent({ text, at: diff.data?.checkpoint_id });
    setQuery({ branch: null });
    loaded.refresh();
  };

  const stored = new Set([...messages, ...coming].map((message) => message.id));
  const unfinished = tip && !isCommitted(tip) ? tip.step.visits : [];
  const drafts = loaded.drafts.filter(
    ({ id, namespace }) =>
      tip === latest &&
      !stored.has(id) &&
      (isStale || unfinished.some((visit) => namespace?.includes(visit.id) ?? isBusy)),
  );
  const resender = (message: JsonObject, at: number) =>
    tip && mayRun && !isBusy && speakerOf(message) === "user"
      ? async (text: string) => runOn(await forkFor(id, tip, message, at, text))
      : undefined;
  return (
    <>
      <Transcript>
        {!diff.data && <Pending of={tip ? diff : loaded.newest} />}
        <Some of={messages} fromEnd>
          {(message, at) => <Editable key={`${at} ${message.id}`} message={message} resend={resender(message, at)} />}
        </Some>
        {coming.map((message, at) => (
          <Message key={at} message={message} />
        ))}
        {isQueued && <Message message={{ role: "user", content: sent.text }} />}
        <Drafts drafts={drafts} isCutOff={!isBusy && !isStale && stalledIn(tip).length > 0} />
        {isBusy && !drafts.length && <p class="dotted running">{t().statuses.busy}</p>}
        {tip === latest && waiting.map((approval) => <Waiting key={approval.id} {...{ approval, thread, runOn }} />)}
        {tip && !isBusy && <Stalled tip={tip} runOn={mayRun && tip === latest ? runOn : undefined} />}
        {!isBusy && <RunError thread={thread} loaded={loaded} />}
        <Problem error={stopping.error} />
      </Transcript>
      {asked && takesMessages(asked) && (
        <Composer
          asked={asked}
          place={{ thread_id: id, checkpoint_id: tip && tip !== latest ? checkpointOf(tip) : null }}
          waiting={waiting.map((approval) => approval.id)}
          isBusy={isBusy}
          onSent={onSent}
        >
          {isBusy && (
            <button
              type="button"
              class="danger"
              disabled={stopping.busy}
              onClick={once(() => stopping.run(() => cancelRuns(thread).then(loaded.refresh)))}
            >
              <Icon name="stop" /> {t().stop}
            </button>
          )}
        </Composer>
      )}
    </>
  );
}

function Branches({ tips, tip }: { tips: Row[]; tip: Row }) {
  const at = tips.indexOf(tip);
  const show = (place: number) => () =>
    mayDrop(TRANSCRIPT) && setQuery({ branch: place < tips.length - 1 ? tips[place]?.key : null });
  return (
    <span class="line">
      <IconButton name="left" label={t().previousBranch} disabled={!at} onClick={show(at - 1)} />
      {t().branchOf(at + 1, tips.length)}
      <IconButton name="right" label={t().nextBranch} disabled={at === tips.length - 1} onClick={show(at + 1)} />
    </span>
  );
}

export function Chat({ id }: { id: string }) {
  useTitle(t().chat);
  const loaded = useThread(id);
  const { mayRun } = useSession();
  const { thread, rows = [] } = loaded;
  if (!thread) return <Missing id={id} loaded={loaded} />;
  const tips = tipsOf(rows);
  const tip = findRow(tips, param("branch")) ?? rows.at(-1);
  const debugged = (row: Row | undefined) => path(["studio", "threads", id], { step: row?.key, open: param("open") });
  const graph = tip && (
    <ThreadGraph
      thread={thread}
      rows={rows}
      chosen={tip}
      isPartial={Boolean(loaded.earlier)}
      onPick={(row) => mayDrop() && go(debugged(row))}
    />
  );
  return (
    <div class="thread">
      <div class="heading">
        <h1 class="clip">{thread.graph_id}</h1>
        <StatusBadge status={thread.status} />
        <span class="grow" />
        {tip && tips.length > 1 && <Branches tips={tips} tip={tip} />}
        <div class="buttons">
          <Link class="button" to={debugged(param("branch") ? tip : undefined)}>
            {t().debug}
          </Link>
          {mayRun(thread.graph_id) && (
            <Link class="button" to={path(["studio", "chat"], { graph: thread.graph_id })}>
              {t().newChat}
            </Link>
          )}
        </div>
      </div>
      <Sides graph={graph}>
        <Talk thread={thread} loaded={loaded} tip={tip} />
      </Sides>
    </div>
  );
}
