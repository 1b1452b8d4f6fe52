/** The two protocols in which an agent asks about its tool calls: LangChain's middleware, and `HumanInterrupt`. */
import { mayBeRounded } from "../forms/numbers";
import { isObject, type Json, type JsonObject, MASK } from "../types";

export interface ToolCall {
  name: string;
  args: Json;
  description: string;
  /** Of approve or accept, edit, respond, and reject or ignore. */
  allowed: string[];
}

export interface Decision {
  call: ToolCall;
  type: string;
  args: Json;
  message: string | undefined;
}

export interface ToolRequest {
  calls: ToolCall[];
  answer: (decisions: Decision[]) => Json;
}

export const hasMask = (value: Json) => JSON.stringify(value).includes(`"${MASK}"`);

function ofMiddleware(requests: Json[], configs: Json[]): ToolRequest {
  const calls = requests.filter(isObject).map(({ name, args, description }) => ({
    name: String(name),
    args: args ?? {},
    // The middleware's own description goes on to repeat the call, in Python's notation.
    description: String(description ?? "").replace(/\n\nTool: .*\nArgs: .*$/s, ""),
    allowed: [configs.filter(isObject).find((each) => each.action_name === name)?.allowed_decisions ?? []]
      .flat()
      .map(String),
  }));
  const written = ({ call, type, args, message }: Decision): Json =>
    type === "edit" ? { type, edited_action: { name: call.name, args } } : { type, ...(message && { message }) };
  return { calls, answer: (decisions) => ({ decisions: decisions.map(written) }) };
}

type HumanInterrupt = JsonObject & { action_request: JsonObject; config: JsonObject };

const isHumanInterrupt = (value: Json): value is HumanInterrupt =>
  isObject(value) && isObject(value.action_request) && isObject(value.config);

/** The answer is a list, also to a question that is not. */
function ofHumanInterrupts(requests: HumanInterrupt[]): ToolRequest {
  const calls = requests.map(({ action_request, config, description }) => ({
    name: String(action_request.action),
    args: action_request.args ?? {},
    description: String(description ?? ""),
    allowed: ["accept", "edit", "respond", "ignore"].filter((type) => config[`allow_${type}`]),
  }));
  const written = ({ call, type, args, message }: Decision): Json => {
    if (type === "respond") return { type: "response", args: message ?? "" };
    return {
      type,
      args: type === "ignore" || hasMask(args) || mayBeRounded(args) ? null : { action: call.name, args },
    };
  };
  return { calls, answer: (decisions) => decisions.map(written) };
}

export function toolCalls(question: Json): ToolRequest | undefined {
  if (isObject(question) && Array.isArray(question.action_requests) && Array.isArray(question.review_configs)) {
    return ofMiddleware(question.action_requests, question.review_configs);
  }
  const requests: Json[] = Array.isArray(question) ? question : [question];
  return requests.length && requests.every(isHumanInterrupt) ? ofHumanInterrupts(requests) : undefined;
}
