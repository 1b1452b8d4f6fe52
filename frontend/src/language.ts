/** English and Spanish. Each part of the pages has its own file in `texts/`. */
import { param } from "./router";
import { chat } from "./texts/chat";
import { common } from "./texts/common";
import { forms } from "./texts/forms";
import { inbox } from "./texts/inbox";
import { lists } from "./texts/lists";
import { replay } from "./texts/replay";
import { thread } from "./texts/thread";

const textsIn = (name: "en" | "es") => ({
  ...common[name],
  ...forms[name],
  ...inbox[name],
  ...lists[name],
  ...thread[name],
  ...chat[name],
  ...replay[name],
});

const en = textsIn("en");
const es = textsIn("es");

export const LANGUAGE_KEY = "rotonda.language";

export function language(): "en" | "es" {
  if (param("lang")) sessionStorage.setItem(LANGUAGE_KEY, param("lang")); // for the links that do not carry it
  const wanted = sessionStorage.getItem(LANGUAGE_KEY) || localStorage.getItem(LANGUAGE_KEY) || navigator.language;
  return wanted.startsWith("es") ? "es" : "en";
}

export const t = () => ({ en, es })[language()];

/** `due_date` as "Due date". */
export function label(name: string): string {
  const words = name.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ");
  const known = t().words;
  if (Object.hasOwn(known, words.toLowerCase())) return known[words.toLowerCase()] ?? words;
  return words === "id" ? "ID" : words.charAt(0).toUpperCase() + words.slice(1);
}
