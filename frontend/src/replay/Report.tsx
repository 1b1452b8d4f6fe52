import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { count, duration } from "../format";
import { t } from "../language";
import { path } from "../router";
import { Changes } from "../thread/Changes";
import { targetName } from "../thread/Tasks";
import type { Difference, Divergence, ReplayedStep, ReplayReport } from "../types";
import { Empty } from "../ui/states";
import { Text, Value } from "../ui/Value";

const routeText = (nodes: string[]) => (nodes.length ? [...new Set(nodes)] : ["__end__"]).map(targetName).join(", ");

function Side({ name, tone, step }: { name: string; tone: string; step: ReplayedStep | null | undefined }) {
  return (
    <div class="branch stack">
      <div>
        <span class={`badge ${tone}`}>{name}</span>
      </div>
      {step ? (
        <>
          <h3>{t().goesTo}</h3>
          <b class="text">{routeText(step.next)}</b>
          <h3>{t().wrote}</h3>
          <div class="code">
            <Value value={step.update} />
          </div>
        </>
      ) : (
        <p class="muted">{t().didNotEnd}</p>
      )}
    </div>
  );
}

function SideBySide({ threadId, found }: { threadId: string; found: Divergence }) {
  const around = found.namespace
    .split("|")
    .flatMap((part) => (/^[\d./]*$/.test(part) ? [] : (part.split(":")[0] ?? [])));
  const open = around.map((_, at) => around.slice(0, at + 1).join(":")).join("|");
  return (
    <>
      {["call", "error"].includes(found.kind) && (
        <p class="note paused">
          <Text text={found.message} />
        </p>
      )}
      {found.request_diff && (
        <div class="note code">
          <Text text={found.request_diff} />
        </div>
      )}
      {found.old && (
        <div class="branches">
          <Side name={t().recorded} tone="removed" step={found.old} />
          <Side name={t().today} tone="added" step={found.new} />
        </div>
      )}
      {found.changes.length > 0 && <h3>{t().statesDiffer}</h3>}
      <Changes changes={found.changes} />
      {/* Another tab, so that the report stays. It keeps this one's key only as its opener's. */}
      <a
        href={path(["studio", "threads", threadId], { step: found.checkpoint_id, open })}
        target="_blank"
        rel="noopener opener"
      >
        {t().openStep(found.step)}
      </a>
    </>
  );
}

function Group({ difference: { node, kind, route, count: threads, answers, examples } }: { difference: Difference }) {
  const [at, setAt] = useState(0);
  const example = examples[at];
  return (
    <details class="card difference">
      <summary>
        <b>{node.replaceAll("|", ":")}</b> {t().differences[kind]}
        {route && (
          <>
            : <del>{routeText(route[0])}</del> → <b>{routeText(route[1])}</b>
          </>
        )}{" "}
        <span class="badge changed">{t().threadCount(threads)}</span>
      </summary>
      <div class="stack">
        {Object.keys(answers).length > 0 && (
          <p class="muted">
            {t().peopleAnswered}:{" "}
            {Object.entries(answers)
              .flatMap(([field, counts]) =>
                Object.entries(counts).map(([value, times]) => `${field} ${value} ×${times}`),
              )
              .join(", ")}
          </p>
        )}
        <select aria-label={t().thread} value={at} onChange={(event) => setAt(Number(event.currentTarget.value))}>
          {examples.map(({ thread_id }, place) => (
            <option key={thread_id} value={place}>
              {thread_id}
            </option>
          ))}
        </select>
        {example?.divergence && <SideBySide threadId={example.thread_id} found={example.divergence} />}
      </div>
    </details>
  );
}

export function Report({ report }: { report: ReplayReport }) {
  const top = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    top.current?.scrollIntoView({ block: "center" }); // on a phone it is below the form
  }, []);
  const { threads, same, steps, skipped, differences, before, after } = report;
  if (!threads)
    return (
      <div class="card">
        <Empty icon="search" title={t().nothingReplayed} />
      </div>
    );
  const names = t().tally;
  const tiles = [
    [names.same, same],
    [names.differ, threads - same],
    [names.steps, steps],
    [names.skipped, skipped],
  ] as const;
  return (
    <>
      <div ref={top} class="tiles">
        {tiles.map(([name, value]) => (
          <div key={name} class="card tile">
            <span class="muted">{name}</span>
            <b>{count(value)}</b>
          </div>
        ))}
      </div>
      {report.stopped && <p class="note paused">{report.stopped}</p>}
      {skipped > 0 && <p class="note paused">{t().skippedHelp}</p>}
      {report.ran > 0 && <p class="muted">{t().effort(duration(before.seconds), duration(after.seconds))}</p>}
      {differences.map((difference, at) => (
        <Group key={at} difference={difference} />
      ))}
      {same === threads && (
        <div class="card">
          <Empty icon="check" tone="added" title={t().allSame} />
        </div>
      )}
    </>
  );
}
