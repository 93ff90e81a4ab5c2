// Runs an agent several times in one thread with the official client, over protobuf, and prints
// what it saw as one JSON object. The first interrupts are approved in every later run.
// Usage: node client.mjs URL RUNS
import { HttpAgent } from "@ag-ui/client";

const PROTOBUF = "application/vnd.ag-ui.event+proto";

const [url, runs] = process.argv.slice(2);
/** @type {{ types: unknown[], events: unknown[], warnings: string[] }} */
const seen = { types: [], events: [], warnings: [] };
console.warn = (...words) => seen.warnings.push(words.join(" "));
console.error = console.warn;

const agent = new HttpAgent({
  url,
  initialMessages: [{ id: "question", role: "user", content: "Go ahead." }],
  fetch: async (target, init) => {
    const headers = new Headers(init?.headers);
    headers.set("Accept", `${PROTOBUF}, text/event-stream`);
    const response = await fetch(target, { ...init, headers });
    seen.types.push(response.headers.get("content-type"));
    return response;
  },
});

/** @type {string[]} */
let asked = [];
for (let run = 0; run < Number(runs); run++) {
  /** @type {import("@ag-ui/core").ResumeEntry[]} */
  const resume = asked.map((interruptId) => ({
    interruptId,
    status: "resolved",
    payload: { approved: true },
    metadata: { "agui-wire.decision": { decisionId: "decision", operationId: `operation-${run}` } },
  }));
  await agent.runAgent(resume.length > 0 ? { resume } : {}, {
    onEvent: ({ event }) => void seen.events.push(structuredClone(event)),
  });
  if (run === 0) asked = agent.pendingInterrupts.map(({ id }) => id);
}
console.log(JSON.stringify({ ...seen, messages: agent.messages }));
