// Cuts and failures at exact places, through a `fetch` that stands in for the gateway.
import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { ResumableAgent } from "agui-wire";
import { EXACT_PROTOBUF, PROTOBUF, SSE, finished, frames, record, sse, started, text, until } from "./support.mjs";

const ids = { threadId: "t", runId: "r" };
const whole = [started(ids), ...text("m", "Blå", "bær 🚆"), finished(ids)];
const keepAlive = { type: "RAW", event: {}, source: "agui-wire.keep-alive" };
const placeholder = { type: "RAW", event: { type: "NEW" }, source: "agui-wire.placeholder" };
const LOCATION = "/agent/agui-runs/1";

beforeEach((t) => ["error", "warn"].forEach((level) => t.mock.method(console, level, () => {})));

/** A response with these bytes, in chunks of three, which then ends, breaks or hangs. */
function respond(bytes, ending = "end", headers = {}) {
  let at = 0;
  const body = new ReadableStream({
    pull(controller) {
      if (at < bytes.length) controller.enqueue(bytes.subarray(at, (at += 3)));
      else if (ending === "end") controller.close();
      else if (ending === "break") controller.error(new TypeError("terminated"));
    },
  }, { highWaterMark: 0 });
  return new Response(body, { headers: { "Content-Type": PROTOBUF, "Agui-Run-Location": LOCATION, ...headers } });
}

const status = (status) => new Response("No.", { status });
const unreachable = () => Promise.reject(new TypeError("fetch failed"));
const after = (url) => Number(/after=(\d+)$/.exec(url)[1]);
const rest = (url) => respond(frames(whole.slice(after(url))));
const broken = () => respond(frames(whole.slice(0, 3)), "break");

/** An agent whose requests, but for the list's, get these answers in turn, and the last one from then on. */
function agentWith(answers, config, Agent = ResumableAgent) {
  const requests = [];
  const fetch = async (url, init) => {
    if (url.includes("/agui-threads")) return new Response("{}", { headers: { "Agui-Threads": "1" } });
    return answers[Math.min(requests.push({ url, ...init }), answers.length) - 1](url, init);
  };
  const agent = new Agent({ url: "https://a.example/agent", threadId: "t", fetch, ...config });
  return { agent, requests, events: record(agent), run: () => agent.runAgent({ runId: "r" }) };
}

for (const [type, encode] of [[PROTOBUF, frames], [SSE, sse]]) {
  // A later protocol's event, which the official decoder drops.
  const unknown = type === PROTOBUF ? Buffer.from([0, 0, 0, 3, 0xfa, 0x07, 0]) : sse([{ type: "NEW" }]);
  const counted = whole.map((event) => encode([event])).toSpliced(3, 0, encode([placeholder]), unknown);
  const bytes = Buffer.concat(counted.toSpliced(2, 0, encode([keepAlive])));
  const headers = { "Content-Type": type };

  for (const ending of ["break", "end"]) {
    test(`nothing is lost or repeated, at whatever byte ${type} comes to its ${ending}`, async () => {
      for (let cut = 0; cut <= bytes.length; cut++) {
        const { events, run } = agentWith([
          () => respond(bytes.subarray(0, cut), ending, headers),
          (url) => respond(Buffer.concat(counted.slice(after(url))), "end", headers),
        ]);
        await run();
        assert.deepEqual(events, whole, `cut at ${cut}`);
      }
    });
  }
}

const snapshots = [
  { type: "MESSAGES_SNAPSHOT", messages: [{ id: "u", role: "user", content: "Hi" }] },
  { type: "STATE_SNAPSHOT", snapshot: { n: 1 } },
];
const restored = whole.toSpliced(1, 0, ...snapshots);
const prelude = { "Agui-Run-Prelude": "2" };

test("a connect that is cut after any event goes on, by another connect while it must", async () => {
  for (let cut = 0; cut <= restored.length; cut++) {
    const { agent, events, requests } = agentWith([
      () => respond(frames(restored.slice(0, cut)), "break", prelude),
      (url) => (url.endsWith("/connect") ? respond(frames(restored), "end", prelude) : rest(url)),
    ]);
    await agent.connectAgent();
    assert.deepEqual(events, restored);
    assert.equal(requests[1].url, `https://a.example${cut < 3 ? "/agent/connect" : `${LOCATION}?after=${cut - 2}`}`);
  }
});

test("a run that began with no state does not build on the agent's own", async () => {
  const delta = { type: "STATE_DELTA", delta: [{ op: "add", path: "/b", value: 2 }] };
  const first = () => respond(frames([whole[0], snapshots[0], delta]), "break", { "Agui-Run-Prelude": "1" });
  const { agent, requests } = agentWith([first, () => respond(frames(whole.slice(1)))], { initialState: { a: 1 } });
  await agent.connectAgent();
  assert.deepEqual([agent.state, after(requests[1].url)], [{ b: 2 }, 2]);
});

