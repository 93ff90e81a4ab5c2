// Several tabs on one thread, against the real gateway. The upstream does what the last message says.
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { ResumableAgent } from "agui-wire";
import { finished, gateway, record, serve, started, text, until } from "./support.mjs";

beforeEach((t) => ["error", "warn"].forEach((level) => t.mock.method(console, level, () => {})));

const user = (content, id = content) => ({ id, role: "user", content });
const words = (messages) => messages.map((it) => (it.role === "tool" ? it.id : (it.content ?? `call ${it.toolCalls[0].function.arguments}`)));
const resume = [{ interruptId: "i", status: "resolved", payload: true }];

function reply(call) {
  const { input } = call;
  const { content, id } = input.messages.findLast(({ role }) => role === "user");
  const tool = [{ type: "TOOL_CALL_START", toolCallId: id + "-call", toolCallName: "pay" }, { type: "TOOL_CALL_ARGS", toolCallId: id + "-call", delta: '{"a' }];
  const failure = { type: "RUN_ERROR", message: "No." };
  if (content === "mute") return;
  call.send(started(input));
  if (input.resume) return call.end(input.runId === "retry" ? finished(input) : failure);
  if (content === "hang") return call.send(...tool);
  if (content === "fail") return call.end(...tool, failure);
  if (content === "ask") {
    const outcome = { type: "interrupt", interrupts: [{ id: "i", reason: "confirmation" }] };
    return call.end(tool[0], { ...tool[1], delta: "{}" }, { type: "TOOL_CALL_END", toolCallId: id + "-call" }, finished(input, { outcome }));
  }
  const answer = content.startsWith("big") ? content.padEnd(5 << 20) : content.toUpperCase();
  call.end(...text(input.runId, answer), { type: "STATE_DELTA", delta: [{ op: "add", path: `/${id}`, value: 1 }] }, finished(input));
}

async function setUp(t) {
  const upstream = await serve(t, reply);
  const url = await gateway(t, upstream.url, "--threads", "--single-user");
  const tab = (config) => new ResumableAgent({ url, threadId: "t", ...config });
  const load = async (threadId = "t") => {
    const agent = tab({ threadId });
    await agent.connectAgent();
    return agent;
  };
  const stored = async (threadId) => words((await load(threadId)).messages);
  return { upstream, tab, load, stored, lastInput: () => words(upstream.requests.at(-1).input.messages) };
}

function say(agent, ...message) {
  agent.addMessage(user(...message));
  return agent.runAgent();
}

/** Begins a run that goes on for ever, and waits until it is inside its call. */
async function hang(agent) {
  const events = record(agent);
  const run = say(agent, "hang");
  await until(() => events.at(-1)?.type === "TOOL_CALL_ARGS");
  return { run };
}

test("a tab that is current makes one request for a turn", async (t) => {
  const { tab } = await setUp(t);
  const statuses = [];
  const agent = tab({ fetch: (...request) => fetch(...request).then((it) => (statuses.push(it.status), it)) });
  for (const word of ["a", "b", "c"]) await say(agent, word);
  await say(agent.clone(), "d");
  assert.deepEqual(statuses, [200, 200, 200, 200]);
});

test("a tab that is behind catches up inside one run, and no turn or state is lost", async (t) => {
  const { upstream, tab, load, stored, lastInput } = await setUp(t);
  const first = tab();
  await say(first, "a");
  const second = await load();
  await say(first, "b");
  const events = record(second);
  second.setState({ ...second.state, own: 1 });
  await say(second, "c");
  assert.deepEqual(lastInput(), ["a", "A", "b", "B", "c"]);
  assert.deepEqual(words(second.messages), ["a", "A", "b", "B", "c", "C"]);
  assert.deepEqual(second.state, { a: 1, b: 1, c: 1, own: 1 });
  assert.deepEqual(events.map(({ type }) => type).filter((type) => type.startsWith("RUN")), ["RUN_STARTED", "RUN_FINISHED"]);

  // This one never loaded the thread.
  await say(tab({ initialState: { a: 0 } }), "d");
  assert.deepEqual(upstream.requests.at(-1).input.state, second.state);
  await say(first, "e");
  assert.deepEqual(await stored(), [..."aAbBcCdDeE"]);
  assert.deepEqual(first.messages, (await load()).messages);
  assert.equal(upstream.requests.length, 5);
});

