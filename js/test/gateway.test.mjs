// The agent against the real gateway. Each test writes the upstream's events itself, at its own pace.
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { AlreadyAnsweredError, ResumableAgent } from "agui-wire";
import { EXACT_PROTOBUF, SSE, finished, gateway, network, record, serve, started, text, until } from "./support.mjs";

const question = { id: "u", role: "user", content: "Hi" };
const answer = text("m", "Blå", "bær 🚆");
const said = { id: "m", role: "assistant", content: "Blåbær 🚆" };

beforeEach((t) => ["error", "warn"].forEach((level) => t.mock.method(console, level, () => {})));

async function setUp(t, ...options) {
  const upstream = await serve(t);
  /** The application's login: the user of each token that is valid. */
  const users = new Map(["ada", "eve"].map((name) => [name, name]));
  const login = await serve(t, ({ headers, response }) => {
    const user = users.get(headers.authorization);
    response.writeHead(user ? 200 : 401, user && { "Agui-User": user }).end();
  });
  const direct = await gateway(t, upstream.url, "--threads", "--auth-url", login.url, ...options);
  const link = await network(t, direct);
  const page = (config) =>
    new ResumableAgent({ url: `${link.url}/agent`, threadId: "t", headers: { Authorization: "ada" }, ...config });
  /** Starts a run, and waits until the upstream has its request. */
  const begin = async (agent, parameters) => {
    const earlier = upstream.requests.length;
    const run = agent.runAgent(parameters);
    await until(() => upstream.requests.length > earlier);
    return { run, call: upstream.requests[earlier] };
  };
  /** The same, and goes on until the agent has half of the answer. */
  const halfway = async (agent, ...more) => {
    const events = record(agent);
    const { run, call } = await begin(agent);
    call.send(started(call.input), ...more, ...answer.slice(0, 2));
    await until(() => events.at(-1)?.delta === "Blå");
    return { run, call, events, finish: () => call.end(...answer.slice(2), finished(call.input)) };
  };
  const outcome = async () => {
    const agent = page({ url: `${direct}/agent` });
    const events = record(agent);
    await agent.connectAgent();
    return events.at(-1).outcome?.type;
  };
  return { upstream, users, link, page, begin, halfway, outcome };
}

for (const options of [[], ["--gzip"], ["--strict"]]) {
  test(`a run outlives an outage, with keep-alives and a newer event before it [${options}]`, async (t) => {
    const { upstream, link, page, halfway } = await setUp(t, "--keep-alive", "10ms", ...options);
    let wire = "";
    const spy = async (url, init) => {
      const response = await fetch(url, init);
      assert.equal(response.headers.get("Content-Type"), EXACT_PROTOBUF);
      const transform = (bytes, stream) => ((wire += Buffer.from(bytes)), stream.enqueue(bytes));
      return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
    };
    const agent = page({ fetch: spy });
    const { run, call, events, finish } = await halfway(agent, { type: "OF_A_LATER_PROTOCOL" });
    await until(() => wire.includes("OF_A_LATER_PROTOCOL") && (options[0] === "--gzip" || wire.includes("keep-alive")));
    link.isDown = true;
    link.cut();
    finish();
    await until(() => link.refused >= 2);
    link.isDown = false;
    await run;
    assert.deepEqual(events, [started(call.input), ...answer, finished(call.input)]);
    assert.equal(upstream.requests.length, 1);
  });
}

test("a run whose response was lost is found, and not started again", async (t) => {
  const { upstream, link, page, begin } = await setUp(t);
  const agent = page();
  await agent.connectAgent();
  const events = record(agent);
  link.isMute = true;
  const { run, call } = await begin(agent, { runId: "r" });
  link.cut();
  link.isMute = false;
  call.end(started(call.input), ...answer, finished(call.input));
  await run;
  assert.deepEqual(events, [started(call.input), ...answer, finished(call.input)]);

  // A request that never arrived is not mistaken for the thread's earlier run, even under its id.
  for (const runId of ["other", "r"]) {
    agent.fetch = (url, init) => (url.endsWith("/agent") ? Promise.reject(new TypeError("lost")) : fetch(url, init));
    await assert.rejects(agent.runAgent({ runId }), /lost/);
  }
  assert.equal(upstream.requests.length, 1);
});

