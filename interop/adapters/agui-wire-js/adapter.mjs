// The decoder of our package in js/, as an adapter for `agui-wire parity` and `agui-wire bench`.
// Build the package first: npm run --prefix js build
import { createInterface } from "node:readline";

// By URL, since the file does not exist yet when this one is type-checked.
const codec = await import(new URL("../../../js/dist/codec/index.js", import.meta.url).href);
const { DecodeError, EventReader, FrameReader, SSE, decodeEvent } = codec;

/** @typedef {{ hex: string, chunks: string[], task: string, inputs: string[], passes: number }} Request */

const options = { onWarning() {} };

/** @type {Record<string, (message: Buffer) => unknown>} */
const tasks = {
  decode: (message) => JSON.stringify(decodeEvent(message, options)),
  "read-protobuf": (message) => decodeEvent(message, options),
};

/**
 * The package writes nothing, and leaves the schema to the official client, so it has no `roundtrip`.
 * @type {Record<string, (request: Request) => object>}
 */
const operations = {
  hello: () => ({ name: "agui-wire for JavaScript", supports: ["decode", "split", "split-sse", "time"] }),
  decode({ hex }) {
    const event = decodeEvent(Buffer.from(hex, "hex"), options);
    return event ? { json: JSON.stringify(event) } : { unknown: true };
  },
  split({ chunks }) {
    /** @type {string[]} */
    const frames = [];
    feed(new FrameReader((/** @type {Buffer} */ message) => frames.push(Buffer.from(message).toString("hex"))), chunks);
    return { frames };
  },
  "split-sse"({ chunks }) {
    /** @type {string[]} */
    const events = [];
    // The reader splits and parses in one step, so its events are written again.
    feed(new EventReader(SSE, (/** @type {object} */ event) => events.push(JSON.stringify(event)), options), chunks);
    return { events };
  },
  time({ task, inputs, passes }) {
    const timed = tasks[task];
    if (!timed) return { unsupported: "it only decodes" };
    const messages = inputs.map((hex) => Buffer.from(hex, "hex"));
    const seconds = Array.from({ length: passes }, () => {
      const start = performance.now();
      for (const message of messages) timed(message);
      return (performance.now() - start) / 1000;
    });
    return { seconds };
  },
};

/**
 * @param {{ push(chunk: Uint8Array): void, end(): void }} reader
 * @param {string[]} chunks
 */
function feed(reader, chunks) {
  for (const chunk of chunks) reader.push(Buffer.from(chunk, "hex"));
  reader.end();
}

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  let reply;
  try {
    reply = operations[request.op]?.(request) ?? { unsupported: "an unknown operation" };
  } catch (error) {
    reply = { [error instanceof DecodeError ? "refused" : "crashed"]: String(error) };
  }
  console.log(JSON.stringify({ id: request.id, ...reply }));
}
