import { render } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { needsKey, offline } from "./api";
import { Chat } from "./chat/Chat";
import { NewChat } from "./chat/NewChat";
import { useApi } from "./hooks";
import { Inbox } from "./inbox/Inbox";
import { language, t } from "./language";
import { Overview } from "./pages/Overview";
import { SignIn } from "./pages/SignIn";
import { Start } from "./pages/Start";
import { Threads } from "./pages/Threads";
import { ReplayPage } from "./replay/ReplayPage";
import { address, param, path, segments } from "./router";
import { Session } from "./session";
import { useStore } from "./store";
import { ThreadPage } from "./thread/ThreadPage";
import type { Info } from "./types";
import { Link } from "./ui/Link";
import { Empty, Pending } from "./ui/states";
import { TopBar } from "./ui/TopBar";

function View() {
  const [error, reload] = useErrorBoundary();
  const [area, view = "threads", id] = segments();
  if (error) return <Pending of={{ error, reload }} />;
  if (area === "inbox") return <Inbox />;
  if (view === "threads") return id ? <ThreadPage key={id} id={id} /> : <Threads />;
  if (view === "chat") return id ? <Chat id={id} /> : <NewChat />;
  if (view === "replay") return <ReplayPage />;
  if (view === "overview") return <Overview />;
  if (view === "start") return <Start key={param("graph")} />;
  return (
    <Empty icon="search" title={t().noSuchPage}>
      <Link to={path(["studio"])}>{t().seeThreads}</Link>
    </Empty>
  );
}

function App() {
  useStore(address);
  const isOffline = useStore(offline);
  const isLocked = useStore(needsKey);
  const info = useApi<Info>(path(["info"]), { version: isOffline });
  const lang = language();
  useEffect(() => {
    document.documentElement.lang = lang;
  }, [lang]);
  return (
    <>
      <TopBar info={isLocked ? undefined : info.data} />
      <main>
        {isOffline && (
          <p class="toast" role="alert">
            {t().reconnecting}
          </p>
        )}
        {isLocked ? (
          <SignIn />
        ) : info.data ? (
          <Session.Provider value={info.data}>
            <View key={segments()[0] === "inbox" || address.value.pathname} />
          </Session.Provider>
        ) : (
          <Pending of={info} />
        )}
      </main>
    </>
  );
}

document.body.replaceChildren();
render(<App />, document.body);
