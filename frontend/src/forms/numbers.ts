/** Numbers as people type them, with either decimal mark, whatever the language of the page. */
import { language } from "../language";

/** `plain` is as JSON writes it, with the digits that were typed. */
export type Reading = { plain: string } | { either: [string, string] } | null;

const PARTS = /^([+-]?)\p{Sc}?\s*([+-]?)([\d.,'’\s]*?\d[.,]?)(e[+-]?\d{1,3})?\s*\p{Sc}?$/iu;

/** The whole part and the decimals, if the text is a number with this decimal mark. */
function split(text: string, mark: string): [whole: string, decimals: string] | undefined {
  const [whole = "", decimals = "", extra] = text.split(mark);
  const isWhole = /^(\d*|[1-9]\d{0,2}(\D)\d{3}(\2\d{3})*)$/.test(whole);
  if (!isWhole || extra !== undefined || /\D/.test(decimals)) return;
  return [whole.replace(/\D/g, "").replace(/^0+/, "") || "0", decimals];
}

export function readNumber(typed: string, isInteger: boolean): Reading {
  const [, before = "", after = "", digits, exponent = ""] =
    PARTS.exec(typed.normalize("NFKC").replace("−", "-").trim()) ?? [];
  if (!digits || (before && after)) return null;
  const sign = `${before}${after}` === "-" ? "-" : "";
  const found = [".", ","].map((mark) => split(digits, mark)).filter((parts) => parts !== undefined);
  found.sort((one, other) => one[1].length - other[1].length);
  const [one, other] = new Set(found.map(([whole, rest]) => `${sign}${whole}${rest && `.${rest}`}${exponent}`));
  if (one === undefined) return null;
  // Nobody writes a whole number with three decimals.
  return other === undefined || isInteger ? { plain: one } : { either: [one, other] };
}

/** Whether a double holds all of these digits. */
export function isExact(plain: string): boolean {
  const digits = (text: string) => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  return Number.isFinite(Number(plain)) && digits(plain) === digits(String(Number(plain)));
}

/** Whether reading it as JSON may have changed the last digits of a long number in it, such as an id. */
export const mayBeRounded = (value: unknown): boolean =>
  typeof value === "object" && value !== null
    ? Object.values(value).some(mayBeRounded)
    : Number.isInteger(value) && !Number.isSafeInteger(value) && !String(value).includes("e");

export const withLocalMark = (plain: string) => (language() === "es" ? plain.replace(".", ",") : plain);

/** Thousands are set apart by spaces, which neither language takes for a decimal mark. */
export const spaced = (plain: string) =>
  withLocalMark(plain.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, "\u00a0")));

/** What to put in a field so that it reads as this number and no other. */
export function typable(plain: string): string {
  const reading = readNumber(plain, false);
  return withLocalMark(reading && "either" in reading ? `${plain}0` : plain);
}
