import { useState } from "preact/hooks";
import { ApiError, api } from "../api";
import { moment, relative } from "../format";
import { useAction, useApi } from "../hooks";
import { t } from "../language";
import { Link, param, path } from "../router";
import { useSession } from "../session";
import type { Approval, Json, Run } from "../types";
import { Empty, Pending, Problem } from "../ui/states";
import { AnswerForm } from "./AnswerForm";
import { headline, Question } from "./Question";

type Standing =
  (Approval & { status: "waiting" }) | { status: "answered"; answered_by: string | null; answered_at: string };

const SOON_MS = 24 * 3600e3;

export const inboxPath = (approval?: Approval) =>
  path(["inbox", ...(approval ? [approval.thread_id, approval.id] : [])], {
    order: param("order"),
    offset: param("offset"),
    lang: param("lang"),
  });

export function Times({ approval: { thread_id, waiting_since, deadline } }: { approval: Approval }) {
  return (
    <span class="times">
      <span class="clip">{thread_id}</span>
      <span title={moment(waiting_since)}>{t().asked(relative(waiting_since))}</span>
      {deadline && (
        <span class={Date.parse(deadline) - Date.now() < SOON_MS ? "badge paused" : "badge"} title={moment(deadline)}>
          {t().due(relative(deadline))}
        </span>
      )}
    </span>
  );
}

function Onward({ threadId, others }: { threadId: string; others: Approval[] }) {
  const followUp = useApi<Approval[]>(path(["approvals"], { thread_id: threadId }), { every: 1500 }).data?.[0];
  const next = others.find((other) => other.thread_id !== threadId);
  return (
    <div class="stack">
      <Link class="button primary" to={inboxPath(next)}>
        {next ? t().next : t().back}
      </Link>
      {followUp && <Link to={inboxPath(followUp)}>{t().followUp}</Link>}
    </div>
  );
}

export function Request(props: { threadId: string; id: string; others: Approval[]; onAnswer: () => void }) {
  const at = ["approvals", props.threadId, props.id];
  const standing = useApi<Standing>(path(at), { every: 3000 });
  const { mayAnswer, whyNoAnswer, caller } = useSession();
  const action = useAction();
  const [isSent, setSent] = useState(false);
  const send = (answer: Json) =>
    action.run(async () => {
      const { error } = await api<Run>(path(at, { wait: "true" }), { answer }).finally(standing.reload);
      props.onAnswer();
      const wasMeant = answer === "stop" && error?.error === "BudgetExceededError";
      if (error && !wasMeant) throw new Error(t().runFailed(error.message));
      setSent(true);
    });

  const { data, error } = standing;
  const onward = <Onward threadId={props.threadId} others={props.others} />;
  // While a long run goes on, the reply to the answer is still out.
  if (isSent || (action.busy && data?.status === "answered" && data.answered_by === caller.identity)) {
    return (
      <Empty icon="check" tone="added" title={t().sent}>
        {onward}
      </Empty>
    );
  }
  if (data?.status === "answered") {
    return (
      <Empty icon="check" tone="paused" title={data.answered_by ? t().answeredBy(data.answered_by) : t().answered}>
        <p>
          {moment(data.answered_at)}. {action.error instanceof ApiError && action.error.status === 409 && t().notUsed}
        </p>
        {onward}
      </Empty>
    );
  }
  if (error instanceof ApiError && [404, 422].includes(error.status)) {
    return (
      <Empty icon="clock" title={t().gone}>
        {action.error ? <Problem error={action.error} /> : <p>{t().goneHelp}</p>}
        {onward}
      </Empty>
    );
  }
  if (!data) return <Pending of={standing} />;
  const [title, rest] = headline(data.value);
  return (
    <article class="request">
      <div class="stack padded">
        <div>
          <h2 class="text">{title}</h2>
          <Times approval={data} />
        </div>
        <Question value={rest} />
      </div>
      <div class="stack padded reply">
        {mayAnswer(data.graph_id) ? (
          <AnswerForm approval={data} busy={action.busy} send={send} />
        ) : (
          <p class="muted">{whyNoAnswer(data.graph_id)}</p>
        )}
        <Problem error={action.error} />
      </div>
    </article>
  );
}
