// TanStack AI's chat loop around a scripted model, and its chat client.
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { chat, chatParamsFromRequestBody, toolDefinition, toServerSentEventsResponse } from "@tanstack/ai";
import { ChatClient, fetchServerSentEvents } from "@tanstack/ai-client";
import { pause } from "./script.mjs";

const inputSchema = { type: "object", properties: { city: { type: "string" } } };
const weather = toolDefinition({ name: "weather", description: "The weather", inputSchema }).server(
  () => pause().then(() => ({ celsius: 4 })),
);

/**
 * A model that calls the tool, and then answers. Each of its turns is a run to its adapter.
 * @type {any}
 */
const adapter = {
  kind: "text",
  name: "scripted",
  model: "scripted",
  /** @param {{ messages: { role: string }[], threadId: string, runId: string }} options */
  async *chatStream({ messages, threadId, runId }) {
    const [messageId, toolCallId] = [`answer-${messages.length}`, `call-${messages.length}`];
    const hasResult = messages.at(-1)?.role === "tool";
    yield { type: "RUN_STARTED", threadId, runId };
    if (hasResult) {
      yield { type: "TEXT_MESSAGE_START", messageId, role: "assistant" };
      for (const delta of ["It is ", "4 °C 🌊"]) yield { type: "TEXT_MESSAGE_CONTENT", messageId, delta };
      yield { type: "TEXT_MESSAGE_END", messageId };
    } else {
      yield { type: "TOOL_CALL_START", toolCallId, toolCallName: "weather", parentMessageId: messageId };
      yield { type: "TOOL_CALL_ARGS", toolCallId, delta: '{"city":"Tromsø"}' };
      yield { type: "TOOL_CALL_END", toolCallId };
    }
    yield { type: "RUN_FINISHED", threadId, runId, finishReason: hasResult ? "stop" : "tool_calls" };
  },
};

/** @type {import("node:http").RequestListener} */
export async function serve(request, response) {
  const { messages, threadId, runId } = await chatParamsFromRequestBody(await json(request));
  const answer = toServerSentEventsResponse(chat({ adapter, messages, threadId, runId, tools: [weather] }));
  response.writeHead(answer.status, Object.fromEntries(answer.headers));
  Readable.fromWeb(/** @type {any} */ (answer.body)).pipe(response);
}

/** @param {string} url */
export async function converse(url) {
  const connection = fetchServerSentEvents(url, { headers: { Authorization: "Bearer ada" } });
  const client = new ChatClient({ connection, threadId: crypto.randomUUID() });
  for (const question of ["How cold is it?", "And now?"]) {
    await client.sendMessage(question);
    if (client.getError()) throw client.getError();
  }
  // The ids and times of its messages are new each time.
  /** @type {(key: string, value: unknown) => unknown} */
  const stable = (key, value) => (key === "createdAt" ? undefined : value);
  const messages = client.getMessages().map(({ role, parts }) => ({ role, parts }));
  return JSON.parse(JSON.stringify({ messages }, stable));
}
