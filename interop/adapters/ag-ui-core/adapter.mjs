// The official TypeScript schemas, as an adapter for `agui-wire parity` and `agui-wire bench`.
import { createInterface } from "node:readline";
import { EventType } from "@ag-ui/core";
import { EventSchemas } from "@ag-ui/core/schemas";

const read = (/** @type {string} */ text) => EventSchemas.parse(JSON.parse(text));
const roundtrip = (/** @type {string} */ text) => JSON.stringify(read(text));

// The official client skips such an event before it applies the schemas.
const isNewer = (/** @type {any} */ event) => typeof event?.type === "string" && !Object.hasOwn(EventType, event.type);

/**
 * For each task: what is done to an input before the clock starts, and what is timed.
 * @type {Record<string, [(input: string) => any, (prepared: any) => any]>}
 */
const tasks = {
  roundtrip: [String, roundtrip],
  "read-json": [String, read],
  "write-json": [read, JSON.stringify],
};

/** @param {{ op: string, json: string, task: string, inputs: string[], passes: number }} request */
function answer({ op, json, task, inputs, passes }) {
  if (op === "hello") return { name: "@ag-ui/core 1.0.5", supports: ["roundtrip", "time"] };
  if (op === "roundtrip") return isNewer(JSON.parse(json)) ? { unknown: true } : { json: roundtrip(json) };
  if (op !== "time" || !(task in tasks)) return { unsupported: "an unknown operation or task" };
  const [prepare, timed] = tasks[task];
  const prepared = inputs.map((input) => prepare(input));
  const seconds = [];
  while (seconds.length < passes) {
    const start = performance.now();
    for (const input of prepared) timed(input);
    seconds.push((performance.now() - start) / 1000);
  }
  return { seconds };
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  let reply;
  try {
    reply = answer(request);
  } catch (error) {
    // A ZodError's own text is many lines of JSON.
    reply = { refused: String(error).replace(/\s+/g, " ") };
  }
  console.log(JSON.stringify({ id: request.id, ...reply }));
}
