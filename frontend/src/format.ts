import { language } from "./language";

export const count = (value: number, digits = 0) =>
  value.toLocaleString(language(), { minimumFractionDigits: digits, maximumFractionDigits: digits });

/** A price that is not known shows as a question mark, never as nothing. Empty if nothing was paid for. */
export function money(known: number, unpricedCalls: number): string {
  if (!known) return unpricedCalls ? "$?" : "";
  return `$${count(known, known < 1 ? 4 : 2)}${unpricedCalls ? "+?" : ""}`;
}

export function duration(seconds: number): string {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${count(seconds, 1)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

/** A unit takes over only where a rounded count of it is close: 36 hours are not 2 days. */
const UNITS = [
  ["day", 86400, 3],
  ["hour", 3600, 2],
  ["minute", 60, 1],
] as const;

export function relative(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size, least]) => Math.abs(seconds) >= size * least) ?? ["second", 1];
  // A count is never much too high, so that nobody believes in time that they do not have.
  const count = Math.sign(seconds) * Math.floor(Math.abs(seconds) / size + 0.1);
  const amount = unit === "second" && seconds < 0 ? 0 : count;
  return new Intl.RelativeTimeFormat(language(), { numeric: amount ? "always" : "auto" }).format(amount, unit);
}

export const moment = (time: string | number, timeStyle: "short" | "medium" = "medium") =>
  new Date(time).toLocaleString(language(), { dateStyle: "medium", timeStyle });

export const classes = (...names: (string | false | null | undefined)[]) => names.filter(Boolean).join(" ");
