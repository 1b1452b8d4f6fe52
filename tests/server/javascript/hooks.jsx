// A page that shows the documented chat, or leaves one of the two hooks at `window.chat` for a test to drive.
import { useStream as useOlderStream } from "@langchain/langgraph-sdk/react";
import { useMessages, useStream } from "@langchain/react";
import Chat from "documented-chat";
import { createRoot } from "react-dom/client";

const { hook, ...options } = Object.fromEntries(new URLSearchParams(location.search));
const use = { current: useStream, older: useOlderStream }[hook];
const text = ({ content }) => (typeof content === "string" ? content : content.map((block) => block.text ?? "").join(""));

function Subagent({ chat, subagent }) {
  return <aside>{useMessages(chat, subagent).map(text).join("|")}</aside>;
}

function Driven() {
  const chat = (window.chat = use({ apiUrl: location.origin, onThreadId: (id) => (window.threadId = id), ...options }));
  const subagents = hook === "current" ? [...chat.subagents.values()] : [];
  return (
    <>
      <main data-loading={chat.isLoading}>{chat.messages.map(text).join("|")}</main>
      {subagents.map((subagent) => <Subagent key={subagent.id} chat={chat} subagent={subagent} />)}
    </>
  );
}

createRoot(document.getElementById("root")).render(use ? <Driven /> : <Chat />);
