/** One step: what its tasks had to say, and the state that it left. */
import { classes } from "../format";
import { useApi } from "../hooks";
import { t } from "../language";
import { path } from "../router";
import { useSession } from "../session";
import { type Diff, isObject, type Thread } from "../types";
import { Icon } from "../ui/Icon";
import { Pending } from "../ui/states";
import { Some } from "../ui/Value";
import { Drafts } from "./Conversation";
import { checkpointOf, forkPointOf, isCommitted, type Row, titleOf, visitsOf } from "./rows";
import { type RunOn, showStep } from "./running";
import { StateKey } from "./StateKey";
import { Tasks } from "./Tasks";
import type { Draft } from "./useThread";
import { useWaiting, Waiting } from "./Waiting";

interface Props {
  thread: Thread;
  row: Row;
  isLatest: boolean;
  drafts: Draft[];
  version: unknown;
  runOn: RunOn;
}

function Keys({ thread, row, diff }: Props & { diff: Diff }) {
  // The state of an unfinished step is that of the step before, so nothing in it is new.
  const changes = isCommitted(row) ? diff.changes : [];
  const names = [...new Set([...changes.map((change) => String(change.path[0])), ...Object.keys(diff.values)])];
  return (
    <div class="keys">
      <h3>{isCommitted(row) ? (changes.length ? t().stateAfter : t().stateUnchanged) : t().stateBefore}</h3>
      {!names.length && <p class="muted">{t().noKeys}</p>}
      <Some of={names}>
        {(name) => (
          <StateKey
            key={name}
            threadId={thread.thread_id}
            at={diff.checkpoint_id}
            name={name}
            value={diff.values[name]}
            changes={changes.filter((change) => String(change.path[0]) === name)}
          />
        )}
      </Some>
    </div>
  );
}

export function Inspector(props: Props) {
  const { thread, row, isLatest, version } = props;
  const diff = useApi<Diff>(path(["threads", thread.thread_id, "diff"], { new: checkpointOf(row) }));
  const waiting = useWaiting(thread, isLatest ? row : undefined, version);
  const mayRun = useSession().mayRun(thread.graph_id) && thread.status !== "busy";
  const forkPoint = mayRun && forkPointOf(row);
  const due = new Set(visitsOf([row]).flatMap(([id, visit]) => (visit.status === "scheduled" ? id : [])));
  const stored = new Set(
    Object.values(diff.data?.values ?? {}).flatMap((value) =>
      [value]
        .flat()
        .filter(isObject)
        .map((item) => item.id),
    ),
  );
  const running = visitsOf([row]).filter(([, visit]) => visit.status === "running");
  const isBeingWritten = ({ id, namespace }: Draft) =>
    !stored.has(id) && running.some(([, visit]) => !namespace || namespace.includes(visit.id));
  return (
    <>
      <div class="pane-head">
        <h2 class="clip grow">
          <span class="muted">{t().step(row.step.step)}</span> {row.prefix}
          {titleOf(row)}
        </h2>
        {forkPoint && (
          <button type="button" onClick={() => showStep(forkPoint.key, { edit: 1 })}>
            <Icon name="fork" /> {t().editAndFork}
          </button>
        )}
      </div>
      <div class="pane-body stack">
        {isLatest && <Drafts drafts={props.drafts.filter(isBeingWritten)} />}
        {forkPoint && isLatest && due.size > 0 && <p class="note">{t().standsBefore([...due].join(", "))}</p>}
        {waiting.map((approval) => (
          <Waiting key={approval.id} {...props} approval={approval} />
        ))}
        <Tasks row={row} inputs={diff.data?.inputs ?? {}} waiting={waiting} />
        <div class={classes(diff.stale && "stale")}>
          {diff.data ? <Keys {...props} diff={diff.data} /> : <Pending of={diff} />}
        </div>
      </div>
    </>
  );
}
