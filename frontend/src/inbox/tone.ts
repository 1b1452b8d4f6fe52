/** Whether a choice says yes or no, by its usual names. */
import type { Json } from "../types";

const YES = /^(approved?|accept|confirm|yes|true|aprobar|aceptar|sí)$/i;
const NO = /^(reject(ed)?|deny|decline|rechazar|denegar)$/i;

export const isRefusal = (choice: Json) => NO.test(String(choice)) || /^(no|false)$/i.test(String(choice));
export const lookOf = (choice: Json) =>
  YES.test(String(choice)) ? "primary" : NO.test(String(choice)) ? "danger" : "";
