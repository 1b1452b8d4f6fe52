/** Approve, edit or reject: the answers that LangChain's human-in-the-loop middleware takes. */
import { useState } from "preact/hooks";
import { Fields } from "../forms/Fields";
import { describe, onSubmit, read, schemaOf } from "../forms/schema";
import { label, t } from "../language";
import { isObject, type Json, type JsonObject, MASK } from "../types";
import { Problem } from "../ui/states";
import { type AnswerProps, lookOf } from "./AnswerForm";

function allowedFor(question: Json, call: JsonObject): string[] {
  const configs = [isObject(question) ? question.review_configs : []].flat().filter(isObject);
  const config = configs.find((each) => each.action_name === call.name);
  return [config?.allowed_decisions ?? []].flat().map(String);
}

function fieldFor(call: JsonObject, at: number, type: string | undefined) {
  const field = (schema: Parameters<typeof describe>[0]) => describe(schema, String(at));
  if (type === "edit") return field(schemaOf(call.args ?? {}));
  if (type === "reject") return field({ properties: { reason: { type: "string" } } });
  return type === "respond" ? field({ properties: { answer: { type: "string" } }, required: ["answer"] }) : undefined;
}

function decisionOf(call: JsonObject, at: number, type: string, data: FormData): Json {
  const field = fieldFor(call, at, type);
  const given = (field && read(field, data)) ?? {};
  if (type === "edit") return { type, edited_action: { name: call.name ?? null, args: given } };
  const [message] = Object.values(given);
  return message ? { type, message } : { type };
}

export function ToolDecisions({ approval, calls, busy, send }: AnswerProps & { calls: JsonObject[] }) {
  const [types, setTypes] = useState<Record<number, string>>({});
  const [problem, setProblem] = useState<Error>();
  const isDecided = calls.every((_, at) => types[at]);
  const choose = (at: number, type: string) =>
    calls.length === 1 && type === "approve" ? send({ decisions: [{ type }] }) : setTypes({ ...types, [at]: type });
  const submit = onSubmit((data) => {
    const decisions = calls.map((call, at) => decisionOf(call, at, types[at] ?? "", data));
    const hasMask = JSON.stringify(decisions).includes(`"${MASK}"`);
    setProblem(hasMask ? new Error(t().hiddenValue) : undefined);
    if (!hasMask) send({ decisions });
  });
  return (
    <form class="stack" onSubmit={submit}>
      {calls.map((call, at) => {
        const field = fieldFor(call, at, types[at]);
        return (
          <fieldset key={at} class="stack plain">
            {calls.length > 1 && <legend>{`${at + 1}. ${label(String(call.name))}`}</legend>}
            <div class="buttons answers">
              {allowedFor(approval.value, call).map((type) => (
                <button
                  key={type}
                  type="button"
                  class={calls.length > 1 || isDecided ? "" : lookOf(type)}
                  aria-pressed={types[at] === type}
                  disabled={busy}
                  onClick={() => choose(at, type)}
                >
                  {label(type)}
                </button>
              ))}
            </div>
            {field && <Fields key={types[at]} of={field} />}
          </fieldset>
        );
      })}
      <Problem error={problem} />
      {(isDecided || calls.length > 1) && (
        <div class="buttons answers">
          <button type="submit" class="primary" disabled={busy || !isDecided}>
            {t().send}
          </button>
        </div>
      )}
    </form>
  );
}
