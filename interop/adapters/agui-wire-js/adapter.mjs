// The decoder of our package in js/, as an adapter for `agui-wire parity` and `agui-wire bench`.
// Build the package first: npm run --prefix js build
import { createInterface } from "node:readline";

// By URL, since the file does not exist yet when this one is type-checked.
const { DecodeError, FrameReader, decodeEvent } = await import(new URL("../../../js/dist/codec/index.js", import.meta.url).href);

/** @typedef {{ hex: string, chunks: string[], task: string, inputs: string[], passes: number }} Request */

const options = { onWarning() {} };

/** @type {Record<string, (request: Request) => object>} */
const operations = {
  hello: () => ({ name: "agui-wire for JavaScript", supports: ["decode", "split", "time"] }),
  decode({ hex }) {
    const event = decodeEvent(Buffer.from(hex, "hex"), options);
    return event ? { json: JSON.stringify(event) } : { unknown: true };
  },
  split({ chunks }) {
    /** @type {string[]} */
    const frames = [];
    const reader = new FrameReader((/** @type {Buffer} */ message) => frames.push(Buffer.from(message).toString("hex")));
    for (const chunk of chunks) reader.push(Buffer.from(chunk, "hex"));
    reader.end();
    return { frames };
  },
  time({ task, inputs, passes }) {
    if (task !== "decode") return { unsupported: "it only decodes" };
    const messages = inputs.map((hex) => Buffer.from(hex, "hex"));
    const seconds = Array.from({ length: passes }, () => {
      const start = performance.now();
      for (const message of messages) JSON.stringify(decodeEvent(message, options));
      return (performance.now() - start) / 1000;
    });
    return { seconds };
  },
};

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