test("a new thread and a stranger's are left as they are, quietly", async (t) => {
  const { page, halfway } = await setUp(t);
  const { run, finish } = await halfway(page());
  for (const config of [{ threadId: "new" }, { headers: { Authorization: "eve" } }]) {
    const agent = page({ initialMessages: [question], initialState: { n: 1 }, ...config });
    const events = record(agent);
    await agent.connectAgent();
    assert.deepEqual([events, agent.messages, agent.state], [[], [question], { n: 1 }]);
  }
  finish();
  await run;
  assert.equal(console.error.mock.callCount(), 0);
});

test("a token that is refreshed in mid-run rejoins and cancels, and a revoked one is an error", async (t) => {
  const { users, link, page, halfway } = await setUp(t);
  const agent = page();
  const { run, call, events } = await halfway(agent);
  users.set("newer", "ada").delete("ada");
  agent.headers.Authorization = "newer";
  link.cut();
  call.send(answer[2]);
  await until(() => events.at(-1).delta === answer[2].delta);

  users.delete("newer");
  link.cut();
  await assert.rejects(run, { status: 401 });
  await assert.rejects(agent.connectAgent(), { status: 401 });
  await assert.rejects(page({ headers: { Authorization: "newer" } }).connectAgent(), { status: 401 });
  assert(!call.isClosed);

  users.set("newest", "ada");
  agent.headers.Authorization = "newest";
  const connect = agent.connectAgent();
  await until(() => events.filter((event) => event.delta === answer[2].delta).length === 2);
  users.set("last", "ada").delete("newest");
  agent.headers.Authorization = "last";
  await Promise.all([agent.abortRun(), connect]);
  await until(() => call.isClosed);
});

test("through the gateway an application gets what HttpAgent gets from the agent itself", async (t) => {
  const lines = [
    '{"type":"RUN_STARTED","threadId":"t","runId":"r","parentRunId":null,"newer":1}',
    '{"type":"STATE_SNAPSHOT","snapshot":{"id":9007199254740993,"__proto__":{"a":1}}}',
    '{"type":"NEWER"}',
    '{"type":"RAW","event":"{}","source":"agui-wire.json"}',
    '{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"m","role":"assistant","toolCalls":[]}]}',
    '{"type":"RUN_FINISHED","threadId":"t","runId":"r"}',
  ];
  const body = lines.map((line) => `data: ${line}\n\n`).join("");
  const upstream = await serve(t, ({ response }) => response.writeHead(200, { "Content-Type": SSE }).end(body));
  const agents = [new ResumableAgent({ url: await gateway(t, upstream.url, "--resumable", "--single-user") }), new HttpAgent(upstream)];
  const seen = agents.map(() => []);
  for (const [index, agent] of agents.entries()) {
    await agent.run({ threadId: "t", runId: "r", messages: [], tools: [], context: [] }).forEach((event) => seen[index].push(event));
  }
  assert.deepEqual(seen[0], seen[1]);
  assert.equal(seen[0].length, lines.length);
});

test("a character that is split between two deltas arrives whole", async (t) => {
  const { page, begin } = await setUp(t);
  const agent = page();
  const { run, call } = await begin(agent);
  call.end(started(call.input), ...text("m", "Blåbær \ud83d", "\ude86"), finished(call.input));
  await run;
  assert.deepEqual(agent.messages, [said]);
});

test("a reloaded page gets the thread, live, through a cut", async (t) => {
  const { link, page, halfway } = await setUp(t);
  const first = page({ initialMessages: [question], initialState: { list: [] } });
  const { run, finish } = await halfway(first, { type: "STATE_DELTA", delta: [{ op: "add", path: "/list/-", value: 1 }] });
  first.abortController.abort();
  await run;

  const agent = page();
  const connect = agent.connectAgent();
  await until(() => agent.messages[1]?.content === "Blå");
  link.cut();
  finish();
  await connect;
  assert.deepEqual([agent.messages, agent.state], [[question, said], { list: [1] }]);
});