test("a connect is tried again after 503, and fails if the server stays away", async () => {
  const lucky = agentWith([() => status(503), unreachable, () => respond(frames(restored), "end", prelude)]);
  await lucky.agent.connectAgent();
  assert.deepEqual(lucky.events, restored);
  await assert.rejects(agentWith([unreachable], { rejoinTimeout: 50 }).agent.connectAgent(), /fetch failed/);
  await assert.rejects(agentWith([() => status(401)]).agent.connectAgent(), { status: 401 });
});

test("a rejoin outlasts refusals that may pass, and a portal's page", async () => {
  const portal = () => new Response("<p>Sign in");
  const { events, run } = agentWith([broken, unreachable, () => status(503), () => status(429), portal, rest]);
  await run();
  assert.deepEqual(events, whole);
});

test("a run that has gone is an error at once", async () => {
  const { requests, run } = agentWith([broken, () => status(404)]);
  await assert.rejects(run(), { status: 404 });
  assert.equal(requests.length, 2);
});

test("a malformed event is not asked for again", async () => {
  const { requests, run } = agentWith([() => respond(Buffer.from([0, 0, 0, 1, 255]))]);
  await assert.rejects(run(), /Failed to decode/);
  assert.equal(requests.length, 1);
});

test("a stored run that has no end is an error after a few rejoins", async () => {
  const { requests, run } = agentWith([broken, () => respond(frames([]))]);
  await assert.rejects(run(), /ended before the run did/);
  assert.equal(requests.length, 4);
});

test("a break after the run's own end is no failure, and after an earlier run's it is", async () => {
  await agentWith([() => respond(frames(whole), "break"), () => status(404)]).run();
  const earlier = [started, finished].map((event) => event({ ...ids, runId: "q" }));
  await assert.rejects(agentWith([() => respond(frames(earlier), "break"), () => status(404)]).run(), { status: 404 });
});

/** Runs an agent whose server has gone, on a clock of its own. `each` comes before every second. */
async function giveUp(t, each) {
  t.mock.timers.enable({ apis: ["setTimeout", "Date"] });
  const { requests, run } = agentWith([broken, unreachable]);
  let error;
  run().catch((it) => (error = it));
  let seconds = 0;
  for (; !error && seconds < 2000; seconds++) {
    each?.(seconds);
    t.mock.timers.tick(1000);
    await new Promise(setImmediate);
  }
  assert.match(error.message, /could not be rejoined/);
  assert.equal(error.cause.message, "fetch failed");
  return { seconds, attempts: requests.length };
}

test("retries back off, and end after a minute", async (t) => {
  const { seconds, attempts } = await giveUp(t);
  assert(seconds >= 60 && seconds < 65 && attempts < 35, `${attempts} attempts in ${seconds} s`);
});

test("retries last a quarter of an hour while the browser is offline", async (t) => {
  const own = Object.getOwnPropertyDescriptor(globalThis, "navigator");
  Object.defineProperty(globalThis, "navigator", { value: { onLine: false }, configurable: true });
  t.after(() => (own ? Object.defineProperty(globalThis, "navigator", own) : delete globalThis.navigator));
  const { seconds } = await giveUp(t);
  assert(seconds >= 900 && seconds < 910, `${seconds} s`);
});

test("a computer's sleep does not use up the retries", async (t) => {
  const { seconds } = await giveUp(t, (second) => second === 2 && t.mock.timers.tick(3_600_000));
  assert(seconds > 8, `${seconds} s`);
});

test("a silent connection is closed and replaced, also before its headers", async () => {
  const hang = () => respond(frames(whole.slice(0, 3)), "hang");
  const { events, requests, run } = agentWith([hang, () => new Promise(() => {}), rest], { idleTimeout: 20 });
  await run();
  assert.deepEqual(events, whole);
  assert(requests[0].signal.aborted && requests[1].signal.aborted);
});

test("a location on another origin is never asked", async () => {
  const foreign = ["https://b.example/x", "//b.example/x", "/\\b.example/x", "/\t/b.example", "http://a.example/x"];
  for (const url of ["https://a.example/agent", "/agent"]) {
    for (const location of [...foreign, "https://a.example.b.example/x", "https://a.example@b.example/x", "x"]) {
      const cut = () => respond(frames(whole.slice(0, 3)), "break", { "Agui-Run-Location": location });
      const { agent, requests, run } = agentWith([cut], { url });
      await assert.rejects(run(), /terminated/);
      agent.abortRun();
      assert.equal(requests.length, 1, location);
    }
  }
});

