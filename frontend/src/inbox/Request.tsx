import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ApiError, api, idempotency } from "../api";
import { useAction, useApi } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import { useSession } from "../session";
import type { Answered, AnswerRun, Approval, Json, Unanswered, Waiting } from "../types";
import { Pending } from "../ui/states";
import { AnswerForm } from "./AnswerForm";
import { Outcome } from "./Outcome";
import { headline, Question } from "./Question";
import { Times } from "./Times";

/** The identity of all callers of a server without keys. */
const EVERYONE = "local";

/** Why the graph refused the answer of a run. It stays the same object while the run is read again and again. */
function useNotTaken(run: AnswerRun | null): ApiError | undefined {
  const read = JSON.stringify(run);
  return useMemo(() => {
    const { error, misfits = [] }: Partial<AnswerRun> = JSON.parse(read) ?? {};
    return error ? new ApiError(422, { detail: t().notTaken(error.message), misfits }) : undefined;
  }, [read]);
}

export function Request(props: { threadId: string; id: string; others: Approval[]; onAnswer: () => void }) {
  const at = ["approvals", props.threadId, props.id];
  // The run of this page's answer. It is followed by polling, since it may wait for other branches for hours.
  const [runId, setRunId] = useState<string>();
  const [isRunning, setRunning] = useState(false);
  const standing = useApi<Waiting | Answered | Unanswered>(path(at, { run_id: runId }), {
    every: runId && isRunning ? 500 : 3000,
    version: isRunning,
  });
  const { mayAnswer, whyNoAnswer, caller } = useSession();
  const action = useAction();
  const [sent, setSent] = useState<{ answer: Json; shown: Json; once: object }>();
  const refusal = action.error instanceof ApiError ? action.error : undefined;
  const send = (answer: Json, shown: Json) =>
    action.run(async () => {
      const isRepeat = sent && refusal?.isPassing && JSON.stringify(sent.answer) === JSON.stringify(answer);
      const once = isRepeat ? sent.once : idempotency();
      setSent({ answer, shown, once });
      const run = await api<AnswerRun>(path(at), { answer }, undefined, once).catch((error) => {
        standing.reload();
        throw error;
      });
      setRunId(run.run_id);
    });

  const { data, error, stale } = standing;
  const outcome = data?.status === "answered" ? data.outcome : data?.status;
  useLayoutEffect(() => {
    setRunning(outcome === "running" || outcome === "refused");
    if (runId && !stale) props.onAnswer();
  }, [outcome, runId, stale, props.onAnswer]);
  const busy = action.busy || stale || !data;
  const notTaken = useNotTaken(data?.status === "waiting" && !busy ? data.after : null);

  // The form stays, hidden, while an answer is on its way: if the graph refuses it, what was typed is still there.
  const asked = useRef<Approval | undefined>(undefined);
  if (data?.status === "waiting") asked.current = data;
  const isUnknown = error instanceof ApiError && [404, 422].includes(error.status);
  const closed = isUnknown ? null : data?.status === "waiting" ? undefined : data;
  const isOpen = closed === undefined;

  const view = useRef<HTMLDivElement>(null);
  const isLoaded = Boolean(data) || isUnknown;
  useLayoutEffect(() => {
    view.current?.scrollTo(0, 0);
    if (!isOpen && (view.current?.getBoundingClientRect().top ?? 0) < 0) scrollTo(0, 0);
    const wrong = isOpen ? view.current?.querySelector<HTMLElement>("[aria-invalid=true]") : null;
    (wrong ?? view.current)?.focus({ preventScroll: !wrong });
  }, [isLoaded, isOpen]);

  const wasTurnedAway = Boolean(refusal && refusal.status >= 400 && !refusal.isPassing);
  const mayBeOwn = sent ? !wasTurnedAway : caller.identity !== EVERYONE;
  const isOwn = mayBeOwn && closed?.status === "answered" && closed.answered_by === caller.identity;
  const approval = asked.current;
  const [title, rest] = headline(approval?.value ?? null);
  return (
    <section ref={view} class="card detail" tabIndex={-1} aria-label={title}>
      {!isOpen && (
        <Outcome
          {...props}
          closed={closed}
          question={closed?.value ?? approval?.value ?? null}
          sent={sent && { ...sent, isTaken: isOwn && outcome !== "refused" }}
          isOwn={isOwn}
        />
      )}
      {isOpen && !approval && <Pending of={standing} />}
      {approval && (
        <article class="request" hidden={!isOpen}>
          <div class="stack padded">
            <div>
              <h2 class="text">{title}</h2>
              <Times approval={approval} isFull />
            </div>
            <Question value={rest} />
          </div>
          <div class="stack padded reply">
            {mayAnswer(approval.graph_id) ? (
              <AnswerForm approval={approval} busy={busy} error={action.error ?? notTaken} send={send} />
            ) : (
              <p class="muted">{whyNoAnswer(approval.graph_id)}</p>
            )}
          </div>
        </article>
      )}
    </section>
  );
}
