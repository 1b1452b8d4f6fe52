/** A form's state: what has been entered, and what is wrong with it. It outlives every refusal. */
import { options as preact } from "preact";
import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError } from "../api";
import { t } from "../language";
import type { Misfit, Schema } from "../types";
import { describe, type Entries, type Entry, type Field, fieldAt, type Options } from "./fields";
import { spaced } from "./numbers";
import type { Problems, Reader } from "./values";

export type Form = ReturnType<typeof useForm>;

/** A form's handler. The button that was pressed counts as one of its fields. */
export const onSubmit = (take: (data: FormData) => void) => (event: SubmitEvent) => {
  event.preventDefault();
  take(new FormData(event.currentTarget as HTMLFormElement, event.submitter));
};

export const misfitsOf = (error: Error | undefined) =>
  ((error instanceof ApiError && error.body.misfits) || []) as Misfit[];

function inWords({ rule, limit }: Misfit): string {
  const words = t().rules[rule];
  return words ? words(typeof limit === "number" ? spaced(String(limit)) : String(limit)) : t().doesNotFit;
}

function flushSync(change: () => void) {
  const usual = preact.debounceRendering;
  preact.debounceRendering = (render) => render();
  change();
  preact.debounceRendering = usual;
}

const isWithin = (id: string, outer: string) => id === outer || id.startsWith(`${outer}/`);

/** `refusal` is the error of the latest attempt to send it. */
export function useForm(refusal: Error | undefined) {
  const ref = useRef<HTMLFormElement>(null);
  const [entries, setEntries] = useState<Entries>({});
  const [problems, setProblems] = useState<Problems>(new Map());
  const [attempts, setAttempts] = useState(0);
  const locate = useRef<(path: Misfit["path"]) => Field | undefined>(() => undefined);

  const report = useCallback((found: Problems) => {
    setProblems(found);
    setAttempts((before) => before + 1);
  }, []);
  useLayoutEffect(() => {
    const misfits = misfitsOf(refusal).toReversed();
    if (misfits.length)
      report(new Map(misfits.map((each) => [locate.current(each.path)?.id ?? "", () => inWords(each)])));
  }, [refusal, report]);
  useLayoutEffect(() => ref.current?.querySelector<HTMLElement>("[aria-invalid=true]")?.focus(), [attempts]);

  return {
    ref,
    problems,
    /** The error, unless it is shown at the fields. */
    error: misfitsOf(refusal).length ? undefined : refusal,
    field: (schema: Schema, id: string, options?: Options) => describe(schema, id, entries, options),
    enter(id: string, entry: Entry) {
      setProblems((old) => new Map([...old].filter(([at]) => at && !isWithin(id, at))));
      // At once, or an Enter that a program types along with the text would send the value before.
      flushSync(() => setEntries((old) => ({ ...old, [id]: entry })));
    },
    reset(id: string) {
      setEntries((old) => Object.fromEntries(Object.entries(old).filter(([at]) => !isWithin(at, id))));
      setProblems(new Map());
    },
    /** Sends what `read` makes, if all of it can be read. The server's paths begin with the id of one of `roots`. */
    submit<T>(roots: Field[], read: (reader: Reader) => T, send: (value: T) => void) {
      const reader: Reader = { problems: new Map() };
      // A date that is half typed has no value, and would pass for an empty one.
      for (const input of ref.current?.querySelectorAll("input") ?? []) {
        if (input.validity.badInput) reader.problems.set(input.name, () => t().badDate);
      }
      const value = read(reader);
      locate.current = ([id, ...path]) => {
        const root = roots.find((each) => each.id === id);
        return root && fieldAt(root, path);
      };
      report(reader.problems);
      if (!reader.problems.size) send(value);
    },
  };
}