test("connecting again repeats nothing, even during a run or another connect", async (t) => {
  const { page, halfway } = await setUp(t);
  const activity = { id: "a", role: "activity", activityType: "note", content: { n: 1 } };
  const history = [{ ...question, id: "u0" }, question];
  const agent = page({ initialMessages: history });
  const thought = [
    { type: "ACTIVITY_SNAPSHOT", messageId: "a", activityType: "note", content: { n: 1 } },
    { type: "REASONING_MESSAGE_START", messageId: "why", role: "reasoning" },
    { type: "REASONING_MESSAGE_CONTENT", messageId: "why", delta: "Hm." },
    { type: "REASONING_MESSAGE_END", messageId: "why" },
  ];
  const { run, events, finish } = await halfway(agent, ...thought);
  const connects = [agent.connectAgent(), agent.connectAgent(), agent.connectAgent()];
  await run;
  await until(() => events.filter((event) => event.delta === "Blå").length > 1);
  assert(agent.isRunning);
  finish();
  await Promise.all(connects);
  const expected = [...history, activity, { id: "why", role: "reasoning", content: "Hm." }, said];
  assert.deepEqual(agent.messages, expected);
  await agent.connectAgent();
  assert.deepEqual(agent.messages, expected);

  const stale = page({ initialMessages: [question, { ...said, content: "Old" }] });
  await stale.connectAgent();
  assert.deepEqual(stale.messages, expected);
});

test("the second answer to an interrupt is refused, and can follow the first", async (t) => {
  const { upstream, page, begin } = await setUp(t);
  const [winner, loser] = [page(), page()];
  const interrupts = [{ id: "i", reason: "confirmation" }];
  const asking = await begin(winner);
  asking.call.end(started(asking.call.input), finished(asking.call.input, { outcome: { type: "interrupt", interrupts } }));
  await asking.run;
  await loser.connectAgent();
  assert.deepEqual(loser.pendingInterrupts, interrupts);

  const resume = [{ interruptId: "i", status: "resolved", payload: true }];
  const { run, call } = await begin(winner, { runId: "won", resume });
  call.send(started(call.input), ...answer);
  const error = await loser.runAgent({ resume }).catch((error) => error);
  assert(error instanceof AlreadyAnsweredError);
  assert.deepEqual([error.status, error.runId], [409, "won"]);

  const connect = loser.connectAgent();
  await until(() => loser.messages[0]?.content === said.content);
  assert.deepEqual(loser.pendingInterrupts, []);
  call.end(finished(call.input));
  await Promise.all([run, connect]);
  assert.equal(upstream.requests.length, 2);
});

for (const ending of ["is stopped", "fails"]) {
  test(`a question is spent when its answer's run ${ending}`, async (t) => {
    const { page, begin } = await setUp(t);
    const agent = page();
    const events = record(agent);
    const asking = await begin(agent);
    const interrupts = [{ id: "i", reason: "confirmation" }];
    asking.call.end(started(asking.call.input), finished(asking.call.input, { outcome: { type: "interrupt", interrupts } }));
    await asking.run;
    events.length = 0;
    const resume = [{ interruptId: "i", status: "resolved", payload: true }];
    const { run, call } = await begin(agent, { runId: "first", resume });
    call.send(started(call.input));
    await until(() => events.length);
    if (ending === "fails") call.end({ type: "RUN_ERROR", message: "No." });
    else agent.abortRun();
    await run;
    assert.deepEqual(agent.pendingInterrupts, []);

    await assert.rejects(agent.runAgent({ resume }), { name: "AlreadyAnsweredError", runId: "first" });
    const next = await begin(agent, ending === "fails" ? { resume, retryOf: "first" } : {});
    next.call.end(started(next.call.input), ...answer, finished(next.call.input));
    await next.run;
    assert.deepEqual(agent.messages, [said]);
  });
}