test("every request keeps the URL's query and a subclass's options, in a clone too", async () => {
  class Signed extends ResumableAgent {
    requestInit(input) {
      const init = super.requestInit(input);
      return { ...init, credentials: "include", headers: { ...init.headers, "X-Signed": "yes" } };
    }
  }
  const answers = [() => status(404), broken, () => respond(frames([]), "hang"), () => status(202)];
  const config = { url: "/agent/?key=a%26b&after=x#top", headers: { Authorization: "ada" }, rejoinTimeout: 9000 };
  const { agent: original, requests } = agentWith(answers, config, Signed);
  const agent = original.clone();
  assert(agent instanceof Signed && agent.rejoinTimeout === 9000);
  await agent.connectAgent();
  const run = agent.runAgent();
  await until(() => requests.length === 3);
  original.abortRun();
  assert.equal(requests.length, 3);
  agent.abortRun();
  await run;
  assert.deepEqual(requests.map(({ method, url, redirect }) => [method, url, redirect]), [
    ["POST", "/agent/connect?key=a%26b&after=x", "manual"],
    ["POST", config.url, undefined],
    ["GET", `${LOCATION}?key=a%26b&after=3`, "manual"],
    ["POST", `${LOCATION}/cancel?key=a%26b`, "manual"],
  ]);
  const expected = { Authorization: "ada", "X-Signed": "yes", "Content-Type": "application/json", Accept: `${EXACT_PROTOBUF}, ${PROTOBUF}, ${SSE}` };
  assert.equal(requests[1].headers.Accept, expected.Accept.replace(",", ";seen=0,"));
  requests[1].headers.Accept = expected.Accept;
  for (const { credentials, headers } of requests) assert.deepEqual([credentials, headers], ["include", expected]);
});

test("Accept is a header that CORS lets pass", async () => {
  const version = `${2n ** 64n - 1n}`;
  const { requests, run } = agentWith([() => respond(frames(whole), "end", { "Agui-Thread-Version": version })]);
  await run();
  await run();
  assert(requests[1].headers.Accept.includes(`;seen=${version},`));
  assert.match(requests[1].headers.Accept, /^[\w/.+,;=* -]{1,128}$/);
});

test("a run is found under the agent's own URL, whatever precedes its handle", async () => {
  for (const start of ["", "/other", "https://b.example", "//b.example/agent"]) {
    for (const [url, base] of [["/", ""], ["https://a.example", "https://a.example"], ["api/agent/#top", "api/agent"]]) {
      const cut = () => respond(frames(whole.slice(0, 3)), "break", { "Agui-Run-Location": `${start}/agui-runs/1f` });
      const { requests, run } = agentWith([cut, rest], { url });
      await run();
      assert.equal(requests[1].url, `${base}/agui-runs/1f?after=3`);
    }
  }
});

test("a rejoin and a cancel have the headers of their moment", async () => {
  const refresh = (token, answer) => () => ((agent.headers = { Authorization: token }), answer());
  const answers = [refresh("second", broken), refresh("third", () => respond(frames([]), "hang")), () => status(202)];
  const { agent, requests, run } = agentWith(answers, { headers: { Authorization: "first" } });
  const running = run();
  await until(() => requests.length === 2);
  await Promise.all([agent.abortRun(), running]);
  assert.deepEqual(requests.map(({ headers }) => headers.Authorization), ["first", "second", "third"]);
});

for (const code of [401, 403]) {
  test(`${code} at a rejoin is an error at once`, async () => {
    const { requests, run } = agentWith([broken, () => status(code), rest]);
    await assert.rejects(run(), { status: code });
    assert.equal(requests.length, 2);
  });
}

test("a stream that ends early is rejoined with no pause, as often as it makes progress", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const next = (url) => respond(frames([whole[after(url)]]));
  const { events, run } = agentWith([() => respond(frames([whole[0]])), next]);
  await run();
  assert.deepEqual(events, whole);
});

for (const [name, answer, error] of [
  ["no network", unreachable, /fetch failed/],
  ["404", () => status(404), { status: 404 }],
  ["401", () => status(401), { status: 401 }],
  ["a portal's page", () => new Response("<p>Sign in"), /not confirmed/],
]) {
  test(`a cancel that gets ${name} is reported, and can be tried again`, async () => {
    const answers = [() => respond(frames([whole[0]]), "hang"), answer];
    const { agent, events, requests, run } = agentWith(answers, { rejoinTimeout: 50 });
    const running = run();
    await until(() => events.length);
    await Promise.all([assert.rejects(agent.abortRun(), error), running]);
    assert.match(console.error.mock.calls[0].arguments[0], /could not be cancelled/);

    answers[1] = () => status(202);
    const before = requests.length;
    await Promise.all([agent.abortRun(), agent.abortRun()]);
    assert.equal(requests.length, before + 1);
  });
}

test("a cancel before the headers that gets 404 is reported", async () => {
  const { agent, requests, run } = agentWith([() => new Promise(() => {}), () => status(404)]);
  const running = run();
  await until(() => requests.length);
  await Promise.all([assert.rejects(agent.abortRun(), { status: 404 }), running]);
  assert(requests[0].signal.aborted);
});

test("times that make no sense are refused", () => {
  for (const times of [{ rejoinTimeout: -1 }, { rejoinTimeout: NaN }, { idleTimeout: 0 }]) {
    assert.throws(() => new ResumableAgent({ url: "/", ...times }), RangeError);
  }
});
