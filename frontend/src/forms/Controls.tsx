/** The control of a field that has no parts. */
import { t } from "../language";
import type { Field } from "./fields";
import { readNumber, spaced, typable } from "./numbers";
import type { Form } from "./useForm";
import { shown } from "./values";

export interface ControlProps {
  field: Field;
  form: Form;
  /** The id of its element. */
  at: string;
  hint?: string;
}

const EXAMPLES: Record<string, string> = { "date-time": "2025-03-18T14:30:00Z", time: "14:30", duration: "PT90M" };

export const isProse = ({ kind, name, initial }: Field) =>
  kind === "text" && (/note|comment|description|reason|answer|text|body/.test(name) || /\n|.{60}/.test(`${initial}`));

const described = ({ field, form, at }: ControlProps) => ({
  id: at,
  name: field.id,
  "aria-invalid": form.problems.has(field.id),
  "aria-describedby": `${at}-notes`,
});

export function Select(props: ControlProps & { name?: string }) {
  const { field, form } = props;
  const pick = (value: string) => form.enter(field.id, value ? [Number(value)] : []);
  return (
    <select
      {...described(props)}
      aria-label={props.name}
      value={String(field.entry)}
      onChange={(event) => pick(event.currentTarget.value)}
    >
      {field.hasBlank && <option value="" />}
      {field.choices.map(({ title }, at) => (
        <option key={at} value={at}>
          {title}
        </option>
      ))}
    </select>
  );
}

export function Ticks({ field, form }: Omit<ControlProps, "at">) {
  const picked = field.entry as number[];
  const toggle = (at: number) =>
    form.enter(field.id, picked.includes(at) ? picked.filter((each) => each !== at) : [...picked, at]);
  return (
    <div class="buttons ticks">
      {field.choices.map(({ title }, at) => (
        <label key={at} class="tick">
          <input type="checkbox" checked={picked.includes(at)} onChange={() => toggle(at)} /> {title}
        </label>
      ))}
    </div>
  );
}

/** How a number is being read. Where it could be either of two, a press says which. */
export function NumberReading({ field, form }: Omit<ControlProps, "at">) {
  const reading = field.changed ? readNumber(String(field.entry), field.schema.type === "integer") : null;
  if (!reading) return null;
  if ("plain" in reading) return <small class="reading-as">{t().readAs(spaced(reading.plain))}</small>;
  return (
    <small class="buttons">
      {t().which}
      {reading.either.map((plain) => (
        <button key={plain} type="button" onClick={() => form.enter(field.id, typable(String(Number(plain))))}>
          {shown(plain)}
        </button>
      ))}
    </small>
  );
}

export function Control(props: ControlProps) {
  const { field, form, hint } = props;
  const { kind, schema } = field;
  if (kind === "choice") return <Select {...props} />;
  const text = String(field.entry);
  const typed = {
    ...described(props),
    placeholder: hint ?? EXAMPLES[schema.format ?? ""],
    autocomplete: "off",
    onInput: (event: Event) => form.enter(field.id, (event.currentTarget as HTMLInputElement).value),
  };
  const rows = Math.min(Math.max(text.split("\n").length, 2), 14);
  if (kind === "json")
    return <textarea {...typed} value={text} rows={rows} class="code" placeholder="JSON" spellcheck={false} />;
  if (kind === "lines") return <textarea {...typed} value={text} rows={rows} placeholder={t().onePerLine} />;
  if (kind === "message" || isProse(field)) return <textarea {...typed} value={text} rows={rows} />;
  // A date that is half typed has no value, and setting one would clear it.
  if (schema.format === "date") return <input {...typed} type="date" defaultValue={String(field.initial ?? "")} />;
  // Not type="number", which drops the marks that it does not expect. A phone's keypad has no minus.
  const isUnsigned = kind === "number" && Math.max(schema.minimum ?? -1, schema.exclusiveMinimum ?? -1) >= 0;
  return <input {...typed} value={text} type="text" inputMode={isUnsigned ? "decimal" : undefined} />;
}
