/** What the tasks of a step were given, what they had to say, and the way into their subgraphs. */
import { classes } from "../format";
import { openSubgraphs } from "../graph/GraphView";
import { Question } from "../inbox/Question";
import { setQuery } from "../router";
import type { Approval, JsonObject, Pause, Visit } from "../types";
import { Some, Text, Value } from "../ui/Value";
import { innerRows, type Row, warningsOf } from "./rows";

interface Props {
  row: Row;
  inputs: JsonObject;
  waiting: Approval[];
}

function PastPause({ pause }: { pause: Pause }) {
  const answered = pause.answered_by ? `Answered by ${pause.answered_by}` : "Answered";
  return (
    <div class="note">
      <b>{pause.answered ? answered : pause.expired ? "Its deadline passed without an answer" : "Not answered"}</b>
      <div class="code">{pause.answered && <Value value={pause.answer} />}</div>
      {pause.question !== null && (
        <details>
          <summary>Question</summary>
          <Question value={pause.question} />
        </details>
      )}
    </div>
  );
}

/** The tasks of a row and of its subgraphs, each with the row that it is in. */
const tasksOf = (row: Row): [Row, Visit][] =>
  row.step.visits.flatMap((visit) => [[row, visit], ...innerRows(row, visit).flatMap(tasksOf)]);

/** Chooses a step of a subgraph, and opens the subgraphs around it. */
function enter(row: Row) {
  const open = new Set(openSubgraphs());
  for (let at = row; at.outer; at = at.outer) open.add(at.prefix.slice(0, -1));
  setQuery({ step: row.key, open: [...open].join("|") });
}

function Notes({ row, visit, waiting }: { row: Row; visit: Visit; waiting: Approval[] }) {
  const id = row.prefix + visit.node;
  const failed = visit.status === "failed";
  const isPassedOn = innerRows(row, visit).some(({ step }) => step.visits.some(({ error }) => error === visit.error));
  return (
    <>
      {visit.error && !isPassedOn && (
        <p class={classes("note", failed ? "failed" : "paused")}>
          <b>{failed ? `${id} failed` : `${id} failed in an earlier attempt`}</b>
          <span class="code">
            <Text text={visit.error} />
          </span>
          {visit.frames.map(([file, line, name], at) => (
            <span key={at} class="code raised-at" title={file}>
              {file.split(/[\\/]/).slice(-2).join("/")}:{line} in {name}
            </span>
          ))}
        </p>
      )}
      {warningsOf(visit).map((warning) => (
        <p key={warning} class="note paused">
          <b>Warning from {id}</b>
          <Text text={warning} />
        </p>
      ))}
      {!visit.subgraphs.length &&
        visit.pauses
          .filter((pause) => !waiting.some((approval) => approval.id === pause.id))
          .map((pause) => <PastPause key={pause.id} pause={pause} />)}
    </>
  );
}

function Task({ row, visit, inputs, waiting }: Props & { visit: Visit }) {
  const id = row.prefix + visit.node;
  const inner = innerRows(row, visit);
  const last = inner.at(-1);
  const input = inputs[visit.id];
  const noted = [[row, visit] as const, ...inner.flatMap(tasksOf)].filter(([, each]) => hasNotes(each));
  const targets = [...new Set(visit.goto)].map((target) => (target === "__end__" ? "the end" : target));
  return (
    <div class="task stack">
      {(last || input !== undefined) && (
        <div class="line">
          <b class="clip grow">{id}</b>
          {last && (
            <button type="button" class="link" onClick={() => enter(last)}>
              Look inside
            </button>
          )}
        </div>
      )}
      {input !== undefined && (
        <div class="code" title="Its input">
          <Value value={input} depth={1} />
        </div>
      )}
      <Some of={noted}>{([at, each]) => <Notes key={each.id} row={at} visit={each} waiting={waiting} />}</Some>
      {targets.length > 0 && (
        <p class="muted">
          {visit.kind === "input" ? "The input" : id} routed to <b>{targets.join(", ")}</b>
        </p>
      )}
    </div>
  );
}

const hasNotes = (visit: Visit) => visit.error || visit.pauses.length || warningsOf(visit).length;

/** Failures come first, so that one among a thousand branches is seen. */
export function Tasks(props: Props) {
  const shown = props.row.step.visits
    .filter((visit) => hasNotes(visit) || visit.goto.length || visit.subgraphs.length || visit.id in props.inputs)
    .sort((one, other) => Number(other.status === "failed") - Number(one.status === "failed"));
  return <Some of={shown}>{(visit) => <Task key={visit.id} {...props} visit={visit} />}</Some>;
}
