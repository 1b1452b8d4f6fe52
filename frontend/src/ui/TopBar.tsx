import { storedKey, storeKey } from "../api";
import { classes } from "../format";
import { LANGUAGE_KEY, language, t } from "../language";
import { path, segments, setQuery } from "../router";
import type { Info } from "../types";
import { IconButton } from "./Icon";
import { Link } from "./Link";

const THEME_KEY = "rotonda.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? systemTheme();
}
systemIsDark.addEventListener("change", applyTheme);
applyTheme();

function switchTheme() {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  if (other === systemTheme()) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, other);
  applyTheme();
}

function LanguageSwitch() {
  const [other, name] = language() === "en" ? ["es", "Español"] : ["en", "English"];
  const choose = () => {
    localStorage.setItem(LANGUAGE_KEY, other);
    setQuery({ lang: other });
  };
  return (
    <button type="button" class="quiet" lang={other} onClick={choose}>
      {name}
    </button>
  );
}

export function TopBar({ info }: { info: Info | undefined }) {
  const [area, view = "threads"] = segments();
  const inInbox = area === "inbox";
  const hasGraphs = Boolean(info?.graphs.length && !info.read_only);
  const role = info?.caller.role;
  const views = [
    ["threads", t().threads],
    ...(hasGraphs && role !== "viewer" ? [["chat", t().chat]] : []),
    ["overview", t().overview],
    ...(hasGraphs && role === "admin" ? [["replay", t().replay]] : []),
  ];
  return (
    <header class={classes("top", info && !inInbox && role !== "approver" && "tall")}>
      <span class="brand">
        <img src={path(["studio", "static", "icon.svg"])} alt="" width="22" height="22" />
        <span class={info ? "wide" : undefined}>Rotonda</span>
      </span>
      {info && (
        <nav>
          {role !== "approver" && (
            <span class={inInbox ? "wide" : ""}>
              {views.map(([id = "", name]) => (
                <Link
                  key={id}
                  to={path(id === "threads" ? ["studio"] : ["studio", id])}
                  current={!inInbox && view === id}
                >
                  {name}
                </Link>
              ))}
            </span>
          )}
          <Link to={path(["inbox"])} current={inInbox}>
            {t().inbox}
          </Link>
        </nav>
      )}
      <span class="grow" />
      {info?.read_only && <span class="badge wide">{t().readOnly}</span>}
      <LanguageSwitch />
      {info && storedKey() && (
        <button type="button" class="quiet" onClick={() => storeKey(null)}>
          <span class="wide muted">{info.caller.identity} ·</span> {t().signOut}
        </button>
      )}
      <IconButton name="theme" label={t().theme} onClick={switchTheme} />
    </header>
  );
}
