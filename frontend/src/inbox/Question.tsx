/** A pause's question, for someone who should never have to read JSON. */
import { mayBeRounded, spaced, withLocalMark } from "../forms/numbers";
import { label, t } from "../language";
import { type Approval, isObject, type Json, type JsonObject } from "../types";
import { Some, Text } from "../ui/Value";
import { toolCalls } from "./toolCalls";

const isBlank = (value: Json) =>
  value === null || value === "" || (typeof value === "object" && !Object.keys(value).length);
const entriesOf = (value: JsonObject) => Object.entries(value).filter(([name]) => name !== "$type");

function wordsOf(value: Json): string {
  if (typeof value === "boolean") return value ? t().yes : t().no;
  if (typeof value !== "number") return String(value);
  // A browser knows only the first 15 digits of a long number.
  return mayBeRounded(value) ? String(value).replace(/(?<=\d{15})\d/g, "?") : withLocalMark(String(value));
}

/** The texts and numbers in a value, with the names that they have there. */
function leavesOf(value: Json, most: number, name = ""): [string, string][] {
  if (isBlank(value)) return [];
  if (Array.isArray(value)) return value.slice(0, most).flatMap((item) => leavesOf(item, most, name));
  return isObject(value)
    ? entriesOf(value).flatMap(([key, part]) => leavesOf(part, most, key))
    : [[name, wordsOf(value)]];
}

/** The present values that a form may show in its empty fields. A name that occurs twice says nothing of either. */
export function hintsIn(question: Json): Map<string, string> {
  const found = new Map<string, string | null>();
  for (const [name, text] of leavesOf(question, Infinity)) found.set(name, found.has(name) ? null : text);
  return new Map([...found].filter((hint): hint is [string, string] => hint[1] !== null));
}

/** A budget's question has its figures beside its English text. */
export function budgetOf(value: Json): string | undefined {
  const { budget, per, limit, spent } = isObject(value) ? value : ({} as JsonObject);
  const unit = t().budgetUnits[String(budget)];
  if (!unit || typeof limit !== "number" || typeof spent !== "number") return;
  const figure = (amount: number) => spaced(String(Number(amount.toFixed(budget === "cost" ? 6 : 2))));
  return t().budgetSpent(per === "thread", figure(spent), `${figure(limit)} ${unit}`);
}

const TITLES = ["title", "question", "prompt", "message", "summary"];
const isShortText = (value: Json | undefined): value is string => typeof value === "string" && /^.{1,160}$/.test(value);

/** A title for a question, and what remains to be shown below it. */
export function headline(value: Json): [title: string, rest: Json] {
  const [calls, budget] = [toolCalls(value)?.calls, budgetOf(value)];
  if (calls) return [calls.map((call) => label(call.name)).join(", "), value];
  if (budget) return [budget, t().budgetHelp];
  if (isShortText(value)) return [value, null];
  if (!isObject(value)) return [t().request, value];
  const name = TITLES.find((each) => isShortText(value[each])) ?? entriesOf(value)[0]?.[0] ?? "";
  const { [name]: title, ...rest } = value;
  if (!isShortText(title)) return [t().request, value];
  return [TITLES.includes(name) ? title : `${label(name)}: ${title}`, rest];
}

/** Each text is isolated, or a right-to-left mark in one would turn round the amount beside it. */
export function Summary({ approval: { value, thread_id } }: { approval: Approval }) {
  const parts = toolCalls(value)?.calls.map((call) => call.args) ?? headline(value)[1];
  const texts = leavesOf(parts, 20).flatMap(([, text]) => (text === thread_id ? [] : text.slice(0, 160)));
  return (
    <span class="summary">
      {texts.slice(0, 10).flatMap((text, at) => [at ? " · " : "", <bdi key={at}>{text}</bdi>])}
    </span>
  );
}

export function Readable({ value }: { value: Json }) {
  if (isBlank(value)) return <span class="muted">–</span>;
  if (Array.isArray(value)) {
    if (value.length === 1) return <Readable value={value[0] ?? null} />;
    return (
      <div class="items">
        <Some of={value}>
          {(item, at) => (
            <div key={at}>
              <Readable value={item} />
            </div>
          )}
        </Some>
      </div>
    );
  }
  if (!isObject(value)) return <Text text={wordsOf(value)} />;
  return (
    <dl class="facts">
      {entriesOf(value).map(([name, part]) => (
        <div key={name} class={[part].flat().some(isObject) ? "deep" : undefined}>
          <dt>{label(name)}</dt>
          <dd>
            <Readable value={part} />
          </dd>
        </div>
      ))}
    </dl>
  );
}

export function Question({ value }: { value: Json }) {
  const calls = toolCalls(value)?.calls;
  if (!calls) return value === null ? null : <Readable value={value} />;
  return (
    <>
      {calls.map(({ name, args, description }, at) => (
        <div key={at} class="stack">
          {description && <Text text={description} />}
          <Readable value={{ [name]: args }} />
        </div>
      ))}
    </>
  );
}
