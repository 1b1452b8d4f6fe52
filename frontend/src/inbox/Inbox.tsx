import { useLayoutEffect } from "preact/hooks";
import { classes } from "../format";
import { useApi } from "../hooks";
import { t } from "../language";
import { param, path, segments, setQuery, useTitle } from "../router";
import type { Approval } from "../types";
import { Icon } from "../ui/Icon";
import { Link } from "../ui/Link";
import { Pager } from "../ui/Pager";
import { Empty, Pending } from "../ui/states";
import { headline, Summary } from "./Question";
import { Request } from "./Request";
import { inboxPath, Times } from "./Times";

const PAGE = 50;

export function Inbox() {
  const [, threadId, id] = segments();
  const order = param("order") === "deadline" ? "deadline" : "oldest";
  const list = useApi<Approval[]>(path(["approvals"], { order, limit: PAGE + 1, offset: param("offset") }), {
    every: 4000,
  });
  const waiting = list.data ?? [];
  // Answers shorten the list, and can leave a later page empty.
  const isPastTheEnd = list.data?.length === 0 && Number(param("offset")) > 0;
  useLayoutEffect(() => {
    if (isPastTheEnd && !list.stale) setQuery({ offset: Math.max(Number(param("offset")) - PAGE, 0) });
  });
  const isEmpty = list.data?.length === 0 && !isPastTheEnd && !list.stale;
  const total = param("offset") ? "" : waiting.length > PAGE ? `${PAGE}+` : waiting.length;
  useTitle(total ? `${t().inbox} (${total})` : t().inbox);
  return (
    <div class={classes("page inbox stack", id && "reading")}>
      <div class="heading">
        <h1>{t().inbox}</h1>
        {Boolean(total) && <span class="badge">{total}</span>}
        <span class="grow" />
        <select
          aria-label={t().order}
          value={order}
          onChange={(event) => setQuery({ order: event.currentTarget.value, offset: null })}
        >
          <option value="oldest">{t().oldest}</option>
          <option value="deadline">{t().urgent}</option>
        </select>
      </div>
      {id && (
        <Link class="back narrow" to={inboxPath()}>
          <Icon name="left" /> {t().back}
        </Link>
      )}
      <div class="columns">
        <div class="list stack">
          <div class="card">
            {!waiting.length && !isEmpty && <Pending of={list} />}
            {isEmpty && (
              <Empty icon="check" tone="added" title={t().allClear}>
                <p>{t().allClearHelp}</p>
              </Empty>
            )}
            {waiting.slice(0, PAGE).map((approval) => (
              <Link
                key={approval.thread_id + approval.id}
                class="item"
                to={inboxPath(approval)}
                current={approval.id === id && approval.thread_id === threadId}
              >
                <b class="clip">{headline(approval.value)[0]}</b>
                <Summary approval={approval} />
                <Times approval={approval} />
              </Link>
            ))}
          </div>
          <Pager size={PAGE} found={waiting.length} />
        </div>
        {threadId && id ? (
          <Request key={threadId + id} threadId={threadId} id={id} others={waiting} onAnswer={list.reload} />
        ) : (
          waiting.length > 0 && (
            <div class="detail wide">
              <Empty icon="inbox" title={t().choose}>
                <p>{t().chooseHelp}</p>
              </Empty>
            </div>
          )
        )}
      </div>
    </div>
  );
}
