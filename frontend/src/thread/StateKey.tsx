import { moment } from "../format";
import { useApi } from "../hooks";
import { param, path, setQuery } from "../router";
import type { Blame, Change, Json } from "../types";
import { Problem } from "../ui/states";
import { Value } from "../ui/Value";
import { Changes } from "./Changes";
import { Conversation, isConversation } from "./Conversation";

interface Props {
  threadId: string;
  at: string;
  name: string;
  value: Json | undefined;
  changes: Change[];
}

function causeOf({ how, node }: Blame): string {
  if (how === "input") return "Set by the input";
  if (how === "update") return "Set by an edit";
  if (how === "pruned") return "Set before the history that was kept";
  return how === "in place" ? `Changed in place while ${node} ran` : `Set by ${node}`;
}

function WhoSetIt({ threadId, at, name }: Props) {
  const { data, error, stale } = useApi<Blame | null>(path(["threads", threadId, "blame"], { key: name, at }));
  if (error) return <Problem error={error} />;
  if (!data || stale)
    return <p class="note">{stale ? "Looking…" : "No step has set it. This is its starting value."}</p>;
  return (
    <p class="note">
      {causeOf(data)} in{" "}
      <button type="button" class="link" onClick={() => setQuery({ step: data.checkpoint_id })}>
        step {data.step}
      </button>
      , {moment(data.created_at * 1000)}
    </p>
  );
}

function Content({ value, changes }: Props) {
  if (value !== undefined && isConversation(value)) {
    const added = changes.filter((change) => change.kind === "added" && change.path.length <= 2);
    const isNew = (at: number) => added.some(({ path }) => path.length === 1 || path[1] === at);
    return (
      <>
        <Conversation messages={value} changed={isNew} />
        <Changes changes={changes.filter((change) => !added.includes(change))} skip={1} />
      </>
    );
  }
  const whole = (
    <div class="code">
      <Value value={value ?? null} />
    </div>
  );
  if (!changes.length) return whole;
  return (
    <>
      <Changes changes={changes} skip={1} />
      {changes.some((change) => change.path.length > 1) && (
        <details>
          <summary>Whole value</summary>
          {whole}
        </details>
      )}
    </>
  );
}

export function StateKey(props: Props) {
  const { name, changes } = props;
  const isAsked = param("key") === name;
  const kind = changes[0] && (changes[0].path.length === 1 ? changes[0].kind : "changed");
  return (
    <div class="key" data-key={name}>
      <div class="line">
        <button
          type="button"
          class="key-name clip"
          title="Who set this?"
          aria-expanded={isAsked}
          onClick={() => setQuery({ key: isAsked ? null : name })}
        >
          {name}
        </button>
        {kind && <span class={`badge ${kind}`}>{kind}</span>}
      </div>
      {isAsked && <WhoSetIt {...props} />}
      <Content {...props} />
    </div>
  );
}
