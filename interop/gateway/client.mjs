// Uses an agent behind the gateway with the official client, over protobuf, and prints what each
// call saw as one JSON object.
// Usage: node client.mjs run|recover|approve URL
import { HttpAgent } from "@ag-ui/client";

const [scenario, url] = process.argv.slice(2);
/** @type {{ mediaTypes: unknown[], calls: unknown[][], warnings: string[], messages?: unknown }} */
const seen = { mediaTypes: [], calls: [], warnings: [] };
console.warn = (...words) => seen.warnings.push(words.join(" "));
console.error = console.warn;

/** @param {Partial<import("@ag-ui/client").HttpAgentConfig>} start */
function newAgent(start) {
  return new HttpAgent({
    ...start,
    url,
    // In lower case, it is sent beside the client's own `Accept`.
    headers: { accept: "application/vnd.ag-ui.event+proto", Authorization: "Bearer ada", Prefer: "resumable" },
    fetch: async (target, init) => {
      const response = await fetch(target, init);
      seen.mediaTypes.push(response.headers.get("Content-Type"));
      return response;
    },
  });
}

/**
 * @param {HttpAgent} agent
 * @param {import("@ag-ui/client").RunAgentParameters} parameters
 * @param {string} [leaveAt] The type of the event at which to hang up.
 */
async function call(agent, parameters, leaveAt) {
  /** @type {import("@ag-ui/core").BaseEvent[]} */
  const events = [];
  seen.calls.push(events);
  await agent.runAgent(parameters, {
    onEvent: ({ event }) => {
      events.push(structuredClone(event));
      if (event.type === leaveAt) agent.abortRun();
    },
  });
  seen.messages = agent.messages;
}

/** @type {import("@ag-ui/core").Message[]} */
const initialMessages = [{ id: "question", role: "user", content: "Please see to it." }];

/** @type {Record<string, () => Promise<void>>} */
const scenarios = {
  run: () => call(newAgent({ initialMessages }), {}),

  // A replay gets a run back. Each attempt is a reloaded page, which has only what was saved.
  async recover() {
    const saved = JSON.stringify({
      runId: crypto.randomUUID(),
      start: { threadId: crypto.randomUUID(), initialMessages, initialState: { seats: 1 } },
    });
    for (const leaveAt of ["TOOL_CALL_END", "TEXT_MESSAGE_CONTENT", undefined]) {
      const { runId, start } = JSON.parse(saved);
      await call(newAgent(start), { runId }, leaveAt);
    }
  },

  async approve() {
    const agent = newAgent({ initialMessages });
    await call(agent, {});
    await call(agent, {
      resume: agent.pendingInterrupts.map(({ id }) => ({
        interruptId: id,
        status: "resolved",
        payload: { approved: true },
      })),
    });
  },
};

await scenarios[scenario]();
console.log(JSON.stringify(seen));
