import { useMemo } from "preact/hooks";
import { classes, count } from "../format";
import { t } from "../language";
import { param, setQuery } from "../router";
import type { Breakpoints } from "../thread/running";
import type { Drawing, Outcome } from "../types";
import { Icon, IconButton } from "../ui/Icon";
import { Canvas } from "./Canvas";
import { type Box, curve, type Layout, layOut, nameOf, shownName } from "./layout";
import { type Traffics, withTakenEdges, withTimes } from "./routes";

interface Props {
  drawing: Drawing;
  traffic?: Traffics;
  /** All that the thread ever took, so that the drawing stays the same from step to step. */
  everTaken?: Traffics;
  states?: Map<string, Outcome>;
  /** The nodes of the chosen step. */
  current?: string[];
  warnings?: Map<string, string>;
  breakpoints?: Breakpoints;
  /** Edges are as thick as they are busy. */
  weighted?: boolean;
  onPick?: (id: string) => void;
}

/** The subgraphs that are open. A node's name cannot have a bar in it. */
export const openSubgraphs = () => param("open").split("|").filter(Boolean);

function toggle(id: string) {
  const open = openSubgraphs();
  setQuery({ open: (open.includes(id) ? open.filter((each) => each !== id) : [...open, id]).join("|") });
}

function Edges({ layout, traffic, weighted }: Props & { layout: Layout }) {
  const lines = withTimes(layout.lines, traffic);
  const most = Math.max(1, ...lines.map((line) => line.times));
  return (
    <>
      <svg class="edges" width={layout.width} height={layout.height} aria-hidden="true">
        {["idle", "taken"].map((id) => (
          <marker
            key={id}
            id={id}
            refX="8"
            refY="5"
            markerWidth="10"
            markerHeight="10"
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0 .5L9 5 0 9.5z" />
          </marker>
        ))}
        {lines.map(({ points, conditional, times }, at) => (
          <path
            key={at}
            d={curve(points)}
            class={classes("edge", conditional && "conditional", times > 0 && "taken")}
            style={weighted && times ? { strokeWidth: `${1.2 + (2.8 * times) / most}px` } : undefined}
            marker-end={times ? "url(#taken)" : "url(#idle)"}
          />
        ))}
      </svg>
      {lines.map(({ label, labelAt, times }, at) => {
        const text = classes(label, times > (weighted ? 0 : 1) && `×${count(times)}`);
        const place = { left: `${labelAt.x}px`, top: `${labelAt.y}px` };
        return (
          text && (
            <span key={at} class={classes("edge-label", times > 0 && "taken")} style={place} title={text}>
              {text}
            </span>
          )
        );
      })}
    </>
  );
}

const STATE_ICONS = { failed: "cross", paused: "pause", cancelled: "stop", scheduled: "clock" } as const;

function Node({ box, reached, ...props }: Props & { box: Box; reached: boolean }) {
  const { id, kind } = box;
  const visits = props.traffic?.get(id)?.visits ?? 0;
  const state = props.states?.get(id);
  const warning = props.warnings?.get(id);
  const isCurrent = props.current?.includes(id);
  const place = {
    left: `${box.x - box.width / 2}px`,
    top: `${box.y - box.height / 2}px`,
    width: `${box.width}px`,
    height: `${box.height}px`,
  };
  const look = classes("box", kind, state, (visits > 0 || reached) && "visited", isCurrent && "current");
  if (kind === "terminal") {
    return (
      <div class={look} style={place}>
        {shownName(id)}
      </div>
    );
  }
  const face = (
    <>
      {state && state !== "done" && (state === "running" ? <i class="spinner" /> : <Icon name={STATE_ICONS[state]} />)}
      <span class="clip">{nameOf(id)}</span>
    </>
  );
  const about = [id, t().visitCount(visits), state && state !== "done" && t().outcomes[state], warning]
    .filter(Boolean)
    .join(", ");
  return (
    <div class={look} style={place} data-node={id}>
      {props.onPick && (visits || state) ? (
        <button type="button" class="face" aria-label={about} title={about} onClick={() => props.onPick?.(id)}>
          {face}
        </button>
      ) : (
        <span class="face" title={id}>
          {face}
        </span>
      )}
      {kind !== "node" && (
        <IconButton
          name={kind === "open" ? "minus" : "plus"}
          label={kind === "open" ? t().closeSubgraph(id) : t().openSubgraph(id)}
          onClick={() => toggle(id)}
        />
      )}
      {props.drawing.nodes.some((node) => node.id === id && node.metadata?.__interrupt) && (
        <span class="gate paused" role="img" aria-label={t().ownGate} title={t().ownGate}>
          <Icon name="pause" />
        </span>
      )}
      {visits > 0 && <span class="visits">{count(visits)}</span>}
      {warning && (
        <span class="flag" title={warning}>
          <Icon name="warning" />
        </span>
      )}
      {props.breakpoints && (
        <button
          type="button"
          class="breakpoint"
          aria-label={t().pauseBefore(id)}
          title={t().pauseBefore(id)}
          aria-pressed={props.breakpoints.nodes.includes(id)}
          onClick={() => props.breakpoints?.toggle(id)}
        />
      )}
    </div>
  );
}

export function GraphView(props: Props) {
  const open = param("open");
  const taking = props.everTaken ?? props.traffic;
  const drawing = useMemo(() => JSON.stringify(withTakenEdges(props.drawing, taking)), [props.drawing, taking]);
  const layout = useMemo(() => layOut(JSON.parse(drawing), open.split("|"), 28), [drawing, open]);
  const taken = withTimes(layout.lines, props.traffic).filter((line) => line.times);
  const reached = new Set(taken.map(({ from, to }) => from.slice(0, -nameOf(from).length) + to));
  return (
    <Canvas {...layout} focus={layout.boxes.findLast((box) => props.current?.includes(box.id))}>
      <Edges {...props} layout={layout} />
      {layout.boxes.map((box) => (
        <Node key={box.id} {...props} box={box} reached={box.kind === "terminal" && reached.has(box.id)} />
      ))}
    </Canvas>
  );
}
