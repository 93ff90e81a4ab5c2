// Against a server that knows nothing of the gateway, the official HttpAgent is the oracle.
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { ResumableAgent } from "agui-wire";
import { EXACT_PROTOBUF, PROTOBUF, SSE, finished, frames, record, serve, sse, started, text, until, wrapper } from "./support.mjs";

const ids = { threadId: "t", runId: "r" };
const whole = [started(ids), ...text("m", "God ", "tur 🚆"), finished(ids, { result: 7 })];
const half = whole.slice(0, 3);

beforeEach((t) => ["error", "warn"].forEach((level) => t.mock.method(console, level, () => {})));

const reply =
  (body, type = SSE, status = 200) =>
  ({ response }) =>
    response.writeHead(status, { "Content-Type": type }).end(body);

/** All that an application or the server can tell of one run. */
async function observe(t, Agent, handle, meanwhile) {
  const server = await serve(t, handle);
  const agent = new Agent({ url: `${server.url}/agent?key=1`, threadId: "t", headers: { "X-Key": "k" } });
  const events = record(agent);
  const calls = [];
  agent.subscribe({ onRunFailed: () => void calls.push("failed"), onRunFinalized: () => void calls.push("final") });
  const run = agent.runAgent({ runId: "r" }).catch((error) => [error.name, error.message, error.status, error.payload]);
  await meanwhile?.({ agent, events, ...server });
  const outcome = await run;
  await until(() => calls.includes("final"));
  const requests = server.requests.map(({ method, url, input, headers }) => [method, url, input, headers["x-key"]]);
  const { messages, state, pendingInterrupts, isRunning } = agent;
  return { outcome, events: JSON.stringify(events), calls, messages, state, pendingInterrupts, isRunning, requests };
}

const abortInside = (abort) => async ({ agent, events, requests }) => {
  await until(() => events.length === half.length);
  abort(agent);
  await until(() => requests[0].isClosed);
};

const interrupt = { outcome: { type: "interrupt", interrupts: [{ id: "i", reason: "confirmation" }] } };
const negotiating = (answer) => (call) => (call.headers.accept.includes(PROTOBUF) ? answer : reply(sse(whole)))(call);
const negotiatingExact = (texts) => (call) =>
  (call.headers.accept.includes(EXACT_PROTOBUF) ? reply(frames(texts.map(wrapper)), EXACT_PROTOBUF) : reply(texts.map((it) => `data: ${it}\n\n`).join("")))(call);
const untidy = [{ ...whole[0], more: 1 }, { type: "NEW" }, wrapper("{}"), ...whole.slice(1, -1), finished(ids, { outcome: null })];

const cases = {
  "a whole run": [reply(sse(whole))],
  "a run as protobuf": [negotiating(reply(frames(whole), PROTOBUF))],
  "protobuf whose type has a parameter": [negotiating(reply(frames(whole), `${PROTOBUF}; charset=utf-8`))],
  "SSE that is labelled as protobuf": [negotiating(reply(sse(whole), PROTOBUF))],
  "a last event with no blank line": [reply(sse(whole).subarray(0, -2))],
  "an interrupt": [reply(sse([started(ids), finished(ids, interrupt)]))],
  "an earlier run replayed first": [reply(sse([started({ ...ids, runId: "q" }), finished({ ...ids, runId: "q" }), ...whole]))],
  "RUN_ERROR alone": [reply(sse([{ type: "RUN_ERROR", message: "No." }]))],
  "the agent's own RAW and an unknown event": [reply(sse([whole[0], { type: "RAW", event: 1, source: "x" }, { type: "NEW" }, ...whole.slice(1)]))],
  "events out of order": [reply(sse([whole[0], whole[2]]))],
  "an event after the end": [reply(sse([...whole, whole[1]]))],
  "malformed JSON": [reply(`${sse(half)}data: {]\n\n`)],
  "an end inside an event": [reply(sse(whole).subarray(0, -9))],
  "wrappers, as the SSE that they stand for": [negotiatingExact(untidy.map((event) => JSON.stringify(event)))],
  "[DONE] in a wrapper": [negotiatingExact([...whole.map((event) => JSON.stringify(event)), "[DONE]"])],
  "[DONE]": [reply(`${sse(whole)}data: [DONE]\n\n`)],
  "status 204": [reply("", SSE, 204)],
  "status 401": [reply('{"detail":"Who?"}', "application/json", 401)],
  "status 409": [reply('{"runId":"q"}', "application/problem+json", 409)],
  "status 503": [reply("Later.", "text/plain", 503)],
  "a cut before the headers": [({ response }) => response.destroy()],
  "a cut inside the run": [
    (call) => call.send(...half),
    async ({ events, requests }) => {
      await until(() => events.length === half.length);
      requests[0].response.destroy();
    },
  ],
  "abortRun() inside the run": [(call) => call.send(...half), abortInside((agent) => agent.abortRun())],
  "an abort with a reason": [(call) => call.send(...half), abortInside((agent) => agent.abortController.abort(new Error("Why.")))],
  "abortRun() before the request": [reply(sse(whole)), ({ agent }) => agent.abortRun()],
  "detachActiveRun(), which leaves the connection open": [
    (call) => call.send(...half),
    async ({ agent, events, requests, url }) => {
      await until(() => events.length === half.length);
      await agent.detachActiveRun();
      await fetch(url);
      assert(!requests[0].isClosed);
    },
  ],
};

