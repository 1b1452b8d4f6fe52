import { onChoice } from "../forms/unsent";
import { t } from "../language";
import { setQuery } from "../router";

/** Chooses the address's `graph`. A thread that was named with the one before goes. */
export function GraphChoice({ graph, of }: { graph: string; of: string[] }) {
  return (
    <select
      aria-label={t().graph}
      value={graph}
      onChange={onChoice(graph, (name) => setQuery({ graph: name, thread: null }))}
    >
      {of.map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}
