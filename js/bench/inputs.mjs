// The runs that the benchmark reads: the program's workloads, recordings, and others unlike them.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { PROGRAM, ROOT, finished, started, text } from "../test/support.mjs";

/** About this much of each workload's JSON is used, so that many short passes fit in a minute. */
const BYTES = 300_000;

const ids = { threadId: "t", runId: "r" };
const run = (events) => [started(ids), ...events, finished(ids)];
const times = (length, make) => Array.from({ length }, (_, index) => make(index));

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const hex = (length) => times(length, () => Math.floor(16 * random()).toString(16)).join("");
const hanzi = (length) => String.fromCharCode(...times(length, () => 0x4e00 + Math.floor(3000 * random() ** 2)));

/** The workload up to the first place past `BYTES` where nothing is open. */
function workload(name) {
  const folder = `${ROOT}target/workloads`;
  if (!existsSync(`${folder}/${name}.jsonl`)) execFileSync(PROGRAM, ["bench", "--workload", name, "--export", folder]);
  const events = [];
  let [size, open] = [0, 0];
  for (const line of readFileSync(`${folder}/${name}.jsonl`, "utf8").split("\n").slice(1)) {
    const { type } = events[events.push(JSON.parse(line)) - 1];
    open += /_START(ED)?$/.test(type) - /_(END|FINISHED)$/.test(type);
    if ((size += line.length) > BYTES && !open) return run(events);
  }
}

function trace(name) {
  const lines = readFileSync(`${ROOT}corpus/traces/${name}.sse`, "utf8").split("\n");
  return lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice("data:".length)));
}

/** Words that seldom repeat, unlike those of the workloads. */
const words = readFileSync(`${ROOT}docs/wire.md`, "utf8").match(/\s*\S{1,9}/g);
const prose = (length) => times(length, () => words[Math.floor(words.length * random())]).join("");
const snapshot = (snapshot) => run([{ type: "STATE_SNAPSHOT", snapshot }]);
const message = (index) => ({ id: hex(32), role: index % 2 ? "assistant" : "user", content: prose(index % 2 ? 150 : 15) });

/** Each gives the events of one whole run. */
export const INPUTS = {
  tokens: () => workload("tokens"),
  agent: () => workload("agent"),
  state: () => workload("state"),
  media: () => workload("media"),
  "LangGraph, raw": () => trace("langgraph-raw"),
  "LangGraph, tools": () => trace("langgraph-tools"),
  "Pydantic AI": () => trace("pydanticai-text"),
  "a short reply": () => run(text(hex(32), ...words.slice(0, 30))),
  "Chinese tokens": () => run(text(hex(32), ...times(2000, (index) => hanzi(1 + (index % 3))))),
  "200 messages": () => run([{ type: "MESSAGES_SNAPSHOT", messages: times(200, message) }]),
  floats: () => snapshot(times(8, () => times(1536, random))),
  "rows by id": () => snapshot(Object.fromEntries(times(1500, (n) => [hex(24), { name: prose(3), n, done: n % 3 === 0 }]))),
  "wide rows": () => snapshot(times(300, (n) => Object.fromEntries(times(30, (at) => [`column_${at}`, at % 2 ? n : prose(1)])))),
};
