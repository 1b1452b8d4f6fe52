/** What the server's API sends. `openapi.d.ts` is generated, and this adds what a page knows beyond it. */
import type * as Api from "./openapi";

export type * from "./openapi";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const MASK = "********";

export type Traffic = Required<Api.Traffic>;
export type Overview = Omit<Api.Overview, "nodes"> & { nodes: [string, Traffic][] };
export type Status = Api.Thread["status"];

/** A page marks the tasks of a busy thread that are running. */
export type Outcome = Api.Visit["status"] | "running";
export type Visit = Omit<Api.Visit, "status" | "subgraphs"> & { status: Outcome; subgraphs: Trail[] };
export type Step = Omit<Api.TrailStep, "visits"> & { visits: Visit[] };
export type Trail = Pick<Api.Trail, "earlier" | "namespace"> & { steps: Step[] };

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  title?: string;
  description?: string;
  format?: string;
  default?: Json;
  const?: Json;
  enum?: Json[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  minimum?: number;
  exclusiveMinimum?: number;
}
