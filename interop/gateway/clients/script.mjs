// What the agents say: a tool call, a change of state and some text.
import { setTimeout } from "node:timers/promises";

/** A silence that is long enough for the gateway to send keep-alives. */
export const pause = () => setTimeout(60);

/**
 * @param {{ threadId: string, runId: string, messages: unknown[] }} input
 * @param {object[]} [opening] The events that follow RUN_STARTED.
 * @returns {AsyncGenerator<any>}
 */
export async function* script({ threadId, runId, messages }, opening = []) {
  const turn = messages.length;
  const [messageId, toolCallId] = [`answer-${turn}`, `call-${turn}`];
  yield { type: "RUN_STARTED", threadId, runId };
  yield* opening;
  yield { type: "STATE_SNAPSHOT", snapshot: { turn, cities: [] } };
  yield { type: "TOOL_CALL_START", toolCallId, toolCallName: "weather" };
  yield { type: "TOOL_CALL_ARGS", toolCallId, delta: '{"city":"Tromsø"}' };
  yield { type: "TOOL_CALL_END", toolCallId };
  await pause();
  yield { type: "TOOL_CALL_RESULT", messageId: `result-${turn}`, toolCallId, content: "4 °C" };
  yield { type: "STATE_DELTA", delta: [{ op: "add", path: "/cities/-", value: "Tromsø" }] };
  yield { type: "TEXT_MESSAGE_START", messageId, role: "assistant" };
  for (const delta of ["It is ", "4 °C 🌊"]) yield { type: "TEXT_MESSAGE_CONTENT", messageId, delta };
  yield { type: "TEXT_MESSAGE_END", messageId };
  yield { type: "RUN_FINISHED", threadId, runId };
}

/**
 * Asks two questions, so that the second request carries what the first run gave.
 * @param {{ addMessage(message: any): void, runAgent(parameters: {}): Promise<unknown>, messages: unknown, state: unknown }} agent
 */
export async function askTwice(agent) {
  for (const id of ["first", "second"]) {
    agent.addMessage({ id, role: "user", content: "How cold is it?" });
    await agent.runAgent({});
  }
  return { messages: agent.messages, state: agent.state };
}
