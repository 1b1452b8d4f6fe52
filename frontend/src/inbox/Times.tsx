import { moment, relative } from "../format";
import { t } from "../language";
import { param, path } from "../router";
import type { Approval } from "../types";

const SOON_MS = 24 * 3600e3;

export const inboxPath = (approval?: Approval) =>
  path(["inbox", ...(approval ? [approval.thread_id, approval.id] : [])], {
    order: param("order"),
    offset: param("offset"),
    lang: param("lang"),
  });

export function Times({ approval, isFull }: { approval: Approval; isFull?: boolean }) {
  const { thread_id, waiting_since, deadline } = approval;
  return (
    <span class="times">
      <span class="clip">{thread_id}</span>
      <span>
        {t().asked(relative(waiting_since))}
        {isFull && ` (${moment(waiting_since, "short")})`}
      </span>
      {deadline && (
        <span class="due">
          <span class={Date.parse(deadline) - Date.now() < SOON_MS ? "badge paused" : "badge"}>
            {t().due(relative(deadline))}
          </span>{" "}
          <time dateTime={deadline}>{moment(deadline, "short")}</time>
        </span>
      )}
    </span>
  );
}
