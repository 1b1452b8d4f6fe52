import { useState } from "preact/hooks";
import { classes } from "../format";
import { label, t } from "../language";
import type { Json } from "../types";
import type { Field } from "./schema";

/** The present values of fields, by name. */
export type Hints = Map<string, string>;

export const choiceName = (choice: Json) =>
  typeof choice === "boolean" ? (choice ? t().yes : t().no) : label(String(choice));

export function checkJson({ currentTarget: box }: { currentTarget: HTMLTextAreaElement }) {
  try {
    JSON.parse(box.value.trim() || "null");
    box.setCustomValidity("");
  } catch {
    box.setCustomValidity(t().badJson);
  }
}

const isProse = ({ kind, name, schema }: Field) =>
  kind === "text" &&
  (/note|comment|description|reason|answer|text|body/.test(name) || /\n|.{60}/.test(`${schema.default}`));

function Control({ field, hint }: { field: Field; hint: string | undefined }) {
  const { kind, schema } = field;
  const given = schema.default ?? undefined;
  const common = { id: field.id, name: field.id, required: field.required };
  const [picked, pick] = useState(given === undefined ? "" : String(field.choices.indexOf(given)));
  if (kind === "choice") {
    return (
      <select {...common} value={picked} onChange={(event) => pick(event.currentTarget.value)}>
        <option value="" />
        {field.choices.map((choice, at) => (
          <option key={at} value={at}>
            {choiceName(choice)}
          </option>
        ))}
      </select>
    );
  }
  if (kind === "json") {
    const text = JSON.stringify(given, null, 2);
    return <textarea {...common} class="code" placeholder="JSON" defaultValue={text} onInput={checkJson} />;
  }
  if (kind === "lines") {
    return <textarea {...common} placeholder={t().onePerLine} defaultValue={[given ?? []].flat().join("\n")} />;
  }
  const typed = { ...common, placeholder: hint, maxLength: schema.maxLength, defaultValue: given?.toString() };
  if (kind === "message" || isProse(field)) return <textarea {...typed} />;
  if (kind === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    // A browser has no exclusive bound. It counts steps from `min`, so that of an integer must be whole.
    const above = schema.exclusiveMinimum;
    const min = schema.minimum ?? (above !== undefined && step === 1 ? Math.floor(above) + 1 : above);
    return <input {...typed} type="number" step={step} min={min} max={schema.maximum} />;
  }
  return schema.format === "date" ? <input {...typed} type="date" /> : <input {...typed} type="text" />;
}

function Labelled({ field, hints }: { field: Field; hints: Hints | undefined }) {
  if (field.kind === "group") {
    return (
      <fieldset class="whole">
        <legend>{field.title}</legend>
        <Fields of={field} hints={hints} />
      </fieldset>
    );
  }
  const isShort = ["text", "number", "choice"].includes(field.kind) && !isProse(field);
  return (
    <div class={classes("field", !isShort && "whole")}>
      <label for={field.id} class={classes(field.required && "required")}>
        {field.kind === "message" ? t().message : field.title}
      </label>
      <Control field={field} hint={hints?.get(field.name)} />
      {field.schema.description && <small>{field.schema.description}</small>}
    </div>
  );
}

export function Fields({ of, hints }: { of: Field; hints?: Hints }) {
  const fields = of.kind === "group" ? of.fields : [of];
  return fields.length ? (
    <div class="fields">
      {fields.map((field) => (
        <Labelled key={field.id} field={field} hints={hints} />
      ))}
    </div>
  ) : null;
}
