import { t } from "../language";
import { go, param, withQuery } from "../router";

/** For a list that asks for one item more than it shows. */
export function Pager({ size, found }: { size: number; found: number }) {
  const offset = Number(param("offset"));
  if (!offset && found <= size) return null;
  const turn = (by: number) => () => go(withQuery({ offset: Math.max(offset + by, 0) }));
  return (
    <div class="buttons pager">
      <button type="button" disabled={!offset} onClick={turn(-size)}>
        {t().previousPage}
      </button>
      <button type="button" disabled={found <= size} onClick={turn(size)}>
        {t().nextPage}
      </button>
    </div>
  );
}
