/** The run of one input: its tasks, model calls and tool calls on one scale of time. */
import { useMemo } from "preact/hooks";
import { classes, count, duration } from "../format";
import { onChoice } from "../forms/unsent";
import { useApi } from "../hooks";
import { t } from "../language";
import { param, path, setQuery } from "../router";
import { isConversation, Message } from "../thread/Conversation";
import { figuresOf, merged, secondsOf, usageOf } from "../thread/figures";
import { checkpointOf, isInput, lineage, type Row, rootOf, tipsOf } from "../thread/rows";
import { enter } from "../thread/Tasks";
import type { Call, Thread } from "../types";
import { Empty, Pending } from "../ui/states";
import { Some, Text, Value } from "../ui/Value";
import { type Scale, scaleOf } from "./scale";
import { flattened, markLongestPath, type Span, spansOf } from "./spans";

const CUT_WIDTH = 0.08;

/** The latest branch through `row`, split at each input. */
function turnsThrough(roots: Row[], row: Row): Row[][] {
  const branch =
    tipsOf(roots)
      .map(lineage)
      .findLast((rows) => rows.includes(row)) ?? [];
  const turns: Row[][] = [];
  for (const each of branch) {
    if (isInput(each) || !turns.length) turns.push([]);
    turns.at(-1)?.push(each);
  }
  return turns;
}

function CallDetails({ thread, span }: { thread: Thread; span: Span }) {
  const calls = useApi<Call[]>(path(["threads", thread.thread_id, "calls"], { at: checkpointOf(span.row) }));
  if (!calls.data) return <Pending of={calls} />;
  const { reply = null, request, error, usage } = calls.data.find((call) => call.id === span.id) ?? span.call ?? {};
  const alone = [reply];
  return (
    <div class="span-details stack">
      {usage?.input_tokens !== undefined && (
        <p class="muted">{t().tokensInOut(count(usage.input_tokens), count(usage.output_tokens ?? 0))}</p>
      )}
      {error && (
        <p class="note failed code">
          <Text text={error} />
        </p>
      )}
      {request && (
        <details>
          <summary>{t().modelRequest}</summary>
          <div class="code">
            <Value value={request} />
          </div>
        </details>
      )}
      {isConversation(alone) ? (
        alone.map((message) => <Message key={span.id} message={message} />)
      ) : reply !== null ? (
        <div class="code" title={t().reply}>
          <Value value={reply} />
        </div>
      ) : (
        !error && <p class="muted">{t().noReply}</p>
      )}
    </div>
  );
}

function Line({ span, depth, scale, isChosen }: { span: Span; depth: number; scale: Scale; isChosen: boolean }) {
  const { kind, status, parts } = span;
  const choose = () => enter(span.row, { call: span.call && !isChosen ? span.id : null });
  return (
    <button
      type="button"
      class={classes("span", kind, span.isOnPath && "on-path")}
      aria-current={isChosen || undefined}
      aria-expanded={span.call && isChosen}
      onClick={choose}
    >
      <span class="line" style={{ paddingLeft: `${Math.min(depth, 6) * 14}px` }}>
        <i class="path-mark" {...(span.isOnPath && { role: "img", "aria-label": t().longestPath })} />
        <b class="clip">{span.name}</b>
        {kind !== "node" && <span class="muted">{t().spanKinds[kind]}</span>}
        {status !== "done" && <span class={`badge ${status}`}>{t().outcomes[status]}</span>}
      </span>
      <span class="track">
        {scale.cuts.map((cut) => (
          <s key={cut.start} style={scale.place(cut)} />
        ))}
        {parts.map((part, at) => (
          <i
            key={at}
            class={part.status === "done" ? undefined : part.status}
            style={scale.place(part)}
            title={`+${duration(part.start - scale.first)}`}
          />
        ))}
      </span>
      <span class="number">{parts.length > 0 && duration(secondsOf(parts))}</span>
      <span class="number muted usage">{usageOf([span.usage]).join(" · ")}</span>
    </button>
  );
}

export function Waterfall(props: { thread: Thread; roots: Row[]; chosen: Row; isPartial: boolean }) {
  const { thread, roots, chosen } = props;
  const root = rootOf(chosen);
  const { turns, turn, lines, scale } = useMemo(() => {
    const turns = turnsThrough(roots, root);
    const turn = turns.find((rows) => rows.includes(root)) ?? [];
    const lines = flattened(markLongestPath(spansOf(turn)));
    return { turns, turn, lines, scale: scaleOf(merged(lines.flatMap(([span]) => span.parts)), CUT_WIDTH) };
  }, [roots, root]);
  const isChosen = (span: Span) =>
    span.call ? span.id === param("call") : !param("call") && span.row.key === chosen.key;
  const notes = scale.cuts.map(({ start, end }) => t().idleFor(duration(end - start)));
  return (
    <section class="pane waterfall" aria-label={t().panes.waterfall}>
      <div class="pane-head">
        <h2 class="clip grow">
          <span class="wide">{t().panes.waterfall}</span> <span class="muted">{figuresOf(turn).join(" · ")}</span>
        </h2>
        {turns.length > 1 && (
          <select
            aria-label={t().chooseTurn}
            value={turn.at(-1)?.key}
            onChange={onChoice(turn.at(-1)?.key, (step) => setQuery({ step, edit: null, call: null }))}
          >
            {turns.map((rows, at) => (
              <option key={at} value={rows.at(-1)?.key}>
                {t().turn(at + 1)}
              </option>
            ))}
          </select>
        )}
      </div>
      {lines.length ? (
        <div class="span axis muted">
          <span class="line on-path">
            <i class="path-mark" /> {t().longestPath}
          </span>
          <span class="ends">
            <span>0</span>
            {duration(scale.last - scale.first)}
          </span>
        </div>
      ) : (
        <Empty icon="clock" title={t().nothingTimed} />
      )}
      <Some of={lines} first={300}>
        {([span, depth], at) => (
          <div key={at}>
            <Line span={span} depth={depth} scale={scale} isChosen={isChosen(span)} />
            {span.call && isChosen(span) && <CallDetails thread={thread} span={span} />}
          </div>
        )}
      </Some>
      <p class="pane-body muted">
        {[...notes, ...(props.isPartial && turn === turns[0] ? [t().countsArePartial] : [])].join(" · ")}
      </p>
    </section>
  );
}
