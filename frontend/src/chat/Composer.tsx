import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, api, idempotency } from "../api";
import { FormFields } from "../forms/FormFields";
import { unsent } from "../forms/unsent";
import { onSubmit, useForm } from "../forms/useForm";
import { readRequired } from "../forms/values";
import { useAction } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import { LIVE, useBreakpoints } from "../thread/running";
import { type InputForm, isObject, type JsonObject, type Run, type Schema } from "../types";
import { Problem } from "../ui/states";

export function MessageBox({ text, onText }: { text: string; onText: (text: string) => void }) {
  const box = useRef<HTMLTextAreaElement>(null);
  useLayoutEffect(() => box.current?.focus({ preventScroll: true }), []);
  const press = (event: KeyboardEvent) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    box.current?.form?.requestSubmit();
  };
  return (
    <textarea
      ref={box}
      aria-label={t().message}
      placeholder={t().message}
      rows={Math.min(Math.max(text.split("\n").length, 2), 8)}
      value={text}
      onInput={(event) => onText(event.currentTarget.value)}
      onKeyDown={press}
    />
  );
}

function withoutMessages({ properties, required, ...rest }: Schema): Schema {
  const { messages, ...others } = properties ?? {};
  return { ...rest, properties: others, required: required?.filter((key) => key !== "messages") };
}

interface Props {
  asked: InputForm;
  /** The thread and branch that take the message, unless it starts a thread. */
  place?: JsonObject;
  /** The ids of the questions that a message would drop. */
  waiting: string[];
  isBusy: boolean;
  onSent: (threadId: string, text: string) => void;
  /** Further buttons. */
  children?: ComponentChildren;
}

export function Composer({ asked, place, waiting, isBusy, onSent, children }: Props) {
  const action = useAction();
  const form = useForm(action.error);
  const { nodes } = useBreakpoints(asked.graph_id);
  const [text, setText] = useState("");
  const [once, setOnce] = useState(idempotency);
  const [dropped, setDropped] = useState<string[]>([]);
  const isDropping = waiting.every((id) => dropped.includes(id));
  const maySend = Boolean(text.trim()) && isDropping && !isBusy && !action.busy;

  // A thread keeps its other keys and its context, so only the first message asks for them.
  const schemas = place ? {} : { input: withoutMessages(asked.input_schema), context: asked.context_schema ?? {} };
  const parts = Object.entries(schemas)
    .filter(([, schema]) => Object.keys(schema.properties ?? {}).length)
    .map(([id, schema]) => form.field(schema, id));
  const isChanged = Boolean(text.trim()) || parts.some((part) => part.changed);
  const isNeeded = form.problems.size > 0 || parts.some((part) => part.fields.some((field) => field.required));

  const send = (given: JsonObject) =>
    action.run(async () => {
      const input = { ...(isObject(given.input) && given.input), messages: [{ role: "user", content: text }] };
      const body = { ...given, ...place, ...LIVE, input, graph_id: asked.graph_id, drop_questions: dropped };
      const { thread_id } = await api<Run>(
        path(["input"]),
        { ...body, interrupt_before: nodes },
        undefined,
        once,
      ).catch((error) => {
        // An earlier press started the run, and its reply was lost.
        if (error instanceof ApiError && error.body.thread_id) return { thread_id: String(error.body.thread_id) };
        throw error;
      });
      setText((now) => (now.startsWith(text) ? now.slice(text.length) : now));
      setOnce(idempotency());
      onSent(thread_id, text);
    });
  const submit = onSubmit(() => {
    if (!maySend) return;
    form.submit(
      parts,
      (reader) => Object.fromEntries(parts.map((part) => [part.id, readRequired(part, reader) ?? {}])),
      send,
    );
  });
  return (
    <form ref={form.ref} class="composer stack" onSubmit={submit} noValidate {...unsent(isChanged)}>
      {parts.length > 0 && (
        <details open={isNeeded}>
          <summary>{t().otherInput}</summary>
          <div class="stack">
            {parts.map((part) => (
              <FormFields key={part.id} of={part} form={form} />
            ))}
          </div>
        </details>
      )}
      {waiting.length > 0 && text && (
        <label class="note paused tick">
          <input type="checkbox" checked={isDropping} onChange={() => setDropped(isDropping ? [] : waiting)} />
          {t().dropQuestion}
        </label>
      )}
      <Problem error={form.error} />
      <div class="line">
        <MessageBox
          text={text}
          onText={(typed) => {
            setText(typed);
            if (action.error) setOnce(idempotency());
          }}
        />
        {children}
        <button type="submit" class="primary" disabled={!maySend}>
          {t().send}
        </button>
      </div>
    </form>
  );
}
