import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, api } from "./api";

export interface Resource<T> {
  data: T | undefined;
  error: Error | undefined;
  /** `data` is still that of the address before. */
  stale: boolean;
  reload: () => void;
}

interface Options {
  body?: unknown;
  /** Milliseconds between reads. */
  every?: number;
  /** Read again when this changes. */
  version?: unknown;
}

const RETRY_MS = 1000;

/** Reads from the API, one request at a time, and keeps trying while the server is away. */
export function useApi<T>(url: string | null, { body, every, version }: Options = {}): Resource<T> {
  const request = JSON.stringify([url, body]);
  const [state, setState] = useState<{ request?: string; data?: T; error?: Error }>({});
  const again = useRef(() => {});
  const seen = useRef<{ version: unknown } | undefined>(undefined);
  const interval = useRef(every);
  interval.current = every;

  // Before the paint, since each frame that a read waits for is added to those that depend on it.
  useLayoutEffect(() => {
    seen.current = undefined;
    const [url, body] = JSON.parse(request);
    if (!url) return setState({ request });
    const abort = new AbortController();
    let timer: number | undefined;
    let reading = false;
    let wanted = false;
    const poll = () => (document.hidden ? wait(RETRY_MS) : read());
    const wait = (delay: number | undefined) => {
      if (delay !== undefined && !abort.signal.aborted) timer = setTimeout(poll, delay);
    };
    const read = async () => {
      wanted = reading;
      if (reading) return;
      reading = true;
      clearTimeout(timer);
      let delay: number | undefined;
      try {
        setState({ request, data: await api<T>(url, body ?? undefined, abort.signal) });
      } catch (error) {
        if (abort.signal.aborted) return;
        const passing = error instanceof ApiError && error.isPassing;
        setState((old) => (passing && old.request === request && old.data ? old : { request, error: error as Error }));
        if (passing) delay = RETRY_MS;
      }
      reading = false;
      wait(wanted ? 100 : (delay ?? interval.current));
    };
    again.current = read;
    read();
    return () => {
      abort.abort();
      clearTimeout(timer);
      again.current = () => {};
    };
  }, [request]);

  useLayoutEffect(() => {
    if (seen.current && seen.current.version !== version) again.current();
    seen.current = { version };
  }, [version, request]);

  const stale = state.request !== request;
  const reload = useCallback(() => again.current(), []);
  return { data: state.data, error: stale ? undefined : state.error, stale, reload };
}

/** Something that a person sets off: whether it is under way, and why it failed. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  const run = async (work: () => Promise<unknown>) => {
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error: error as Error });
    }
  };
  return { ...state, run };
}
