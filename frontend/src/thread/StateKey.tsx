import { moment } from "../format";
import { useApi } from "../hooks";
import { language, t } from "../language";
import { param, path, setQuery } from "../router";
import type { Blame, Change, Json } from "../types";
import { Problem } from "../ui/states";
import { Value } from "../ui/Value";
import { Changes } from "./Changes";
import { Conversation, isConversation } from "./Conversation";
import { showStep } from "./running";

interface Props {
  threadId: string;
  at: string;
  name: string;
  value: Json | undefined;
  changes: Change[];
}

function causeOf({ how, node, nodes }: Blame): string {
  if (how === "input") return t().setByInput;
  if (how === "update") return t().setByEdit;
  if (how === "pruned") return t().setBeforeKept;
  const times = new Map<string, number>();
  for (const name of nodes.length > 1 ? nodes : [node.replaceAll("|", ":")])
    times.set(name, (times.get(name) ?? 0) + 1);
  const names = [...times].map(([name, count]) => (count > 1 ? `${name} ×${count}` : name));
  const all = new Intl.ListFormat(language()).format(names);
  return how === "in place" ? t().changedInPlace(all) : t().setBy(all);
}

function WhoSetIt({ threadId, at, name }: Props) {
  const { data, error, stale } = useApi<Blame | null>(path(["threads", threadId, "blame"], { key: name, at }));
  if (error) return <Problem error={error} />;
  if (!data || stale) return <p class="note">{stale ? t().loading : t().startingValue}</p>;
  return (
    <p class="note">
      {causeOf(data)} {t().inThe}{" "}
      <button type="button" class="link" onClick={() => showStep(data.checkpoint_id)}>
        {t().step(data.step).toLowerCase()}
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
          <summary>{t().wholeValue}</summary>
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
          title={t().whoSetIt}
          aria-expanded={isAsked}
          onClick={() => setQuery({ key: isAsked ? null : name })}
        >
          {name}
        </button>
        {kind && <span class={`badge ${kind}`}>{t().changeKinds[kind]}</span>}
      </div>
      {isAsked && <WhoSetIt {...props} />}
      <Content {...props} />
    </div>
  );
}