const edits = {
  "an edit in place": [(agent) => (agent.messages.splice(3), (agent.messages[2].content = "x")), ["a", "A", "x"]],
  "an edit under a new id": [(agent) => agent.setMessages([...agent.messages.slice(0, 2), user("x")]), ["a", "A", "x"]],
  "a regenerated answer": [(agent) => agent.setMessages(agent.messages.slice(0, 3)), ["a", "A", "b"]],
};

for (const [name, [edit, input]] of Object.entries(edits)) {
  test(`${name} is kept as it was made, also after a Stop, and is refused when behind`, async (t) => {
    const { tab, load, stored, lastInput } = await setUp(t);
    for (const threadId of ["current", "stopped", "behind"]) {
      const agent = tab({ threadId });
      await say(agent, "a");
      await say(agent, "b");
      if (threadId === "stopped") await Promise.all([(await hang(agent)).run, agent.abortRun()]);
      if (threadId === "behind") await say(await load(threadId), "c");
      edit(agent);
      if (threadId === "behind") {
        await assert.rejects(agent.runAgent(), { status: 409, code: "thread_changed" });
        assert.deepEqual([words(agent.messages), await stored(threadId)], [input, [..."aAbBcC"]]);
      } else {
        await agent.runAgent();
        const expected = [...input, input[2].toUpperCase()];
        assert.deepEqual([lastInput(), words(agent.messages), await stored(threadId)], [input, expected, expected]);
      }
    }
  });
}

test("what another tab has removed does not come back", async (t) => {
  const { tab, load, stored } = await setUp(t);
  const first = tab();
  await say(first, "a");
  await say(first, "b");
  const second = await load();
  second.setMessages(second.messages.slice(0, 2));
  await say(second, "x");
  await say(first, "c");
  assert.deepEqual(await stored(), [..."aAxXcC"]);
});

test("an agent that is handed its history, or sends only its newest message, removes nothing", async (t) => {
  const { tab, stored, lastInput } = await setUp(t);
  const agent = tab();
  await say(agent, "a");
  await tab({ initialMessages: [user("a")] }).runAgent();
  assert.deepEqual(lastInput(), ["a"]);
  agent.setMessages([]);
  await say(agent, "b");
  assert.deepEqual([lastInput(), await stored()], [["b"], [..."aAAbB"]]);
});

test("what middleware leaves out of an input stays out when the agent catches up", async (t) => {
  const { tab, load, lastInput } = await setUp(t);
  const agent = tab().use((input, next) => next.run({ ...input, messages: input.messages.slice(-3) }));
  await say(agent, "a");
  await say(agent, "b");
  await say(await load(), "c");
  await say(agent, "d");
  assert.deepEqual([lastInput(), words(agent.messages)], [[..."bBcCd"], [..."aAbBcCdD"]]);
});

test("after a Stop or a failure, each call in the next input is whole and has a result", async (t) => {
  const { tab, lastInput } = await setUp(t);
  const agent = tab();
  const { run } = await hang(agent);
  void agent.abortRun();
  await run;
  await say(agent, "fail");
  await say(agent, "a");
  assert.deepEqual(lastInput(), ["hang", "call {}", "hang-call:unfinished", "fail", "call {}", "fail-call:unfinished", "a"]);
});

for (const isReloaded of [false, true]) {
  test(`a retry leaves out only its own turn's stand-in${isReloaded ? ", after a reload" : ""}`, async (t) => {
    const { tab, load, lastInput } = await setUp(t);
    let agent = tab();
    await say(agent, "fail");
    await say(agent, "ask");
    await agent.runAgent({ runId: "first", resume });
    if (isReloaded) agent = await load();
    await agent.runAgent({ runId: "retry", resume, retryOf: "first" });
    const expected = ["fail", "call {}", "fail-call:unfinished", "ask", "call {}"];
    assert.deepEqual([lastInput(), words(agent.messages)], [expected, expected]);
  });
}

