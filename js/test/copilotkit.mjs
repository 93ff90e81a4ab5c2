// A CopilotKit application that asks, reloads, asks again and presses Stop. The agent is either in
// the page or in CopilotKit's runtime. package.test.mjs runs it beside CopilotKit's packages.
import { once } from "node:events";
import http from "node:http";
import { CopilotKitCore, ProxiedCopilotRuntimeAgent } from "@copilotkit/core";
import { ResumableAgent } from "agui-wire";

const [role, url] = process.argv.slice(2);
const headers = { Authorization: "Bearer ada" };
const errors = [];
let newAgent = () => new ResumableAgent({ url, agentId: "default", threadId: "t" });

if (role === "runtime") {
  const { CopilotRuntime } = await import("@copilotkit/runtime/v2");
  const { createCopilotNodeListener } = await import("@copilotkit/runtime/v2/node");
  const runtime = new CopilotRuntime({ agents: { default: new ResumableAgent({ url }) } });
  const server = http.createServer(createCopilotNodeListener({ runtime, basePath: "/" }));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const runtimeUrl = `http://127.0.0.1:${server.address().port}`;
  newAgent = () => new ProxiedCopilotRuntimeAgent({ runtimeUrl, agentId: "default", threadId: "t", headers, transport: "rest" });
}

async function load() {
  const agent = newAgent();
  const core = new CopilotKitCore({ headers, agents__unsafe_dev_only: { default: agent } });
  core.subscribe({ onError: ({ error }) => void errors.push(error.message) });
  await core.connectAgent({ agent });
  const ask = (content) => {
    agent.addMessage({ id: content, role: "user", content });
    return core.runAgent({ agent });
  };
  return { agent, ask, stop: () => core.stopAgent({ agent }) };
}

await (await load()).ask("Hi");
const { agent, ask, stop } = await load();
const restored = agent.messages.map((message) => message.content);
agent.subscribe({ onTextMessageEndEvent: stop });
await ask("Go on for ever");
console.log(JSON.stringify({ restored, errors }));
