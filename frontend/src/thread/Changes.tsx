import type { Change, Json } from "../types";
import { Some, Value } from "../ui/Value";
import { Conversation, isConversation } from "./Conversation";

const pathText = (path: Json[]) =>
  path.map((part, at) => (typeof part === "number" ? `[${part}]` : `${at ? "." : ""}${part}`)).join("");

function Side({ kind, sign, value }: { kind: string; sign: string; value: Json }) {
  const alone = [value];
  return (
    <div class={`side ${kind}`}>
      <span class="sign">{sign}</span>
      {isConversation(alone) ? <Conversation messages={alone} changed={() => false} /> : <Value value={value} />}
    </div>
  );
}

/** `skip` is how many parts of each path the heading has already said. */
export function Changes({ changes, skip = 0, signs = "−+" }: { changes: Change[]; skip?: number; signs?: string }) {
  return (
    <div class="changes code">
      <Some of={changes}>
        {(change, at) => (
          <div key={at} class="change">
            {change.path.length > skip && <div class="name">{pathText(change.path.slice(skip))}</div>}
            {change.kind !== "added" && <Side kind="removed" sign={signs.charAt(0)} value={change.old} />}
            {change.kind !== "removed" && <Side kind="added" sign={signs.charAt(1)} value={change.new} />}
          </div>
        )}
      </Some>
    </div>
  );
}