test("a page can tell the refusals apart, and keeps its message", async (t) => {
  const { tab, load, stored } = await setUp(t);
  const [first, second] = [tab(), tab()];
  await say(first, "a");
  await assert.rejects(first.runAgent({ resume }), { name: "Error", code: "interrupt_not_open" });
  const { run } = await hang(first);
  await assert.rejects(say(second, "b"), { name: "Error", status: 409, code: "thread_busy" });
  await Promise.all([run, first.abortRun()]);
  await second.runAgent();
  assert.deepEqual((await stored()).slice(-2), ["b", "B"]);

  // A message must not pass over a question that its user has not seen.
  await say(await load(), "ask");
  await assert.rejects(say(second, "c"), { code: "thread_changed" });
  assert.equal((await load()).pendingInterrupts.length, 1);
});

test("changing threadId takes nothing along", async (t) => {
  const { upstream, tab, stored, lastInput } = await setUp(t);
  const agent = tab();
  await say(agent, "a");
  await say(agent, "ask");
  agent.addMessage(user("draft"));
  agent.setState({ draft: 1 });
  agent.threadId = "new";
  await agent.connectAgent();
  assert.deepEqual([agent.messages, agent.state, agent.pendingInterrupts], [[], {}, []]);

  // The old run has no headers yet, and answers only after the change.
  for (const isConnected of [true, false]) {
    const [old, count] = [agent.threadId, upstream.requests.length];
    const run = say(agent, "mute");
    await until(() => upstream.requests.length > count);
    agent.threadId = `after-${isConnected}`;
    if (isConnected) await agent.connectAgent();
    const next = say(agent, "b");
    const call = upstream.requests[count];
    call.end(started(call.input), ...text("late", "Late"), finished(call.input));
    await Promise.all([run, next]);
    assert.deepEqual([lastInput(), words(agent.messages), agent.state], [["b"], ["b", "B"], { b: 1 }]);
    assert.deepEqual((await stored(old)).slice(-2), ["mute", "Late"]);
  }

  agent.threadId = "fork";
  agent.setMessages(agent.messages);
  await say(agent, "c");
  assert.deepEqual(await stored("fork"), [..."bBcC"]);
});

test("a failed load is an error, and the next message loses nothing", async (t) => {
  const { tab, stored } = await setUp(t);
  await say(tab(), "a");
  const agent = tab({ rejoinTimeout: 0, fetch: () => Promise.reject(new TypeError("No network.")) });
  await assert.rejects(agent.connectAgent(), /No network/);
  await assert.rejects(agent.listThreads(), /No network/);
  await assert.rejects(say(agent, "b"), /No network/);
  agent.fetch = fetch;
  await say(agent, "c");
  assert.deepEqual([words(agent.messages), await stored()], [[..."aAbcC"], [..."aAbcC"]]);
});

test("a history of 50 MB comes as one run with one snapshot", async (t) => {
  const { tab } = await setUp(t);
  const writer = tab();
  for (let turn = 0; turn < 10; turn++) {
    writer.setMessages([]);
    await say(writer, `big${turn}`);
  }
  const agent = tab();
  const events = record(agent);
  await agent.connectAgent();
  assert.deepEqual(events.map(({ type }) => type), ["RUN_STARTED", "MESSAGES_SNAPSHOT", "STATE_SNAPSHOT", "RUN_FINISHED"]);
  assert.notEqual(events[0].runId, "history");
  const expected = Array.from({ length: 20 }, (_, index) => [`big${index >> 1}`, index % 2 ? 5 << 20 : 4]);
  assert.deepEqual(agent.messages.map(({ content }) => [content.slice(0, 4), content.length]), expected);
});

test("threads are listed in pages, and deleted", async (t) => {
  const { tab, stored } = await setUp(t);
  await Promise.all(Array.from({ length: 50 }, (_, index) => say(tab({ threadId: `t${index}` }), "a")));
  const agent = tab({ threadId: "å/?#" });
  await say(agent, "ask");
  const first = await agent.listThreads();
  const second = await agent.listThreads(first.next);
  assert.deepEqual([first.threads.length, second.threads.length, second.next], [50, 1, null]);
  assert.deepEqual([first.threads[0].threadId, first.threads[0].interrupts], ["å/?#", agent.pendingInterrupts]);

  await agent.deleteThread("t0");
  assert.equal(agent.messages.length, 2);
  await assert.rejects(agent.deleteThread("t0"), { status: 404 });
  await agent.deleteThread();
  await say(agent, "b");
  assert.deepEqual([await stored("t0"), await stored("å/?#")], [[], ["b", "B"]]);
});
