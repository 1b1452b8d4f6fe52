/** Stored values, for developers. */
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { t } from "../language";
import { isObject, type Json, MASK } from "../types";

const LONG_TEXT = 1200;

/** The first items of a list, or with `fromEnd` the last, and a button for more. */
export function Some<T>(props: {
  of: T[];
  fromEnd?: boolean;
  first?: number;
  children: (item: T, at: number) => ComponentChildren;
}) {
  const [most, setMost] = useState(props.first ?? 40);
  const hidden = Math.max(props.of.length - most, 0);
  const first = props.fromEnd ? hidden : 0;
  const more = hidden > 0 && (
    <button type="button" class="link more" onClick={() => setMost(most * 4)}>
      {t().showMore(hidden)}
    </button>
  );
  return (
    <>
      {props.fromEnd && more}
      {props.of.slice(first, first + most).map((item, at) => props.children(item, first + at))}
      {!props.fromEnd && more}
    </>
  );
}

export function Text({ text }: { text: string }) {
  const [whole, setWhole] = useState(false);
  if (whole || text.length <= LONG_TEXT) return <span class="text">{text}</span>;
  return (
    <span class="text">
      {text.slice(0, LONG_TEXT)}…{" "}
      <button type="button" class="link" onClick={() => setWhole(true)}>
        {t().showMore(text.length - LONG_TEXT)}
      </button>
    </span>
  );
}

/** Text that needs its quotes: without them it would read as a number, a constant, a list, or as less than it is. */
const passesForOther = (text: string) =>
  /^$|^\s|\s$|^["[{]|^[-+]?\.?\d[\d._]*(e[-+]?\d+)?$|^(true|false|null|none|nan)$/i.test(text) && !text.includes("\n");

export function Value({ value, depth = 0 }: { value: Json; depth?: number }) {
  const [open, setOpen] = useState(depth < 2);
  if (value === MASK) return <span class="badge">{t().secret}</span>;
  if (typeof value === "string") return <Text text={passesForOther(value) ? JSON.stringify(value) : value} />;
  if (value === null || typeof value !== "object") return <span class="literal">{String(value)}</span>;
  const entries = Object.entries(value).filter(([name]) => name !== "$type");
  const kind = isObject(value) && typeof value.$type === "string" ? value.$type : "";
  const brackets = (inside: string | number) => (Array.isArray(value) ? `[${inside}]` : `${kind}{${inside}}`);
  if (!entries.length) return <span class="literal">{brackets("")}</span>;
  if (!open) {
    return (
      <button type="button" class="link" aria-expanded="false" onClick={() => setOpen(true)}>
        {brackets(` ${entries.length} … `)}
      </button>
    );
  }
  return (
    <div class="tree">
      {kind && <div class="kind">{kind}</div>}
      <Some of={entries}>
        {([name, part]) => (
          <div key={name} class={typeof part === "object" && part && Object.keys(part).length ? "entry deep" : "entry"}>
            <span class="name">{name}</span>
            <Value value={part} depth={depth + 1} />
          </div>
        )}
      </Some>
    </div>
  );
}
