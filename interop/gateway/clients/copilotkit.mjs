// CopilotKit's runtime, and the agent through which its front ends call it.
import { ProxiedCopilotRuntimeAgent } from "@copilotkit/core";
import { CopilotRuntime } from "@copilotkit/runtime/v2";
import { createCopilotNodeListener } from "@copilotkit/runtime/v2/node";
import { AbstractAgent } from "@ag-ui/client";
import { from } from "rxjs";
import { askTwice, script } from "./script.mjs";

class Scripted extends AbstractAgent {
  /** @param {import("@ag-ui/client").RunAgentInput} input */
  run(input) {
    return from(script(input));
  }
}

const runtime = new CopilotRuntime({ agents: { default: new Scripted() } });
export const serve = createCopilotNodeListener({ runtime, basePath: "/" });

/**
 * A new chat connects first, and gets an empty stream. After two runs, a reloaded page connects
 * again, and gets both replayed.
 * @param {string} runtimeUrl
 */
export async function converse(runtimeUrl) {
  const threadId = crypto.randomUUID();
  const headers = { Authorization: "Bearer ada" };
  const page = () =>
    new ProxiedCopilotRuntimeAgent({ runtimeUrl, agentId: "default", threadId, headers, transport: "rest" });
  const [first, reloaded] = [page(), page()];
  await first.connectAgent();
  const conversation = await askTwice(first);
  await reloaded.connectAgent();
  return { ...conversation, reloaded: { messages: reloaded.messages, state: reloaded.state } };
}
