import { type Stretch, secondsOf } from "../thread/figures";

const LEAST_CUT_SECONDS = 1;

/**
 * Places times on a track. `busy` are the stretches in which anything ran, in order. A wait between two that would
 * dwarf them, as for an answer, is cut down to `cutWidth` of their total.
 */
export function scaleOf(busy: Stretch[], cutWidth: number) {
  const [first, last, total] = [busy[0]?.start ?? 0, busy.at(-1)?.end ?? 0, secondsOf(busy)];
  const waits = busy.slice(1).map(({ start }, at) => ({ start: busy[at]?.end ?? start, end: start }));
  const cuts = waits.filter(({ start, end }) => end - start > Math.max(total, LEAST_CUT_SECONDS));
  const along = (time: number) =>
    cuts.reduce((at, { start, end }) => (time >= end ? at - (end - start) + total * cutWidth : at), time - first);
  const share = (time: number) => (100 * along(time)) / (along(last) || 1);
  const place = ({ start, end }: Stretch) => ({ left: `${share(start)}%`, width: `${share(end) - share(start)}%` });
  return { first, last, cuts, place };
}

export type Scale = ReturnType<typeof scaleOf>;
