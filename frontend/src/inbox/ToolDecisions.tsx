/** A decision on each of an agent's tool calls. */

import { useState } from "preact/hooks";
import { FormFields, ProblemAt } from "../forms/FormFields";
import type { Field } from "../forms/fields";
import { schemaOf } from "../forms/schema";
import { unsent } from "../forms/unsent";
import { type Form, onSubmit, useForm } from "../forms/useForm";
import { type Reader, readRequired } from "../forms/values";
import { label, t } from "../language";
import { isObject, type Json } from "../types";
import { Problem } from "../ui/states";
import type { AnswerProps } from "./AnswerForm";
import { lookOf } from "./tone";
import { type Decision, hasMask, type ToolCall, type ToolRequest } from "./toolCalls";

const TEXT = { type: "string" };

/** By the decision that has them. */
const fieldsFor = (form: Form, call: ToolCall, at: number): Record<string, Field> => ({
  edit: form.field(schemaOf(call.args), `${at}/edit`, { initial: call.args, title: label(call.name) }),
  reject: form.field({ properties: { reason: TEXT } }, `${at}/reject`),
  respond: form.field({ properties: { answer: TEXT }, required: ["answer"] }, `${at}/respond`),
});

function decisionOf(call: ToolCall, type: string, field: Field | undefined, reader: Reader): Decision {
  const given = (field && readRequired(field, reader)) ?? {};
  if (type !== "edit") return { call, type, args: call.args, message: Object.values(given)[0] };
  if (field && hasMask(given)) reader.problems.set(field.id, () => t().hiddenValue);
  return { call, type, args: given, message: undefined };
}

const repeated = ({ call, type, args, message }: Decision): Json => ({
  [call.name]: label(type),
  ...(["approve", "accept", "edit"].includes(type) && (isObject(args) && !(call.name in args) ? args : { args })),
  ...(message && { message }),
});

export function ToolDecisions({ request, busy, error, send }: AnswerProps & { request: ToolRequest }) {
  const form = useForm(error);
  const [types, setTypes] = useState<Record<number, string>>({});
  const { calls } = request;
  const fields = calls.map((call, at) => fieldsFor(form, call, at));
  const isDecided = calls.every((_, at) => types[at]);
  const isChanged = fields.some((each, at) => each[types[at] ?? ""]?.changed);
  const decide = (chosen: typeof types) =>
    form.submit(
      [],
      (reader) => calls.map((call, at) => decisionOf(call, chosen[at] ?? "", fields[at]?.[chosen[at] ?? ""], reader)),
      (decisions) => send(request.answer(decisions), decisions.map(repeated)),
    );
  const choose = (at: number, type: string) =>
    calls.length === 1 && lookOf(type) === "primary" ? decide({ 0: type }) : setTypes({ ...types, [at]: type });
  const discard = (at: number) => {
    form.reset(String(at));
    setTypes({ ...types, [at]: "" });
  };
  return (
    <form
      ref={form.ref}
      class="stack"
      onSubmit={onSubmit(() => isDecided && decide(types))}
      noValidate
      {...unsent(isChanged && !busy)}
    >
      {calls.map((call, at) => {
        const field = fields[at]?.[types[at] ?? ""];
        return (
          <fieldset key={at} class="stack plain">
            {calls.length > 1 && <legend>{`${at + 1}. ${label(call.name)}`}</legend>}
            <div class="buttons answers">
              {call.allowed.map((type) => (
                <button
                  key={type}
                  type="button"
                  class={calls.length > 1 || isDecided ? "" : lookOf(type)}
                  aria-pressed={types[at] === type}
                  // Another decision would leave out what was typed: an approval would pay the old amount.
                  disabled={busy || (field?.changed && types[at] !== type)}
                  onClick={() => choose(at, type)}
                >
                  {label(type)}
                </button>
              ))}
            </div>
            {field && <FormFields key={field.id} of={field} form={form} />}
            {field?.changed && call.allowed.length > 1 && (
              <small class="muted">
                {t().decideOtherwise}{" "}
                <button type="button" class="link" onClick={() => discard(at)}>
                  {t().discard}
                </button>
              </small>
            )}
          </fieldset>
        );
      })}
      <ProblemAt id="" form={form} />
      <Problem error={form.error} />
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
