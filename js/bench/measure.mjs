// The timed code, which runs as it is on Node and in Chromium. All input is in memory, and main.mjs gives `cpuTime`.
import { HttpAgent } from "@ag-ui/client";
import { decode, encode } from "@ag-ui/proto";
import { EXACT_PROTOBUF, EventReader, ResumableAgent, SSE, decodeEvent } from "agui-wire";

const CHUNK = 64 << 10;
const MOST_ROUNDS = 50;

function frame(message) {
  const bytes = new Uint8Array(4 + message.length);
  new DataView(bytes.buffer).setUint32(0, message.length);
  bytes.set(message, 4);
  return bytes;
}

async function inChunks(pieces) {
  const whole = await new Blob(pieces).arrayBuffer();
  return Array.from({ length: Math.ceil(whole.byteLength / CHUNK) }, (_, n) => new Uint8Array(whole.slice(n * CHUNK, (n + 1) * CHUNK)));
}

/** The least that a reader of SSE must do. It knows that every event is one `data` line. */
function parseSse(chunks, take) {
  const decoder = new TextDecoder();
  let rest = "";
  for (const chunk of chunks) {
    const text = decoder.decode(chunk, { stream: true });
    let at = 0;
    for (let end; (end = text.indexOf("\n", at)) >= 0; at = end + 1) {
      if (rest || end > at) take(JSON.parse((rest + text.slice(at, end)).slice("data: ".length)));
      rest = "";
    }
    rest += text.slice(at);
  }
}

function readFrames(chunks, take) {
  const reader = new EventReader(EXACT_PROTOBUF, take);
  for (const chunk of chunks) reader.push(chunk);
  reader.end();
}

/** The response has a location, so our agent also watches it for silence, as behind a gateway. */
async function run(Agent, type, chunks) {
  let at = 0;
  const body = new ReadableStream({ pull: (stream) => (at < chunks.length ? stream.enqueue(chunks[at++]) : stream.close()) });
  const headers = { "Content-Type": type, "Agui-Run-Location": "/agui-runs/1" };
  const agent = new Agent({ url: "/", fetch: async () => new Response(body, { headers }) });
  await agent.runAgent();
  return [agent.messages, agent.state];
}

/** Our decoder remembers short strings. This pushes them out, so that no pass gains from the one before. */
const strangers = encode({
  type: "STATE_SNAPSHOT",
  snapshot: Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`k${n}`, `v${n}`])),
});

function assertAllAgree(results) {
  const byKey = ([a], [b]) => (a < b ? -1 : 1);
  const sorted = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(byKey)) : value);
  if (new Set(results.map((result) => JSON.stringify(result, sorted))).size > 1) throw new Error("The contestants' results differ.");
}

/**
 * Each contestant's best result of `time`. They take turns, for at least `rounds` each, and for as many
 * more as its best fits into `budget` ms. So a busy machine makes this longer, and not less thorough.
 */
async function race(contestants, rounds, budget, time) {
  const best = {};
  const waiting = Object.entries(contestants).map(([name, work]) => ({ name, work, done: 0 }));
  for (let turn; (turn = waiting.shift()); ) {
    decodeEvent(strangers);
    best[turn.name] = Math.min(best[turn.name] ?? Infinity, await time(turn.work));
    if (++turn.done < Math.max(rounds, Math.min(budget / best[turn.name], MOST_ROUNDS))) waiting.push(turn);
  }
  return best;
}

/**
 * This thread's time for the work, in ms. The clock also counts the pauses of a busy machine, and
 * `cpuTime` its own cost or other threads, so the lesser is the nearer.
 */
async function cpuOf(work) {
  const [cpu, start] = [await globalThis.cpuTime(), performance.now()];
  const pending = work();
  if (pending) await pending;
  return Math.min(performance.now() - start, (await globalThis.cpuTime()) - cpu);
}

/** Holds the latest event, so that the compiler cannot leave out building it. */
const keep = (event) => void (keep.latest = event);

/** The bytes of each event on both bindings, and the same in chunks. */
async function prepare(json) {
  const events = JSON.parse(json);
  const messages = events.map(encode);
  const live = { frames: messages.map(frame), sse: events.map((event) => new TextEncoder().encode(`data: ${JSON.stringify(event)}\n\n`)) };
  return { messages, live, frames: await inChunks(live.frames), sse: await inChunks(live.sse) };
}

/** The ms that each takes to decode the events in this JSON text. */
export async function decoding(json) {
  const { messages, frames, sse } = await prepare(json);
  const contestants = {
    ours: (take) => readFrames(frames, take),
    sse: (take) => parseSse(sse, take),
    official: (take) => messages.forEach((message) => take(decode(message))),
  };
  const eventsOf = (work, events = []) => (work((event) => events.push(event)), events);
  assertAllAgree(Object.values(contestants).map((work) => eventsOf(work)));
  return race(contestants, 8, 150, (work) => cpuOf(() => work(keep)));
}

/** The ms of CPU that each takes for the whole run. */
export async function runs(json) {
  const { live, frames, sse } = await prepare(json);
  const contestants = {
    ours: () => run(ResumableAgent, EXACT_PROTOBUF, frames),
    stock: () => run(HttpAgent, SSE, sse),
    oursLive: () => run(ResumableAgent, EXACT_PROTOBUF, live.frames),
    stockLive: () => run(HttpAgent, SSE, live.sse),
  };
  assertAllAgree(await Promise.all(Object.values(contestants).map((work) => work())));
  // A short run is repeated, since reading Chromium's CPU time takes some of it.
  const repeats = Math.ceil(400_000 / (json.length + 100 * live.sse.length + 10_000));
  const repeat = async (work) => {
    for (let done = 0; done < repeats; done++) await work();
  };
  const best = await race(contestants, 5, 200, (work) => cpuOf(() => repeat(work)));
  return Object.fromEntries(Object.entries(best).map(([name, time]) => [name, time / repeats]));
}
