import { classes } from "../format";
import { isObject, type Json, type JsonObject } from "../types";
import { Some, Text, Value } from "../ui/Value";
import type { Draft } from "./useThread";

const SPEAKERS = new Map([
  ["human", "user"],
  ["ai", "assistant"],
]);

function speakerOf(message: JsonObject): string | undefined {
  const kind = /^(\w+)Message(Chunk)?$/.exec(String(message.$type))?.[1]?.toLowerCase();
  const name = typeof message.role === "string" ? message.role : kind;
  return name && (SPEAKERS.get(name) ?? name);
}

export const isConversation = (value: Json): value is JsonObject[] =>
  Array.isArray(value) &&
  value.length > 0 &&
  value.every((item) => isObject(item) && "content" in item && speakerOf(item));

const isText = (block: Json) => typeof block === "string" || (isObject(block) && typeof block.text === "string");
const blocksOf = (content: Json | undefined) => (Array.isArray(content) ? content : content ? [content] : []);

export const textOf = (content: Json | undefined): string =>
  blocksOf(content)
    .filter(isText)
    .map((block) => (isObject(block) ? block.text : block))
    .join("");

function Message({ message, isNew }: { message: JsonObject; isNew: boolean }) {
  const speaker = speakerOf(message);
  const calls = blocksOf(message.tool_calls).filter(isObject);
  const isCall = (block: Json) => isObject(block) && calls.some((call) => call.id === block.id);
  const others = blocksOf(message.content).filter((block) => !isText(block) && !isCall(block));
  const text = textOf(message.content);
  return (
    <div
      class={classes("message", speaker === "user" && "user", isNew && "new", message.status === "error" && "failed")}
    >
      <div class="speaker">
        {[speaker, message.name].filter(Boolean).join(" · ")}
        {isNew && <span class="badge added">new</span>}
      </div>
      {text && <Text text={text} />}
      {others.map((block, at) => (
        <div key={at} class="code">
          <Value value={block} depth={2} />
        </div>
      ))}
      {calls.map((call, at) => {
        const { name, args, arguments: written } = isObject(call.function) ? call.function : call;
        return (
          <div key={at} class="call code">
            <b>{String(name)}()</b>
            <Value value={args ?? written ?? null} />
          </div>
        );
      })}
    </div>
  );
}

export function Conversation({ messages, changed }: { messages: JsonObject[]; changed: (at: number) => boolean }) {
  return (
    <div class="conversation">
      <Some of={messages} fromEnd>
        {(message, at) => <Message key={at} message={message} isNew={changed(at)} />}
      </Some>
    </div>
  );
}

export function Drafts({ drafts }: { drafts: Draft[] }) {
  return (
    <>
      {drafts.map(({ id, text }) => (
        <div key={id} class="message draft">
          <div class="speaker">assistant · writing</div>
          <span class="text">{text}</span>
        </div>
      ))}
    </>
  );
}
