import type { ComponentChildren } from "preact";
import { classes } from "../format";
import { t } from "../language";
import { isObject, type Json, type JsonObject } from "../types";
import { Some, Text, Value } from "../ui/Value";
import type { Draft } from "./useThread";

const SPEAKERS = new Map([
  ["human", "user"],
  ["ai", "assistant"],
]);

export function speakerOf(message: JsonObject): string | undefined {
  const kind = /^(\w+)Message(Chunk)?$/.exec(String(message.$type))?.[1]?.toLowerCase();
  const name = [message.role, kind, message.type].find((each) => typeof each === "string");
  return name && (SPEAKERS.get(name) ?? name);
}

const isSpoken = (item: JsonObject) =>
  item.role || item.$type ? speakerOf(item) : ["human", "ai", "tool", "system"].includes(String(item.type));

export const isConversation = (value: Json): value is JsonObject[] =>
  Array.isArray(value) &&
  value.length > 0 &&
  value.every((item) => isObject(item) && "content" in item && isSpoken(item));

export const isText = (block: Json) => typeof block === "string" || (isObject(block) && typeof block.text === "string");
export const blocksOf = (content: Json | undefined) => (Array.isArray(content) ? content : content ? [content] : []);

export const textOf = (content: Json | undefined): string =>
  blocksOf(content)
    .filter(isText)
    .map((block) => (isObject(block) ? block.text : block))
    .join("");

function ToolCall({ call, isInvalid }: { call: JsonObject; isInvalid?: boolean }) {
  const { name, args, arguments: written } = isObject(call.function) ? call.function : call;
  return (
    <div class={classes("call code", isInvalid && "failed")}>
      {isInvalid && <div class="sign">{t().invalidCall}</div>}
      <b>{String(name ?? "?")}()</b>
      {isInvalid && " "}
      {isInvalid ? <Text text={String(args ?? "")} /> : <Value value={args ?? written ?? null} />}
      {isInvalid && call.error && (
        <div class="muted">
          <Text text={String(call.error)} />
        </div>
      )}
    </div>
  );
}

/** `children` are its actions. */
export function Message({
  message,
  isNew,
  children,
}: {
  message: JsonObject;
  isNew?: boolean;
  children?: ComponentChildren;
}) {
  const speaker = speakerOf(message) ?? "";
  const invalid = blocksOf(message.invalid_tool_calls).filter(isObject);
  const calls = blocksOf(message.tool_calls).filter(isObject);
  const isCall = (block: Json) => isObject(block) && [...calls, ...invalid].some((call) => call.id === block.id);
  const others = blocksOf(message.content).filter((block) => !isText(block) && !isCall(block));
  const text = textOf(message.content);
  return (
    <div
      class={classes("message", speaker === "user" && "user", isNew && "new", message.status === "error" && "failed")}
    >
      <div class="speaker">
        {[Object.hasOwn(t().speakers, speaker) ? t().speakers[speaker] : speaker, message.name]
          .filter(Boolean)
          .join(" · ")}
        {isNew && <span class="badge added">{t().isNew}</span>}
        {children}
      </div>
      {text && <Text text={text} />}
      {others.map((block, at) => (
        <div key={at} class="code">
          <Value value={block} depth={2} />
        </div>
      ))}
      {[...calls, ...invalid].map((call, at) => (
        <ToolCall key={at} call={call} isInvalid={at >= calls.length} />
      ))}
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

export function Drafts({ drafts, isCutOff }: { drafts: Draft[]; isCutOff?: boolean }) {
  return (
    <>
      {drafts.map(({ id, text, calls }) => (
        <div key={id} class={classes("message", isCutOff ? "cut" : "draft")}>
          <div class="speaker">
            {t().speakers.assistant} · {isCutOff ? t().notSaved : t().writing}
          </div>
          {text && <span class="text">{text}</span>}
          {calls && <div class="call code">{calls.trim()}</div>}
        </div>
      ))}
    </>
  );
}
