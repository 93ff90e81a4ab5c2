// The official TypeScript codec, with the encoder's frames and the client's two parsers, as an adapter
// for `agui-wire parity` and `agui-wire bench`.
import { createInterface } from "node:readline";
import { parseProtoStream, parseSSEStream } from "@ag-ui/client";
import { EventEncoder } from "@ag-ui/encoder";
import { AGUI_MEDIA_TYPE, AGUIUnknownEventTypeError, decode, encode } from "@ag-ui/proto";
import { asapScheduler, lastValueFrom, scheduled, toArray } from "rxjs";

/** @typedef {{ json: string, hex: any, chunks: string[], task: string, inputs: string[], passes: number }} Request */

const encoder = new EventEncoder({ accept: AGUI_MEDIA_TYPE });

/**
 * For each task: what is done to an input before the clock starts, and what is timed.
 * @type {Record<string, [(input: string) => any, (prepared: any) => any]>}
 */
const tasks = {
  encode: [String, (text) => encode(JSON.parse(text))],
  decode: [fromHex, (bytes) => JSON.stringify(decode(bytes))],
  reencode: [fromHex, (bytes) => encode(decode(bytes))],
  "read-protobuf": [fromHex, decode],
  "write-protobuf": [JSON.parse, encode],
};

/** @type {Record<string, (request: Request) => object | Promise<object>>} */
const operations = {
  hello: () => ({ name: "@ag-ui/proto 1.0.5", supports: Object.keys(operations).slice(1) }),
  encode: ({ json }) => ({ hex: toHex(encode(JSON.parse(json))) }),
  decode: ({ hex }) => ({ json: JSON.stringify(decode(fromHex(hex))) }),
  reencode: ({ hex }) => ({ hex: toHex(encode(decode(fromHex(hex)))) }),
  // The client splits and decodes in one step, so its events are written again.
  split: async ({ chunks }) => ({ frames: (await parse(parseProtoStream, chunks)).map((event) => toHex(encode(event))) }),
  "split-sse": async ({ chunks }) => ({ events: (await parse(parseSSEStream, chunks)).map((event) => JSON.stringify(event)) }),
  frame: ({ hex }) => ({ hex: hex.map(fromHex).map(decode).map(encoder.encodeBinary, encoder).map(toHex).join("") }),
  time,
};

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  let reply;
  try {
    reply = (await operations[request.op]?.(request)) ?? { unsupported: "an unknown operation" };
  } catch (error) {
    if (error instanceof AGUIUnknownEventTypeError) reply = { unknown: true };
    // In a reader, a TypeError is a slip in the code. The encoder throws one for some invalid events.
    else reply = error instanceof TypeError && request.op !== "encode" ? { crashed: String(error) } : { refused: String(error) };
  }
  console.log(JSON.stringify({ id: request.id, ...reply }));
}

/**
 * @param {typeof parseSSEStream} parser
 * @param {string[]} chunks
 */
function parse(parser, chunks) {
  /** @type {any[]} The package does not export the enum that `type` belongs to. */
  const received = chunks.map((chunk) => ({ type: "data", data: fromHex(chunk) }));
  // The parser starts at once, so the chunks must wait until someone listens to it.
  return lastValueFrom(parser(scheduled(received, asapScheduler)).pipe(toArray()));
}

/** @param {Request} request */
function time({ task, inputs, passes }) {
  if (!(task in tasks)) return { unsupported: "an unknown task" };
  const [prepare, timed] = tasks[task];
  const prepared = inputs.map((input) => prepare(input));
  const seconds = Array.from({ length: passes }, () => {
    const start = performance.now();
    for (const input of prepared) timed(input);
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
