import { Client } from "@langchain/langgraph-sdk";

const client = new Client({ apiUrl: process.argv[2], apiKey: null });
const { thread_id } = await client.threads.create();

async function lastValues(payload) {
  let values;
  for await (const part of client.runs.stream(thread_id, "expense", { streamMode: ["values"], ...payload })) {
    if (part.event === "values") values = part.data;
  }
  return values;
}

const paused = await lastValues({ input: { amount: 9 } });
const done = await lastValues({ command: { resume: "approve" } });
console.log(JSON.stringify({ asked: paused.__interrupt__[0].value, log: done.log }));
