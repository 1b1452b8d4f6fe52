import { useMemo } from "preact/hooks";
import { classes, count, plural } from "../format";
import { param, setQuery } from "../router";
import type { Breakpoints } from "../thread/running";
import type { Drawing, Outcome, Traffic } from "../types";
import { Icon, IconButton } from "../ui/Icon";
import { Canvas } from "./Canvas";
import { type Box, curve, type Layout, type Line, layOut, nameOf, shownName } from "./layout";

interface Props {
  drawing: Drawing;
  traffic?: Map<string, Pick<Traffic, "visits" | "left" | "goto">>;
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

function timesTaken({ from, to, conditional }: Line, traffic: Props["traffic"]): number {
  const node = traffic?.get(from);
  if (!node) return 0;
  return conditional ? (Object.hasOwn(node.goto, to) && node.goto[to]) || 0 : node.left;
}

function Edges({ layout, traffic, weighted }: Props & { layout: Layout }) {
  const lines = layout.lines.map((line) => ({ ...line, times: timesTaken(line, traffic) }));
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

const STATE_ICONS = { failed: "cross", paused: "pause", scheduled: "clock" } as const;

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
  const about = [id, plural(visits, "visit"), state !== "done" && state, warning].filter(Boolean).join(", ");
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
          label={`${kind === "open" ? "Close" : "Open"} subgraph ${id}`}
          onClick={() => toggle(id)}
        />
      )}
      {visits > 0 && <span class="visits">{count(visits)}</span>}
      {warning && (
        <span class="flag" title={warning}>
          <Icon name="warning" />
        </span>
      )}
      {props.breakpoints && !id.includes(":") && (
        <button
          type="button"
          class="breakpoint"
          aria-label={`Pause before ${id}`}
          title={`Pause before ${id}`}
          aria-pressed={props.breakpoints.nodes.includes(id)}
          onClick={() => props.breakpoints?.toggle(id)}
        />
      )}
    </div>
  );
}

export function GraphView(props: Props) {
  const open = param("open");
  const drawing = useMemo(() => JSON.stringify(props.drawing), [props.drawing]);
  const layout = useMemo(() => layOut(JSON.parse(drawing), open.split("|"), 28), [drawing, open]);
  const taken = layout.lines.filter((line) => timesTaken(line, props.traffic));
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
