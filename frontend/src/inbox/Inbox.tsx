import { classes } from "../format";
import { useApi } from "../hooks";
import { t } from "../language";
import { Link, param, path, segments, setQuery, useTitle } from "../router";
import type { Approval } from "../types";
import { Icon } from "../ui/Icon";
import { Pager } from "../ui/Pager";
import { Empty, Pending } from "../ui/states";
import { headline, Summary } from "./Question";
import { inboxPath, Request, Times } from "./Request";

const PAGE = 50;

export function Inbox() {
  const [, threadId, id] = segments();
  const order = param("order") === "deadline" ? "deadline" : "oldest";
  const list = useApi<Approval[]>(path(["approvals"], { order, limit: PAGE + 1, offset: param("offset") }), {
    every: 4000,
  });
  const waiting = list.data ?? [];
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
            {!list.data && <Pending of={list} />}
            {list.data?.length === 0 && (
              <Empty icon="check" tone="added" title={t().allClear}>
                <p>{t().allClearHelp}</p>
              </Empty>
            )}
            {waiting.slice(0, PAGE).map((approval) => (
              <Link
                key={approval.thread_id + approval.id}
                class="item"
                to={inboxPath(approval)}
                current={approval.id === id}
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
          <div class="card detail">
            <Request key={threadId + id} threadId={threadId} id={id} others={waiting} onAnswer={list.reload} />
          </div>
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
