/** What the server's API sends. */

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const MASK = "********";

export interface Info {
  graphs: string[];
  read_only: boolean;
  caller: { identity: string; role: "viewer" | "approver" | "runner" | "admin" };
}

export type Status = "idle" | "busy" | "interrupted" | "error";

export interface Thread {
  thread_id: string;
  status: Status;
  graph_id: string | null;
  metadata: JsonObject;
  updated_at: string;
  state_updated_at: string | null;
}

export interface Run {
  run_id: string;
  status: string;
  error: { error: string; message: string } | null;
}

export interface Pause {
  id: string;
  question: Json;
  answered: boolean;
  answer: Json;
  answered_by: string | null;
  expired: boolean;
}

export type Outcome = "done" | "failed" | "paused" | "scheduled" | "running";

export interface Visit {
  id: string;
  node: string;
  kind: "node" | "task" | "input" | "update";
  status: Outcome;
  started_at: number | null;
  seconds: number;
  attempts: number;
  goto: string[];
  escalated: boolean;
  error: string | null;
  frames: [file: string, line: number, name: string][];
  pauses: Pause[];
  usage: { input_tokens?: number; output_tokens?: number; cost?: number; unpriced_calls?: number };
  warnings: string[];
  lost: Record<string, number>;
  subgraphs: Trail[];
}

export interface Step {
  step: number;
  checkpoint_id: string | null;
  parent_id: string | null;
  source: "input" | "loop" | "update" | "fork";
  created_at: number | null;
  visits: Visit[];
  next: string[];
}

export interface Trail {
  steps: Step[];
  earlier: string | null;
}

export interface Drawing {
  nodes: { id: string }[];
  edges: { source: string; target: string; data?: Json; conditional?: boolean }[];
}

export interface Shape {
  version: string | null;
  graph: Drawing;
}

export interface Change {
  path: Json[];
  kind: "added" | "removed" | "changed";
  old: Json;
  new: Json;
}

export interface Diff {
  checkpoint_id: string;
  values: JsonObject;
  changes: Change[];
  /** What a `Send` gave each task, by its id. */
  inputs: JsonObject;
}

export interface Traffic {
  visits: number;
  left: number;
  goto: Record<string, number>;
  failures: number;
  retries: number;
  seconds: number;
  tokens: number;
  cost: number;
  unpriced_calls: number;
}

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
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  minProperties?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  maxLength?: number;
}

export interface Approval {
  id: string;
  thread_id: string;
  graph_id: string | null;
  value: Json;
  response_schema: Schema | null;
  deadline: string | null;
  waiting_since: string;
}
