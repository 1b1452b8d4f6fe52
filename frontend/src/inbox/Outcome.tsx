/** What became of a question that no longer waits. */
import { moment } from "../format";
import { useApi } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import { type Answered, type Approval, isObject, type Json, type Unanswered } from "../types";
import type { IconName } from "../ui/Icon";
import { Link } from "../ui/Link";
import { Empty } from "../ui/states";
import { budgetOf, headline, Readable } from "./Question";
import { inboxPath } from "./Times";

interface Props {
  threadId: string;
  /** Null if the server knows no such question. */
  closed: Answered | Unanswered | null;
  question: Json;
  /** What this page sent, and whether the server took it. */
  sent: { shown: Json; answer: Json; isTaken: boolean } | undefined;
  isOwn: boolean;
  others: Approval[];
}

type Verdict = [icon: IconName, tone: string, title: string, words: string];

function verdictOf({ closed, question, sent, isOwn }: Props): Verdict {
  if (!closed) return ["search", "", t().gone, t().goneHelp];
  if (closed.status !== "answered") {
    const isExpired = closed.status === "expired" && closed.deadline;
    if (isExpired) return ["clock", "paused", t().expired, t().expiredHelp(moment(closed.deadline ?? ""))];
    return ["cross", "", t().withdrawn, t().withdrawnHelp];
  }
  const { outcome, answered_by, answered_at, error } = closed;
  if (outcome === "refused") return ["warning", "failed", t().refused, t().refusedHelp];
  const when = answered_at ? `${moment(answered_at)}.` : "";
  const isStopped = error?.error === "BudgetExceededError" && sent?.answer === "stop" && budgetOf(question);
  const words = { running: t().stillRunning, went_on: "", asked_again: t().askedAgainHelp, failed: t().runFailed };
  if (!isOwn) {
    return [
      "check",
      "paused",
      answered_by ? t().answeredBy(answered_by) : t().answeredByProgram,
      `${when} ${words[outcome]}`,
    ];
  }
  if (isStopped) return ["check", "added", t().sent, t().stopped];
  if (outcome === "failed") return ["warning", "failed", t().failedAfter, t().runFailed];
  if (outcome === "asked_again") return ["warning", "paused", t().askedAgain, t().askedAgainHelp];
  return outcome === "running" ? ["clock", "running", t().received, words.running] : ["check", "added", t().sent, when];
}

function Onward({ threadId, again, others }: { threadId: string; again: Approval | null; others: Approval[] }) {
  const later = useApi<Approval[]>(path(["approvals"], { thread_id: threadId }), { every: 1500 }).data?.[0];
  const followUp = again ?? later;
  const next = others.find((other) => other.thread_id !== threadId);
  return (
    <div class="buttons onward">
      {followUp && (
        <Link class={again ? "button primary" : "button"} to={inboxPath(followUp)}>
          {again ? t().answerAgain : t().followUp}
        </Link>
      )}
      <Link class={again ? "button" : "button primary"} to={inboxPath(next)}>
        {next ? t().next : t().back}
      </Link>
    </div>
  );
}

export function Outcome(props: Props) {
  const { closed, question, sent } = props;
  const [icon, tone, title, words] = verdictOf(props);
  const answered = closed?.status === "answered" ? closed : undefined;
  const again = answered?.asked_again ?? null;
  const facts: [string, Json | undefined][] = [
    [t().request, question === null ? undefined : headline(question)[0]],
    [sent?.isTaken ? t().youSent : t().notUsed, sent?.shown],
    [t().asksNow, again ? whatIsNew(again.value, question) : undefined],
    [t().error, tone === "failed" ? answered?.error?.message : undefined],
  ];
  return (
    <Empty icon={icon} tone={tone} title={title}>
      <p>{words}</p>
      <dl class="outcome">
        {facts.map(
          ([name, value]) =>
            value !== undefined && (
              <div key={name}>
                <dt>{name}</dt>
                <dd>
                  <Readable value={value} />
                </dd>
              </div>
            ),
        )}
      </dl>
      <Onward threadId={props.threadId} again={again} others={props.others} />
    </Empty>
  );
}

/** The parts that the question before did not have, such as why its answer was refused. */
function whatIsNew(now: Json, before: Json): Json {
  if (!isObject(now) || !isObject(before) || budgetOf(now)) return headline(now)[0];
  const added = Object.entries(now).filter(([name, part]) => JSON.stringify(part) !== JSON.stringify(before[name]));
  return added.length ? Object.fromEntries(added) : headline(now)[0];
}
