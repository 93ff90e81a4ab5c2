// Runs an agent with the official client and with our package, each over SSE and over protobuf, and
// prints what each ends with.
// Usage: node clients.mjs PACKAGE URL, where PACKAGE is the folder of our package, built.
import { createRequire } from "node:module";

const [folder, url] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { HttpAgent } = require("@ag-ui/client");
const { ResumableAgent } = require("agui-wire");

const SSE = "text/event-stream";
const runs = [];
for (const [Agent, accept] of [
  [HttpAgent, undefined],
  [HttpAgent, `application/vnd.ag-ui.event+proto, ${SSE}`],
  [ResumableAgent, SSE],
  [ResumableAgent, undefined],
]) {
  let mediaType;
  const agent = new Agent({
    url,
    initialMessages: [{ id: "question", role: "user", content: "Please see to it." }],
    initialState: { seats: 1 },
    fetch: async (target, init) => {
      const headers = new Headers(init.headers);
      if (accept) headers.set("Accept", accept);
      const response = await fetch(target, { ...init, headers });
      [mediaType] = response.headers.get("Content-Type").split(";");
      return response;
    },
  });
  await agent.runAgent();
  runs.push({ mediaType, messages: agent.messages, state: agent.state });
}
console.log(JSON.stringify(runs));