for (const [name, [handle, meanwhile]] of Object.entries(cases)) {
  test(`as HttpAgent: ${name}`, async (t) => {
    const [ours, official] = [ResumableAgent, HttpAgent].map((Agent) => () => observe(t, Agent, handle, meanwhile));
    assert.deepEqual(await ours(), await official());
  });
}

for (const [name, bytes, kind] of [
  ["a malformed frame", [0, 0, 0, 1, 255], "malformed"],
  ["an empty frame", [0, 0, 0, 0], "malformed"],
  ["a frame that is too long", [2, 0, 0, 1, 1], "limit"],
]) {
  test(`as HttpAgent, but for the error's words: ${name}`, async (t) => {
    const handle = reply(Buffer.concat([frames(half), Buffer.from(bytes)]), PROTOBUF);
    const [ours, official] = [await observe(t, ResumableAgent, handle), await observe(t, HttpAgent, handle)];
    assert.deepEqual({ ...ours, outcome: ours.outcome[0] }, { ...official, outcome: "DecodeError" });
    await assert.rejects(new ResumableAgent(await serve(t, handle)).runAgent(), { kind });
  });
}

for (const [type, encode] of [[PROTOBUF, frames], [SSE, sse]]) {
  test(`an event over 10 MiB is read as ${type}, unless a clone's limit is lower`, async (t) => {
    const snapshot = "x".repeat(11 << 20);
    const { url } = await serve(t, reply(encode([started(ids), { type: "STATE_SNAPSHOT", snapshot }, finished(ids)]), type));
    const agent = new ResumableAgent({ url });
    await agent.runAgent();
    assert(agent.state === snapshot);
    await assert.rejects(new ResumableAgent({ url, decoding: { maxEventSize: 1 << 20 } }).clone().runAgent(), { kind: "limit" });
  });
}

for (const [name, handle] of Object.entries({
  "inside a message": reply(sse(half)),
  "with no event": reply(""),
  "in a second run": reply(sse([...whole, started(ids)])),
  "between frames": reply(frames(half), PROTOBUF),
  "inside a frame": reply(frames(whole).subarray(0, -1), PROTOBUF),
  "as a page of HTML": reply("<p>Sign in", "text/html"),
})) {
  test(`a stream that stops ${name} is an error`, async (t) => {
    const { outcome, calls, requests } = await observe(t, ResumableAgent, handle);
    assert.match(outcome[1], /^The stream ended /);
    assert.deepEqual(calls, ["failed", "final"]);
    assert.equal(requests.length, 1);
  });
}

test("a server that has shown itself plain gets no connect, and no cancel before its headers", async (t) => {
  const { url, requests } = await serve(t, (call) => requests.length === 1 && call.end(...whole));
  const agent = new ResumableAgent({ url });
  await agent.runAgent();
  await agent.connectAgent();
  const run = agent.runAgent();
  await until(() => requests.length === 2);
  agent.abortRun();
  await run;
  await until(() => requests[1].isClosed);
  assert.deepEqual(requests.map((request) => request.url), ["/", "/"]);
});

for (const [name, handle] of Object.entries({
  ...Object.fromEntries([400, 401, 404, 405, 422, 501].map((status) => [status, reply("{}", "application/problem+json", status)])),
  "a run, as it does on every path": reply(sse(whole)),
})) {
  test(`connectAgent() changes nothing if the server answers ${name}`, async (t) => {
    const { url, requests } = await serve(t, handle);
    const initialMessages = [{ id: "u", role: "user", content: "Refund it." }];
    const agent = new ResumableAgent({ url, initialMessages, initialState: { n: 1 } });
    const events = record(agent);
    assert.deepEqual(await agent.connectAgent(), { result: undefined, newMessages: [] });
    assert.deepEqual([events, agent.messages, agent.state], [[], initialMessages, { n: 1 }]);
    assert.deepEqual(requests.map(({ method, input }) => [method, input]), [["HEAD", ""]]);
    assert.equal(console.error.mock.callCount(), 0);
  });
}
