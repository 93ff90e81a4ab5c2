// Reads frames from standard input under the label of SSE, as an agent that sets its own label sends
// them, and prints their events. It also gives the decoder what it must refuse.
// Usage: node decoder.mjs PACKAGE, where PACKAGE is the folder of our package, built.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";

const { EventReader, FrameReader, PROTOBUF, SSE, readEvents } = createRequire(`${process.argv[2]}/`)("agui-wire/codec");

async function read(body, type) {
  const events = [];
  for await (const event of readEvents(new Response(body, { headers: { "Content-Type": type } }))) events.push(event);
  return events;
}

await assert.rejects(read("<p>Sign in</p>", "text/html"), { kind: "malformed", message: /text\/html/ });
assert.deepEqual(await read('data: {"type":"A"}\n\n', "text/plain"), [{ type: "A" }]);
assert.deepEqual(await read(": nothing\n\n", SSE), []);
for (const chunk of [new ArrayBuffer(8), "data: {}\n\n"]) {
  assert.throws(() => new EventReader(PROTOBUF, assert.fail).push(chunk), TypeError);
  assert.throws(() => new FrameReader(assert.fail).push(chunk), TypeError);
}
console.log(JSON.stringify(await read(await buffer(process.stdin), SSE)));
