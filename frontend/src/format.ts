import { language } from "./language";

export const count = (value: number) => value.toLocaleString("en");
export const plural = (value: number, noun: string, many = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : many}`;

/** A price that is not known shows as a question mark, never as nothing. Empty if nothing was paid for. */
export function money(known: number, unpricedCalls: number): string {
  if (!known) return unpricedCalls ? "$?" : "";
  return `$${known.toFixed(known < 1 ? 4 : 2)}${unpricedCalls ? "+?" : ""}`;
}

export function duration(seconds: number): string {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
] as const;

export function relative(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
  const amount = unit === "second" && seconds < 0 ? 0 : Math.round(seconds / size);
  return new Intl.RelativeTimeFormat(language(), { numeric: amount ? "always" : "auto" }).format(amount, unit);
}

export const moment = (time: string | number) =>
  new Date(time).toLocaleString(language(), { dateStyle: "medium", timeStyle: "medium" });

export const classes = (...names: (string | false | null | undefined)[]) => names.filter(Boolean).join(" ");
