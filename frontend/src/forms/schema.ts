/** Reading a JSON Schema, and making one for a value that came without. */
import { isObject, type Json, type Schema } from "../types";

export type Resolved = Schema & { nullable: boolean; options: Schema[]; name?: string };

/** Without references, and without the `null` of an optional value. `options` are those of a union. */
export function resolve(given: Schema, root: Schema, depth = 0): Resolved {
  // The server masks whatever stands under a secret's name, also in a schema.
  if (typeof given === "string") return { type: "string", nullable: false, options: [] };
  const { $ref, allOf, anyOf, oneOf, type, ...own } = { ...given };
  const inner = (schema: Schema) => resolve(depth < 20 ? schema : {}, root, depth + 1);
  const types = [type ?? []].flat();
  if ($ref) {
    const steps = $ref.split("/").slice(1);
    const target = steps.reduce<unknown>((at, step) => (isObject(at) ? at[step] : undefined), root);
    const { title, description: _, ...found } = inner($ref.startsWith("#") ? ((target as Schema) ?? {}) : {});
    return { ...found, name: title ?? steps.at(-1), ...own };
  }
  if (allOf && !own.properties && !type) {
    const parts = allOf.map(inner);
    const properties = Object.assign({}, ...parts.map((part) => part.properties));
    const required = parts.flatMap((part) => part.required ?? []);
    return Object.assign({ nullable: false, options: [] }, ...parts, { properties, required }, own);
  }
  const alternatives = own.properties ? undefined : (anyOf ?? oneOf);
  const all = alternatives ?? (types.length > 1 ? types.map((each) => ({ ...own, title: undefined, type: each })) : []);
  const options = all.filter((option) => option.type !== "null");
  const nullable = options.length < all.length || types.includes("null") || Boolean(own.enum?.includes(null));
  const [only] = options;
  if (only && options.length === 1) return { ...inner({ type: alternatives && type, ...only }), ...own, nullable };
  return { ...own, type: types.find((each) => each !== "null"), nullable, options };
}

export const constantsOf = (schema: Schema): Json[] | undefined =>
  schema.enum ?? (schema.const !== undefined ? [schema.const] : schema.type === "boolean" ? [true, false] : undefined);

/** Pydantic's `Decimal` is a number, or its digits as text. Its schema is also that of `float | str`. */
export const isDecimal = ({ options }: Resolved) =>
  options.length === 2 && options[0]?.type === "number" && options[1]?.type === "string" && !constantsOf(options[1]);

/** An enum, as a thread's state shows it, is an object around its value. */
export const bare = (value: Json | undefined) =>
  isObject(value) && "$type" in value && "value" in value ? value.value : value;

/** Whether the controls for a schema can show a value. Its rules are for the server to check. */
export function holds(given: Schema, value: Json, root: Schema): boolean {
  const schema = resolve(given, root);
  if (value === null) return schema.nullable;
  if (schema.options.length) return schema.options.some((option) => holds(option, value, root));
  const constants = constantsOf(schema);
  if (constants) return constants.includes(bare(value) ?? null);
  if (Array.isArray(value)) return schema.type === "array";
  if (!isObject(value)) return schema.type === typeof value || (schema.type === "integer" && Number.isInteger(value));
  if (!schema.properties) return schema.type === "object";
  const tags = Object.entries(schema.properties).filter(([, part]) => part.const !== undefined);
  const isOtherClass = schema.name && value.$type && value.$type !== schema.name;
  return !isOtherClass && tags.every(([name, part]) => !(name in value) || bare(value[name]) === part.const);
}

/** For a value of any type, the person says which. */
export const ANYTHING: Schema = {
  anyOf: [{ type: "string" }, { type: "number" }, { type: "boolean" }, { type: "object" }, { type: "null" }],
};

export function schemaOf(value: Json): Schema {
  if (value === null) return ANYTHING;
  if (Array.isArray(value)) {
    const [shape, ...others] = new Set(value.map((item) => JSON.stringify(schemaOf(item))));
    return shape && !others.length ? { type: "array", items: JSON.parse(shape) } : { type: "array" };
  }
  if (!isObject(value)) return { type: typeof value };
  if (bare(value) !== value) return { type: "object" };
  const entries = Object.entries(value).filter(([name]) => name !== "$type");
  return { type: "object", properties: Object.fromEntries(entries.map(([name, part]) => [name, schemaOf(part)])) };
}
