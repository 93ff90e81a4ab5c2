// Calls an agent with the official client, and prints what it saw as one JSON object.
// Usage: node client.mjs URL sse|protobuf
import { agentFor } from "./agent.mjs";

const [url, binding] = process.argv.slice(2);
/** @type {{ headers: object, events: unknown[], times: number[], warnings: string[], error?: string }} */
const seen = { headers: {}, events: [], times: [], warnings: [] };
console.warn = (...words) => seen.warnings.push(words.join(" "));
console.error = console.warn;

const agent = new (agentFor(binding))({
  url,
  initialMessages: [{ id: "question", role: "user", content: "Hello" }],
  fetch: async (target, init) => {
    const response = await fetch(target, init);
    seen.headers = Object.fromEntries(response.headers);
    return response;
  },
});

try {
  await agent.runAgent(
    {},
    {
      onEvent: ({ event }) => {
        seen.events.push(structuredClone(event));
        seen.times.push(performance.now());
      },
    },
  );
} catch (error) {
  seen.error = String(error);
}
console.log(JSON.stringify(seen));
