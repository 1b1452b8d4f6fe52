import { useEffect, useState } from "preact/hooks";
import { api } from "../api";
import { ServedGraph } from "../graph/ServedGraph";
import { t } from "../language";
import { go, param, path, useTitle } from "../router";
import { useSession } from "../session";
import { type InputForm, isObject } from "../types";
import { GraphChoice } from "../ui/GraphChoice";
import { Empty, Pending } from "../ui/states";
import { Composer } from "./Composer";
import { Sides } from "./Sides";

export const takesMessages = ({ input_schema: { properties } }: InputForm) =>
  isObject(properties) && "messages" in properties;

/** The forms of the graphs that take messages. One that cannot be made does not hide the others. */
function useChats(): InputForm[] | undefined {
  const graphs = JSON.stringify(useSession().runnable);
  const [forms, setForms] = useState<InputForm[]>();
  useEffect(() => {
    const asked = (JSON.parse(graphs) as string[]).map((graph_id) => api<InputForm>(path(["input"], { graph_id })));
    Promise.allSettled(asked).then((all) =>
      setForms(all.flatMap((each) => (each.status === "fulfilled" ? each.value : []))),
    );
  }, [graphs]);
  return forms?.filter(takesMessages);
}

export function NewChat() {
  useTitle(t().newChat);
  const chats = useChats();
  const asked = chats?.find((each) => each.graph_id === param("graph")) ?? chats?.[0];
  if (!chats) return <Pending of={{ error: undefined, reload() {} }} />;
  if (!asked)
    return (
      <Empty icon="inbox" title={t().noChats}>
        <p>{t().noChatsHelp}</p>
      </Empty>
    );
  const graph = asked.graph_id;
  return (
    <div class="thread">
      <div class="heading">
        <h1 class="grow">{t().newChat}</h1>
        <GraphChoice graph={graph} of={chats.map((each) => each.graph_id)} />
      </div>
      <Sides
        graph={
          <section class="pane graph" aria-label={t().graph}>
            <ServedGraph graph={graph} />
          </section>
        }
      >
        <div class="transcript">
          <Empty icon="play" title={t().sayHello(graph)}>
            <p>{t().typingHelp}</p>
          </Empty>
        </div>
        <Composer
          key={graph}
          asked={asked}
          waiting={[]}
          isBusy={false}
          onSent={(id) => go(path(["studio", "chat", id], { open: param("open") }))}
        />
      </Sides>
    </div>
  );
}
