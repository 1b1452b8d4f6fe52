import { useAction, useApi } from "../hooks";
import { AnswerForm } from "../inbox/AnswerForm";
import { headline, Question } from "../inbox/Question";
import { t } from "../language";
import { path } from "../router";
import { useSession } from "../session";
import type { Approval, Thread } from "../types";
import { isCommitted, type Row } from "./rows";
import type { RunOn } from "./running";

/** The questions that wait at `latest`. Under the eager schedule one may wait while other branches run. */
export function useWaiting(thread: Thread, latest: Row | undefined, version: unknown): Approval[] {
  const mayWait = latest && !isCommitted(latest) && latest.step.visits.some((visit) => visit.pauses.length);
  const approvals = useApi<Approval[]>(mayWait ? path(["approvals"], { thread_id: thread.thread_id }) : null, {
    version,
  });
  return (mayWait && approvals.data) || [];
}

export function Waiting({ approval, thread, runOn }: { approval: Approval; thread: Thread; runOn: RunOn }) {
  const action = useAction();
  const session = useSession();
  const [title, rest] = headline(approval.value);
  return (
    <div class="waiting stack">
      <h3 class="dotted paused">{t().waitsForAnswer}</h3>
      <b class="text">{title}</b>
      <Question value={rest} />
      {session.mayRun(thread.graph_id) ? (
        <AnswerForm
          approval={approval}
          busy={action.busy}
          error={action.error}
          send={(answer) => action.run(() => runOn({ answers: { [approval.id]: answer } }))}
        />
      ) : (
        <p class="muted">{session.whyNoAnswer(thread.graph_id)}</p>
      )}
    </div>
  );
}
