// The official TypeScript codec, as an adapter for `agui-wire parity` and `agui-wire bench`.
import { createInterface } from "node:readline";
import { parseProtoStream } from "@ag-ui/client";
import { AGUIUnknownEventTypeError, decode, encode } from "@ag-ui/proto";
import { asapScheduler, lastValueFrom, scheduled, toArray } from "rxjs";

/** @typedef {"encode" | "decode" | "reencode"} Task */
/** @typedef {{ json: string, hex: string, chunks: string[], task: Task, inputs: string[], passes: number }} Request */

/** @type {Record<Task, (input: any) => any>} */
const codec = {
  encode: (text) => encode(JSON.parse(text)),
  decode: (bytes) => JSON.stringify(decode(bytes)),
  reencode: (bytes) => encode(decode(bytes)),
};

/** @type {Record<string, (request: Request) => object | Promise<object>>} */
const operations = {
  hello: () => ({ name: "@ag-ui/proto 1.0.5", supports: ["encode", "decode", "reencode", "split", "time"] }),
  encode: ({ json }) => ({ hex: toHex(codec.encode(json)) }),
  decode: ({ hex }) => ({ json: codec.decode(fromHex(hex)) }),
  reencode: ({ hex }) => ({ hex: toHex(codec.reencode(fromHex(hex))) }),
  split,
  time,
};

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  let reply;
  try {
    reply = (await operations[request.op]?.(request)) ?? { unsupported: "an unknown operation" };
  } catch (error) {
    if (error instanceof AGUIUnknownEventTypeError) reply = { unknown: true };
    // A TypeError is a slip in the code, not a judgement of the input.
    else reply = error instanceof TypeError ? { crashed: String(error) } : { refused: String(error) };
  }
  console.log(JSON.stringify({ id: request.id, ...reply }));
}

/**
 * The official client splits and decodes in one step, so its events are encoded again.
 * @param {Request} request
 */
async function split({ chunks }) {
  /** @type {any[]} The package does not export the enum that `type` belongs to. */
  const received = chunks.map((chunk) => ({ type: "data", data: fromHex(chunk) }));
  // The parser starts at once, so the chunks must wait until someone listens to it.
  const parsed = parseProtoStream(scheduled(received, asapScheduler));
  const events = await lastValueFrom(parsed.pipe(toArray()));
  return { frames: events.map((event) => toHex(encode(event))) };
}

/** @param {Request} request */
function time({ task, inputs, passes }) {
  if (!(task in codec)) return { unsupported: "an unknown task" };
  const prepared = task === "encode" ? inputs : inputs.map(fromHex);
  const seconds = Array.from({ length: passes }, () => {
    const start = performance.now();
    for (const input of prepared) codec[task](input);
    return (performance.now() - start) / 1000;
  });
  return { seconds };
}

/** @param {Uint8Array} bytes */
function toHex(bytes) {
  return Buffer.from(bytes).toString("hex");
}

/** @param {string} hex */
function fromHex(hex) {
  return Buffer.from(hex, "hex");
}
