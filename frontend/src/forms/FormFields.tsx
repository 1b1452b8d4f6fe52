/** The one form of the inbox, the start page and the editor. */
import { useId } from "preact/hooks";
import { classes } from "../format";
import { t } from "../language";
import { Icon, IconButton } from "../ui/Icon";
import { Control, isProse, NumberReading, Select, Ticks } from "./Controls";
import type { Field } from "./fields";
import type { Form } from "./useForm";

interface Props {
  field: Field;
  form: Form;
  /** Whether what it is part of will be sent. Nothing is required of an optional part that is left alone. */
  isLive: boolean;
  hint?: string;
}

/** For what has no control of its own to take the focus. */
export function ProblemAt({ id, form }: { id: string; form: Form }) {
  const problem = form.problems.get(id);
  return problem ? (
    <small class="wrong" role="alert" aria-invalid tabIndex={-1}>
      {problem()}
    </small>
  ) : null;
}

function Items({ field, form }: Props) {
  const numbers = field.entry as number[];
  // Never the number of an item that the list began with, or it would come back with that one's value.
  const fresh = Math.max([field.initial].flat().length, ...numbers) + 1;
  const remove = (item: Field, at: number) => {
    form.reset(item.id);
    form.enter(field.id, numbers.toSpliced(at, 1));
  };
  return (
    <>
      {field.fields.map((item, at) => (
        <div key={item.id} class="list-item">
          <Labelled field={item} form={form} isLive />
          <IconButton name="cross" label={t().remove(item.title)} onClick={() => remove(item, at)} />
        </div>
      ))}
      <div class="buttons">
        <button
          type="button"
          aria-label={t().addTo(field.title)}
          onClick={() => form.enter(field.id, [...numbers, fresh])}
        >
          <Icon name="plus" /> {t().add}
        </button>
      </div>
    </>
  );
}

function Parts({ field, form, isLive, hints }: Props & { hints?: Map<string, string> }) {
  const shown = field.fields.filter((part) => part.kind !== "fixed");
  return shown.length ? (
    <div class="fields">
      {shown.map((part) => (
        <Labelled key={part.id} field={part} form={form} isLive={isLive} hint={hints?.get(part.name)} />
      ))}
    </div>
  ) : null;
}

function Labelled(props: Props) {
  const { field, form, isLive, hint } = props;
  const at = useId();
  const isRequired = isLive && field.required && !field.schema.nullable;
  const help = field.schema.description && <small>{field.schema.description}</small>;
  // A union is shown as the option that is picked, with the choice of another beside it.
  const option = field.kind === "union" ? (field.fields[0] ?? field) : field;
  const picker = field.kind === "union" && (
    <Select field={field} form={form} at={`${at}-kind`} name={t().kindOf(field.title)} />
  );
  if (["group", "list", "choices", "fixed", "union"].includes(option.kind)) {
    const isLeftOut = field.kind === "group" && !isRequired && !field.initial;
    const inner = { field: option, form, isLive: isRequired || field.changed };
    return (
      <fieldset class="whole part">
        <legend>{field.title}</legend>
        {help}
        {isLeftOut && <small>{t().leftOut}</small>}
        {picker}
        {option.kind === "group" && <Parts {...inner} />}
        {option.kind === "union" && option !== field && <Labelled {...inner} />}
        {option.kind === "list" && <Items {...inner} />}
        {option.kind === "choices" && <Ticks {...inner} />}
        {(option.kind !== "union" || option === field) && (
          <ProblemAt id={option.kind === "fixed" ? field.id : option.id} form={form} />
        )}
      </fieldset>
    );
  }
  const isShort = ["text", "number", "choice"].includes(field.kind) && !isProse(field);
  const problem = form.problems.get(option.id) ?? form.problems.get(field.id);
  return (
    <div class={classes("field", !isShort && "whole")}>
      <label for={at} class={classes(isRequired && "required")}>
        {field.kind === "message" ? t().message : field.title}
      </label>
      <div class="controls">
        {picker}
        <Control key={option.id} field={option} form={form} at={at} hint={hint} />
      </div>
      <div id={`${at}-notes`} class="notes" aria-live="polite">
        {problem && <small class="wrong">{problem()}</small>}
        {option.kind === "number" && <NumberReading field={option} form={form} />}
        {help}
      </div>
    </div>
  );
}

/** `hints` are the present values of fields, by name. */
export function FormFields({ of, form, hints }: { of: Field; form: Form; hints?: Map<string, string> }) {
  if (of.kind !== "group") return <Labelled field={of} form={form} isLive />;
  return (
    <>
      <Parts field={of} form={form} isLive hints={hints} />
      <ProblemAt id={of.id} form={form} />
    </>
  );
}
