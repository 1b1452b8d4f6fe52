import { useLayoutEffect, useRef, useState } from "preact/hooks";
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

export function Request(props: { threadId: string; id: string; others: Approval[]; onAnswer: () => void }) {
  const at = ["approvals", props.threadId, props.id];
  const standing = useApi<Waiting | Answered | Unanswered>(path(at), { every: 3000 });
  const { mayAnswer, whyNoAnswer, caller } = useSession();
  const action = useAction();
  const [sent, setSent] = useState<{ answer: Json; shown: Json; once: object }>();
  const refusal = action.error instanceof ApiError ? action.error : undefined;
  const send = (answer: Json, shown: Json) =>
    action.run(async () => {
      const isRepeat = sent && refusal?.isPassing && JSON.stringify(sent.answer) === JSON.stringify(answer);
      const once = isRepeat ? sent.once : idempotency();
      setSent({ answer, shown, once });
      const { error, misfits } = await api<AnswerRun>(path(at, { wait: "true" }), { answer }, undefined, once).finally(
        standing.reload,
      );
      props.onAnswer();
      if (error) throw new ApiError(422, { detail: t().notTaken(error.message), misfits, wasRun: true });
    });

  const { data, error } = standing;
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

  const wasTurnedAway = Boolean(refusal && refusal.status >= 400 && !refusal.isPassing && !refusal.body.wasRun);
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
          sent={sent && { ...sent, isTaken: isOwn }}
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
              <AnswerForm approval={approval} busy={action.busy} error={action.error} send={send} />
            ) : (
              <p class="muted">{whyNoAnswer(approval.graph_id)}</p>
            )}
          </div>
        </article>
      )}
    </section>
  );
}
