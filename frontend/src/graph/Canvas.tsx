import type { ComponentChildren } from "preact";
import { useCallback, useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { t } from "../language";
import { IconButton } from "../ui/Icon";
import type { Point } from "./layout";

const LEGIBLE = 0.75;
const MARGIN = 50;
const between = (low: number, value: number, high: number) => Math.min(Math.max(value, low), high);

interface Props {
  width: number;
  height: number;
  /** A point to keep in sight. */
  focus: Point | undefined;
  children: ComponentChildren;
}

/** A surface that pans and zooms, by mouse, touch or keyboard. */
export function Canvas({ width, height, focus, children }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const pointers = useRef(new Map<number, Point>()).current;
  const [view, setView] = useState({ x: 0, y: 0, scale: 1 });
  const [size, setSize] = useState({ x: 0, y: 0 });

  const fit = useCallback(
    (least: number) => {
      const scale = between(least, Math.min(size.x / width, size.y / height), 1.1);
      setView({ scale, x: (size.x - width * scale) / 2, y: Math.max((size.y - height * scale) / 2, 0) });
    },
    [size, width, height],
  );
  const reveal = useCallback(
    (x: number, y: number) =>
      setView((old) => {
        const shift = (offset: number, at: number, room: number, whole: number) => {
          const shown = offset + at * old.scale;
          const isInSight = (shown > MARGIN && shown < room - MARGIN) || (offset >= 0 && offset + whole <= room + 1);
          return isInSight
            ? offset
            : between(Math.min(room - whole, 0), room / 2 - at * old.scale, Math.max(room - whole, 0));
        };
        return {
          ...old,
          x: shift(old.x, x, size.x, width * old.scale),
          y: shift(old.y, y, size.y, height * old.scale),
        };
      }),
    [size, width, height],
  );
  const pan = (x: number, y: number) => setView((old) => ({ ...old, x: old.x + x, y: old.y + y }));
  const zoom = (by: number, at: Point = { x: size.x / 2, y: size.y / 2 }) =>
    setView((old) => {
      const ratio = between(0.1, old.scale * by, 2.5) / old.scale;
      return { scale: old.scale * ratio, x: at.x - (at.x - old.x) * ratio, y: at.y - (at.y - old.y) * ratio };
    });
  const placeOf = (event: MouseEvent) => {
    const corner = frame.current?.getBoundingClientRect();
    return { x: event.clientX - (corner?.x ?? 0), y: event.clientY - (corner?.y ?? 0) };
  };

  useLayoutEffect(() => {
    const measure = () => setSize({ x: frame.current?.clientWidth ?? 0, y: frame.current?.clientHeight ?? 0 });
    const observer = new ResizeObserver(measure);
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => fit(LEGIBLE), [fit]);
  const { x: focusX, y: focusY } = focus ?? {};
  useEffect(() => {
    if (focusX !== undefined && focusY !== undefined) reveal(focusX, focusY);
  }, [focusX, focusY, reveal]);

  const drag = (event: PointerEvent) => {
    const [from, to] = [pointers.get(event.pointerId), placeOf(event)];
    if (!from) return;
    pointers.set(event.pointerId, to);
    const other = [...pointers.values()].find((point) => point !== to);
    if (!other) return pan(to.x - from.x, to.y - from.y);
    zoom(Math.hypot(to.x - other.x, to.y - other.y) / (Math.hypot(from.x - other.x, from.y - other.y) || 1), other);
  };

  return (
    <div
      class="canvas"
      ref={frame}
      onPointerDown={(event) => {
        if ((event.target as Element).closest("button")) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        pointers.set(event.pointerId, placeOf(event));
      }}
      onPointerMove={drag}
      onLostPointerCapture={(event) => pointers.delete(event.pointerId)}
      onWheel={(event) => {
        event.preventDefault();
        if (event.ctrlKey || event.metaKey) zoom(Math.exp(-between(-30, event.deltaY, 30) / 120), placeOf(event));
        else pan(-event.deltaX, -event.deltaY);
      }}
    >
      <div
        class="surface"
        style={{ transform: `translate(${view.x}px, ${view.y}px) scale(${view.scale})` }}
        onFocusIn={(event) => {
          const box = (event.target as Element).closest<HTMLElement>(".box:has(:focus-visible)");
          if (box) reveal(box.offsetLeft + box.offsetWidth / 2, box.offsetTop);
        }}
      >
        {children}
      </div>
      <div class="zoom card">
        <IconButton name="plus" label={t().zoomIn} onClick={() => zoom(1.25)} />
        <IconButton name="minus" label={t().zoomOut} onClick={() => zoom(0.8)} />
        <IconButton name="fit" label={t().wholeGraph} onClick={() => fit(0.05)} />
      </div>
    </div>
  );
}
