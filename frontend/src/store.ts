import { useEffect, useState } from "preact/hooks";

/** A value that components share. */
export class Store<T> {
  readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T) {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, render] = useState(store.value);
  useEffect(() => {
    store.listeners.add(render);
    render(store.value);
    return () => void store.listeners.delete(render);
  }, [store]);
  return store.value;
}
