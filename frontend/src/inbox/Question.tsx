/** A pause's question, for someone who should never have to read JSON. */
import { label, t } from "../language";
import { type Approval, isObject, type Json, type JsonObject } from "../types";
import { Some, Text } from "../ui/Value";

const isBlank = (value: Json) =>
  value === null || value === "" || (typeof value === "object" && !Object.keys(value).length);
const entriesOf = (value: JsonObject) => Object.entries(value).filter(([name]) => name !== "$type");
const wordsOf = (value: Json) => (typeof value === "boolean" ? (value ? t().yes : t().no) : String(value));

/** The calls that LangChain's human-in-the-loop middleware wants a decision on. */
export function toolRequests(value: Json): JsonObject[] | undefined {
  if (!isObject(value) || !Array.isArray(value.action_requests) || !Array.isArray(value.review_configs)) return;
  return value.action_requests.filter(isObject);
}

/** The texts and numbers in a value, with the names that they have there. */
export function leavesOf(value: Json, name = ""): [string, string][] {
  if (isBlank(value)) return [];
  if (Array.isArray(value)) return value.slice(0, 20).flatMap((item) => leavesOf(item, name));
  return isObject(value) ? entriesOf(value).flatMap(([key, part]) => leavesOf(part, key)) : [[name, wordsOf(value)]];
}

const TITLES = ["title", "question", "prompt", "message", "summary"];
const isShortText = (value: Json | undefined): value is string => typeof value === "string" && /^.{1,160}$/.test(value);

/** A title for a question, and what remains to be shown below it. */
export function headline(value: Json): [title: string, rest: Json] {
  const calls = toolRequests(value);
  if (calls) return [calls.map((call) => label(String(call.name))).join(", "), value];
  if (isShortText(value)) return [value, null];
  if (!isObject(value)) return [t().request, value];
  const name = TITLES.find((each) => isShortText(value[each])) ?? entriesOf(value)[0]?.[0] ?? "";
  const { [name]: title, ...rest } = value;
  if (!isShortText(title)) return [t().request, value];
  return [TITLES.includes(name) ? title : `${label(name)}: ${title}`, rest];
}

/** Each text is isolated, or a right-to-left mark in one would turn round the amount beside it. */
export function Summary({ approval: { value, thread_id } }: { approval: Approval }) {
  const parts = toolRequests(value)?.map((call) => call.args ?? null) ?? headline(value)[1];
  const texts = leavesOf(parts).flatMap(([, text]) => (text === thread_id ? [] : text.slice(0, 160)));
  return (
    <span class="summary">
      {texts.slice(0, 10).flatMap((text, at) => [at ? " · " : "", <bdi key={at}>{text}</bdi>])}
    </span>
  );
}

function Readable({ value }: { value: Json }) {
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
  const calls = toolRequests(value);
  if (!calls) return value === null ? null : <Readable value={value} />;
  return (
    <>
      {calls.map(({ name, args, description }, at) => {
        // The middleware's own description goes on to repeat the call, in Python's notation.
        const words = String(description ?? "").replace(/\n\nTool: .*\nArgs: .*$/s, "");
        return (
          <div key={at} class="stack">
            {words && <Text text={words} />}
            <Readable value={{ [String(name)]: args ?? null }} />
          </div>
        );
      })}
    </>
  );
}
