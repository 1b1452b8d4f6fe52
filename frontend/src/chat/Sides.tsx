import type { ComponentChildren } from "preact";
import { t } from "../language";
import { param, setQuery } from "../router";

/** A conversation beside its graph or, on a phone, one of the two. */
export function Sides({ graph, children }: { graph: ComponentChildren; children: ComponentChildren }) {
  const pane = param("pane") === "graph" ? "graph" : "talk";
  return (
    <>
      <div class="segments narrow">
        {Object.entries({ talk: t().conversation, graph: t().graph }).map(([id, name]) => (
          <button key={id} type="button" aria-pressed={pane === id} onClick={() => setQuery({ pane: id })}>
            {name}
          </button>
        ))}
      </div>
      <div class="panes chat" data-pane={pane}>
        <section class="pane talk" aria-label={t().conversation}>
          {children}
        </section>
        {graph}
      </div>
    </>
  );
}