test("abortRun() ends the run here at once, and cancels it there", async (t) => {
  const { page, halfway, outcome } = await setUp(t);
  const agent = page();
  const { run, call, events } = await halfway(agent);
  agent.abortRun();
  await run;
  assert.equal(events.at(-1).code, "abort");
  await until(() => call.isClosed);
  assert.equal(await outcome(), "cancelled");

  await agent.connectAgent();
  assert.equal(events.at(-1).outcome.type, "cancelled");
});

test("abortRun() cancels before the agent's headers", async (t) => {
  const { page, begin } = await setUp(t);
  const agent = page();
  const { run, call } = await begin(agent);
  agent.abortRun();
  await run;
  await until(() => call.isClosed);
});

test("abortRun() before the agent's headers cancels when they come, if the gateway keeps no threads", async (t) => {
  const upstream = await serve(t, (call) => call.url.endsWith("/cancel") && call.response.writeHead(404).end());
  const agent = new ResumableAgent({ url: await gateway(t, upstream.url, "--resumable", "--single-user") });
  const first = agent.runAgent();
  await until(() => upstream.requests.length === 1);
  upstream.requests[0].end(started(upstream.requests[0].input), finished(upstream.requests[0].input));
  await first;

  const run = agent.runAgent();
  await until(() => upstream.requests.length === 2);
  const cancelled = agent.abortRun();
  await run;
  await until(() => upstream.requests[2]?.isClosed);
  upstream.requests[1].send(started(upstream.requests[1].input));
  await cancelled;
  await until(() => upstream.requests[1].isClosed);
});

test("a run is rejoined and cancelled through a proxy that removes a prefix", async (t) => {
  const { link, page, halfway, outcome } = await setUp(t);
  const proxy = (url, init) => (url.includes("/api/") ? fetch(url.replace("/api/", "/"), init) : new Response("", { status: 404 }));
  const agent = page({ url: `${link.url}/api/agent`, fetch: proxy });
  const { run, call, events } = await halfway(agent);
  link.cut();
  call.send(answer[2]);
  await until(() => events.at(-1).delta === answer[2].delta);
  await Promise.all([agent.abortRun(), run]);
  await until(() => call.isClosed);
  assert.equal(await outcome(), "cancelled");
});

test("abortRun() cancels its own run, and not the next", async (t) => {
  const { page, begin, halfway } = await setUp(t);
  const agent = page();
  const first = await begin(agent);
  agent.abortRun();
  await first.run;
  const { run, finish } = await halfway(agent);
  await until(() => first.call.isClosed);
  finish();
  await run;
  assert.deepEqual(agent.messages, [said]);
});

test("abortRun() during an outage cancels when the network is back", async (t) => {
  const { link, page, halfway, outcome } = await setUp(t);
  const agent = page();
  const { run, call } = await halfway(agent);
  link.isDown = true;
  link.cut();
  await until(() => link.refused);
  agent.abortRun();
  await run;
  const refused = link.refused;
  await until(() => link.refused > refused);
  link.isDown = false;
  await until(() => call.isClosed);
  assert.equal(await outcome(), "cancelled");
});

for (const moment of ["before", "after"]) {
  test(`abortRun() cancels ${moment} a connect has its answer`, async (t) => {
    const { page, halfway } = await setUp(t);
    const { run, call, events } = await halfway(page());
    const abortOnceSent = (url, init) => (queueMicrotask(() => agent.abortRun()), fetch(url, init));
    const agent = page(moment === "before" ? { fetch: abortOnceSent } : {});
    if (moment === "after") agent.subscribe({ onTextMessageContentEvent: () => agent.abortRun() });
    await Promise.all([agent.connectAgent(), run]);
    assert.equal(events.at(-1).outcome.type, "cancelled");
    await until(() => call.isClosed);
  });
}

test("detachActiveRun() hangs up, and leaves the run going", async (t) => {
  const { page, halfway, outcome } = await setUp(t);
  let signal;
  const agent = page({ fetch: (url, init) => (({ signal } = init), fetch(url, init)) });
  const { run, finish } = await halfway(agent);
  await agent.detachActiveRun();
  await run;
  await until(() => signal.aborted);
  finish();
  assert.notEqual(await outcome(), "cancelled");
});
