/** What has been typed and not sent. A form that holds some says so with `data-unsent`. */
import { t } from "../language";

export const unsent = (isChanged: boolean) => ({ "data-unsent": isChanged ? "" : undefined });

/** Asks the person first, if a form `within` that part of the page holds any. `own` is the form that is being sent. */
export function mayDrop(within = "main", own?: HTMLFormElement | null): boolean {
  const forms = [...document.querySelectorAll(`${within} [data-unsent]:not([hidden] *)`)];
  return forms.every((form) => form === own) || confirm(t().goOnWithout);
}

/** For a select whose choice replaces the page's forms. It goes back to `current` if the person keeps them. */
export const onChoice = (current: string | undefined, choose: (value: string) => void) => (event: Event) => {
  const select = event.currentTarget as HTMLSelectElement;
  if (mayDrop()) choose(select.value);
  else select.value = current ?? "";
};
