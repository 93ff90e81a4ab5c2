// Times the official client on one run, after a warm-up, and prints the seconds and the text.
// Usage: node client.mjs URL sse|protobuf
import { agentFor } from "../http/agent.mjs";

const RUNS = 3;
const [url, binding] = process.argv.slice(2);
const report = { seconds: Infinity, text: "" };

for (let run = 0; run < RUNS; run++) {
  const agent = new (agentFor(binding))({ url });
  const start = performance.now();
  await agent.runAgent();
  report.seconds = Math.min(report.seconds, (performance.now() - start) / 1e3);
  report.text = agent.messages.map((message) => message.content).join("");
}
console.log(JSON.stringify(report));
