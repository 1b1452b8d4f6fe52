/** A number with its noun, in one language. */
const counter =
  (locale: string) =>
  (one: string, many = `${one}s`) =>
  (value: number) =>
    `${value.toLocaleString(locale)} ${value === 1 ? one : many}`;

export const [english, spanish] = [counter("en"), counter("es")];
