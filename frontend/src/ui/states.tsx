/** What stands in for content that is missing, on its way, or out of reach. */
import type { ComponentChildren } from "preact";
import type { Resource } from "../hooks";
import { t } from "../language";
import type { Status } from "../types";
import { Icon, type IconName } from "./Icon";

export function Empty(props: { icon: IconName; title: string; tone?: string; children?: ComponentChildren }) {
  return (
    <div class={`empty ${props.tone ?? ""}`} role="status">
      <span class="emblem">
        <Icon name={props.icon} />
      </span>
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

export function Pending({ of }: { of: Pick<Resource<unknown>, "error" | "reload"> }) {
  if (!of.error) {
    return (
      <div class="skeleton" role="status" aria-label={t().loading}>
        <i />
        <i />
        <i />
      </div>
    );
  }
  return (
    <Empty icon="warning" tone="failed" title={t().failed}>
      <p>{of.error.message}</p>
      <button type="button" onClick={of.reload}>
        {t().tryAgain}
      </button>
    </Empty>
  );
}

export function Problem({ error }: { error: Error | undefined }) {
  return error ? (
    <p class="note failed" role="alert">
      {error.message}
    </p>
  ) : null;
}

const TONES: Record<Status, string> = { busy: "running", interrupted: "paused", error: "failed", idle: "done" };

export const statuses = () =>
  (Object.keys(TONES) as Status[]).map((status) => ({ status, name: t().statuses[status], tone: TONES[status] }));

export function StatusBadge({ status }: { status: Status }) {
  return <span class={`badge dotted ${TONES[status]}`}>{t().statuses[status]}</span>;
}
