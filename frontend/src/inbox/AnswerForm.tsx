import { useState } from "preact/hooks";
import { choiceName, Fields } from "../forms/Fields";
import { describe, type Field, onSubmit, read } from "../forms/schema";
import { t } from "../language";
import type { Approval, Json, Schema } from "../types";
import { Problem } from "../ui/states";
import { leavesOf, toolRequests } from "./Question";
import { ToolDecisions } from "./ToolDecisions";

export interface AnswerProps {
  approval: Approval;
  busy: boolean;
  send: (answer: Json) => void;
}

const MOST_BUTTONS = 6;

export function lookOf(choice: Json): string {
  if (/^(approved?|accept|confirm|yes|true|aprobar|aceptar|sí)$/i.test(String(choice))) return "primary";
  return /^(reject(ed)?|deny|decline|rechazar|denegar)$/i.test(String(choice)) ? "danger" : "";
}

/** The one choice that an answer must make. It gets the buttons. */
function mainChoice(root: Field): Field | undefined {
  const choices = (root.kind === "group" ? root.fields : [root]).filter(
    (field) => field.kind === "choice" && field.required,
  );
  return choices.length === 1 ? choices.find((field) => field.choices.length <= MOST_BUTTONS) : undefined;
}

/** "A number, or `stop`" is a field for the one, and a button for the other. */
function withoutFixedAnswers(schema: Schema | null | undefined): [rest: Schema, fixed: Json[]] {
  if (!schema) return [{ type: "string" }, [true, false]];
  const open = schema.anyOf?.filter((option) => option.const === undefined && option.type !== "null") ?? [];
  const fixed = schema.anyOf?.flatMap((option) => (option.const === undefined ? [] : [option.const])) ?? [];
  return open.length === 1 ? [{ ...schema, anyOf: open }, fixed] : [schema, []];
}

function FromSchema({ approval, busy, send }: AnswerProps) {
  const [problem, setProblem] = useState<Error>();
  const [schema, fixed] = withoutFixedAnswers(approval.response_schema);
  const root = { ...describe(schema, "answer"), title: t().answer };
  const choice = mainChoice(root);
  const rest = { ...root, fields: root.fields.filter((field) => field !== choice) };
  const submit = onSubmit((data) => {
    const answer = read(root, data);
    const isMissing = answer === undefined && Boolean(root.schema.minProperties);
    setProblem(isMissing ? new Error(t().fillOne) : undefined);
    if (!isMissing) send(answer ?? {});
  });
  // Enter in a field would press the first button, and so decide by accident.
  const guard = (event: KeyboardEvent) =>
    choice && event.key === "Enter" && event.target instanceof HTMLInputElement && event.preventDefault();
  return (
    <form class="stack" onSubmit={submit} onKeyDown={guard}>
      {choice !== root && <Fields of={rest} hints={choice ? undefined : new Map(leavesOf(approval.value))} />}
      <Problem error={problem} />
      <div class="buttons answers">
        {choice?.choices.map((each, at) => (
          <button key={at} type="submit" name={choice.id} value={at} class={lookOf(each)} disabled={busy}>
            {choiceName(each)}
          </button>
        )) ?? (
          <button type="submit" class="primary" disabled={busy}>
            {t().send}
          </button>
        )}
        {fixed.map((each) => (
          <button key={String(each)} type="button" disabled={busy} onClick={() => send(each)}>
            {choiceName(each)}
          </button>
        ))}
      </div>
    </form>
  );
}

export function AnswerForm(props: AnswerProps) {
  const calls = toolRequests(props.approval.value);
  return calls ? <ToolDecisions {...props} calls={calls} /> : <FromSchema {...props} />;
}
