import { FormFields, ProblemAt } from "../forms/FormFields";
import { choiceName, type Field } from "../forms/fields";
import { isDecimal, resolve } from "../forms/schema";
import { unsent } from "../forms/unsent";
import { onSubmit, useForm } from "../forms/useForm";
import { readRequired } from "../forms/values";
import { t } from "../language";
import type { Approval, Json, Schema } from "../types";
import { Problem } from "../ui/states";
import { hintsIn } from "./Question";
import { ToolDecisions } from "./ToolDecisions";
import { isRefusal, lookOf } from "./tone";
import { toolCalls } from "./toolCalls";

export interface AnswerProps {
  approval: Approval;
  busy: boolean;
  /** Why the latest answer was not taken. */
  error: Error | undefined;
  /** `shown` is the answer as its confirmation repeats it. */
  send: (answer: Json, shown: Json) => void;
}

const MOST_BUTTONS = 6;
const DECIDES =
  /^(is_)?(action|decision|verdict|choice|answer|approved?|accept(ed)?|confirm(ed)?|ok|proceed|aprobado)$/i;

/** The choice that decides. It gets the buttons, which a Yes to something else, such as `already_paid`, must not. */
function mainChoice(root: Field): Field | undefined {
  const fields = root.kind === "group" ? root.fields : [root];
  const choices = fields.filter(
    (field) => field.kind === "choice" && field.required && field.choices.length <= MOST_BUTTONS,
  );
  const deciding = choices.filter((field) => DECIDES.test(field.name));
  const [only, other] = deciding.length ? deciding : choices;
  const isAside = !deciding.length && only?.schema.type === "boolean" && fields.length > 1;
  return other || isAside ? undefined : only;
}

/** "A number, or `stop`" is a field for the one, and a button for the other. */
function withoutFixedAnswers(schema: Schema | null): [rest: Schema, fixed: Field["choices"]] {
  const named = (value: Json, title?: string) => ({ value, title: title ?? choiceName(value) });
  if (!schema) return [{ type: "string" }, [named(true), named(false)]];
  const { anyOf, oneOf, ...own } = schema;
  const whole = resolve(schema, schema);
  const open = whole.options.filter((option) => option.const === undefined);
  if (open.length !== 1 || isDecimal(whole)) return [schema, []];
  const fixed = whole.options.flatMap((option) =>
    option.const === undefined ? [] : [named(option.const, option.title)],
  );
  return [{ ...own, anyOf: open }, fixed];
}

function FromSchema({ approval, busy, error, send }: AnswerProps) {
  const form = useForm(error);
  const [schema, fixed] = withoutFixedAnswers(approval.response_schema);
  const root = form.field(schema, "answer", { title: t().answer });
  const choice = mainChoice(root);
  const rest = { ...root, fields: root.fields.filter((field) => field !== choice) };
  const submit = onSubmit((data) => {
    const at = Number(data.get("choice"));
    const picked = choice && { ...choice, entry: [at], changed: true };
    const fields = root.fields.map((field) => (picked && field === choice ? picked : field));
    const whole = picked && choice === root ? picked : { ...root, fields, changed: root.changed || Boolean(picked) };
    const refuses = isRefusal(choice?.choices[at]?.value ?? null);
    form.submit(
      [rest],
      (reader) => readRequired(whole, { ...reader, isRefusal: refuses }) ?? null,
      (answer) => send(answer, choice === root ? (choice.choices[at]?.title ?? answer) : answer),
    );
  });
  // Enter in a field would press the first button, and so decide by accident.
  const guard = (event: KeyboardEvent) =>
    choice && event.key === "Enter" && event.target instanceof HTMLInputElement && event.preventDefault();
  const wouldDropText = fixed.length > 0 && root.changed;
  return (
    <form
      ref={form.ref}
      class="stack"
      onSubmit={submit}
      onKeyDown={guard}
      noValidate
      {...unsent(root.changed && !busy)}
    >
      {choice === root ? (
        <ProblemAt id={root.id} form={form} />
      ) : (
        <FormFields of={rest} form={form} hints={choice ? undefined : hintsIn(approval.value)} />
      )}
      <fieldset class="part">
        {choice && choice !== root && <legend>{choice.title}</legend>}
        {choice?.schema.description && <small>{choice.schema.description}</small>}
        <div class="buttons answers">
          {choice?.choices.map(({ value, title }, at) => (
            <button key={at} type="submit" name="choice" value={at} class={lookOf(value)} disabled={busy}>
              {title}
            </button>
          )) ?? (
            <button type="submit" class="primary" disabled={busy}>
              {t().send}
            </button>
          )}
          {fixed.map(({ value, title }) => (
            <button key={title} type="button" disabled={busy || wouldDropText} onClick={() => send(value, title)}>
              {title}
            </button>
          ))}
        </div>
        {wouldDropText && <small>{t().wouldDropText(fixed.map(({ title }) => title).join(" / "))}</small>}
      </fieldset>
      <Problem error={form.error} />
    </form>
  );
}

export function AnswerForm(props: AnswerProps) {
  const request = toolCalls(props.approval.value);
  return request ? <ToolDecisions {...props} request={request} /> : <FromSchema {...props} />;
}
