// The decoder and the readers. parity.test.mjs has the verdicts on single messages.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { EXACT_PROTOBUF, EventReader, FrameReader, PROTOBUF, SSE, decodeEvent, readEvents } from "agui-wire/codec";
import { ROOT, delimited, frame, frames, sse, text, wrapper } from "./support.mjs";

const quiet = { onWarning() {} };
const hex = (digits) => Buffer.from(digits, "hex");
const snapshot = (snapshot) => ({ type: "STATE_SNAPSHOT", snapshot });

/** A `STATE_SNAPSHOT` whose `Value` has these bytes, and a `Value` that is an object with these entries. */
const snapshotOf = (value) => delimited(7, hex("0a020806"), delimited(2, value));
const entry = (key, value = hex("0800")) => delimited(1, delimited(1, key), delimited(2, value));
const objectOf = (entries) => delimited(5, Buffer.concat(entries));

/** The events of a body that comes in pieces of `size`, all in one buffer that is overwritten each time. */
function read(type, body, { size = body.length, events = [], ...options } = {}) {
  const reader = new EventReader(type, (event) => events.push(event), { ...quiet, ...options });
  const buffer = Buffer.alloc(size);
  for (let at = 0; at < body.length; at += size) {
    reader.push(buffer.subarray(0, body.copy(buffer, 0, at, at + size)));
    buffer.fill(255);
    reader.push(buffer.subarray(0, 0));
  }
  reader.end();
  return events;
}

/** Each way in which an event can travel. */
const BINDINGS = {
  frames: [PROTOBUF, frames],
  wrappers: [EXACT_PROTOBUF, (events) => frames(events.map((event) => wrapper(JSON.stringify(event))))],
  SSE: [SSE, sse],
};

for (const name of ["langgraph-raw", "langgraph-interrupt", "pydanticai-tools"]) {
  test(`the recording ${name} is the same on both bindings, in pieces of any size`, () => {
    const [binary, lines] = ["bin", "sse"].map((form) => readFileSync(`${ROOT}corpus/traces/${name}.${form}`));
    const expected = `${lines}`.trim().split("\n\n").map((line) => JSON.parse(line.slice("data:".length)));
    for (const size of [1, 3, 4, 5, 61, 4096, 1 << 20]) {
      assert.deepEqual(read(SSE, lines, { size }), expected);
      assert.deepEqual(read(PROTOBUF, binary, { size }).map(({ type }) => type), expected.map(({ type }) => type));
      assert.deepEqual(read(PROTOBUF, binary, { size }), read(PROTOBUF, binary));
    }
  });
}

test("SSE may have any line ends, a byte order mark, comments, other fields and several data lines", () => {
  const lines = ['\uFEFFdata:{"type":', ": é", "id: 1", "data", 'data:  "A"}', "", "", "event: x", "datum: 1", "", 'data: {"type":"B\u2028"}', "", ""];
  for (const end of ["\n", "\r", "\r\n"]) {
    const body = Buffer.from(lines.join(end));
    for (let size = 1; size <= body.length; size++) assert.deepEqual(read(SSE, body, { size }), [{ type: "A" }, { type: "B\u2028" }]);
  }
});

test("SSE that is not UTF-8, not JSON or no event is malformed", () => {
  for (const data of ['{"type":"\xff"}', "{]", "", "[DONE]", "null", "[]", '{"type":""}', '{"type":1}']) {
    assert.throws(() => read(SSE, Buffer.from(`data: ${data}\n\n`, "latin1")), { name: "DecodeError", kind: "malformed" }, data);
  }
});

for (const [name, [type, encode]] of Object.entries(BINDINGS)) {
  test(`${name}: a body that ends inside an event is truncated, after the events before it`, () => {
    const [first, second] = text("m", "bær 🚆");
    const body = encode([first, second]);
    // SSE's last event needs no blank line, and less than `data` is an unknown field.
    const [from, to] = type === SSE ? [4, 2] : [1, 0];
    for (let cut = encode([first]).length + from; cut < body.length - to; cut++) {
      const events = [];
      assert.throws(() => read(type, body.subarray(0, cut), { events }), { kind: "truncated" });
      assert.deepEqual(events, [first]);
    }
  });

  test(`${name}: an event may be over 10 MiB, and not over 32`, () => {
    const event = snapshot("潮".repeat(4 << 20));
    assert.deepEqual(read(type, encode([event]), { size: 1 << 16 }), [event]);
    assert.throws(() => read(type, encode([snapshot("x".repeat(32 << 20))]), { size: 1 << 16 }), { kind: "limit" });
  });

  test(`${name}: the limit on size counts an event's own bytes exactly`, () => {
    const body = encode([snapshot("é".repeat(99))]);
    const maxEventSize = body.length - (type === SSE ? "data: \n\n".length : 4);
    for (const size of [1, body.length]) {
      assert.equal(read(type, body, { size, maxEventSize }).length, 1);
      assert.throws(() => read(type, body, { size, maxEventSize: maxEventSize - 1 }), { kind: "limit", message: /maxEventSize/ });
    }
  });

  test(`${name}: an open value may be 128 deep wherever it is, and no deeper`, () => {
    const nest = (levels) => (levels ? (levels % 2 ? { a: nest(levels - 1) } : [nest(levels - 1)]) : 1);
    const places = [
      snapshot,
      (value) => ({ type: "STATE_DELTA", delta: [{ op: "add", path: "", value }] }),
      (metadata) => ({ type: "MESSAGES_SNAPSHOT", messages: [{ id: "m", role: "user", content: [{ type: "text", text: "", metadata }] }] }),
      (value) => ({ type: "ACTIVITY_SNAPSHOT", messageId: "m", activityType: "a", content: Array.isArray(value) ? { a: value[0] } : value }),
    ];
    for (const place of places) {
      assert.deepEqual(read(type, encode([place(nest(128))])), [place(nest(128))]);
      assert.throws(() => read(type, encode([place(nest(129))])), { kind: "limit", message: /maxDepth/ });
      assert.equal(read(type, encode([place(nest(129))]), { maxDepth: 129 }).length, 1);
    }
  });

  test(`${name}: a value counts as one element, and an entry of a protocol list as ten`, () => {
    const body = encode([{ type: "STATE_DELTA", delta: [{ op: "add", path: "", value: [1, 2, "a", { b: null }] }] }]);
    assert.equal(read(type, Buffer.concat([body, body]), { maxElements: 16 }).length, 2);
    assert.throws(() => read(type, body, { maxElements: 15 }), { kind: "limit", message: /maxElements/ });
  });

  // If each byte cost as much as those before it, this would take hours.
  test(`${name}: a large event may come a byte at a time`, () => {
    const event = snapshot("x".repeat(1 << 20));
    assert.deepEqual(read(type, encode([event]), { size: 1 }), [event]);
  });
}

test("the messages of a FrameReader can be kept", () => {
  const expected = text("m", "a", "bb").map((event) => new Uint8Array(frames([event]).subarray(4)));
  const messages = [];
  const reader = new FrameReader((message) => messages.push(message));
  for (const byte of Buffer.concat(expected.map(frame))) reader.push(Uint8Array.of(byte));
  reader.end();
  assert.deepEqual(messages, expected);
});

test("what can never fit is refused before the rest of it comes", () => {
  for (const reader of [new EventReader(PROTOBUF, assert.fail), new FrameReader(assert.fail)]) {
    reader.push(hex("0200"));
    assert.throws(() => reader.push(hex("0001")), { kind: "limit" });
    assert.throws(() => reader.push(hex("00")), { kind: "limit" });
  }
  for (const endless of ["x", "data\n", "data:1\n:x\n:x\n"]) {
    const reader = new EventReader(SSE, assert.fail, { maxEventSize: 1000 });
    assert.throws(() => reader.push(Buffer.from(endless.repeat(100_000))), { kind: "limit" });
  }
  assert.throws(() => decodeEvent(snapshotOf(hex("0800")), { maxEventSize: 9 }), { kind: "limit" });
  assert.throws(() => decodeEvent(snapshotOf(hex("0800")), { maxDepth: NaN }), RangeError);
});

test("nesting that would overflow the stack is past the limit, however high that is set", () => {
  let value = hex("0800");
  for (let level = 0; level < 3000; level++) value = level % 2 ? objectOf([entry("", value)]) : delimited(6, delimited(1, value), hex("1000"));
  const json = `{"type":"A","input":${'{"input":'.repeat(50_000)}1${"}".repeat(50_001)}`;
  for (const [type, body] of [[PROTOBUF, frame(snapshotOf(value))], [SSE, Buffer.from(`data: ${json}\n\n`)]]) {
    assert.throws(() => read(type, body, { maxDepth: Infinity }), { kind: "limit" });
  }
});

test("many occurrences of one message merge in linear time", () => {
  const keys = Array.from({ length: 100_000 }, (_, index) => `k${index}`);
  const message = Buffer.concat(keys.map((key) => snapshotOf(objectOf([entry(key)]))));
  assert.deepEqual(Object.keys(decodeEvent(message).snapshot), keys);
});

test("every key is plain data, in an object of any width", () => {
  const special = ["__proto__", "constructor", "toString", "", "_", "1000", "4294967294", "7"];
  for (const width of [0, 30]) {
    const keys = [...special, ...Array.from({ length: width }, (_, index) => `k${index}`)];
    const message = snapshotOf(objectOf(keys.map((key) => entry(key, objectOf([entry("polluted")])))));
    const expected = JSON.parse(`{${keys.map((key) => `"${key}":{"polluted":null}`)}}`);
    for (let again = 0; again < 20; again++) assert.deepEqual(decodeEvent(message).snapshot, expected);
  }
  assert(!("polluted" in {}));
});

test("objects with one large index as their key take little memory", () => {
  const item = delimited(1, objectOf([entry("1000")]));
  const message = snapshotOf(delimited(6, Buffer.concat(Array(50_000).fill(item))));
  const before = process.memoryUsage().heapUsed;
  const event = decodeEvent(message);
  const each = (process.memoryUsage().heapUsed - before) / event.snapshot.length;
  assert(each < 2000, `${each} bytes`);
});

test("a string is what a strict TextDecoder makes of it, with a leading byte order mark kept", () => {
  const oracle = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
  const attempt = (work) => {
    try {
      return work();
    } catch (error) {
      assert.match(error.message, /utf-8/i);
    }
  };
  const edges = [0, 0x41, 0x7f, 0x80, 0x9f, 0xa0, 0xbb, 0xbf, 0xc0, 0xc1, 0xc2, 0xdf, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xff];
  const triples = edges.flatMap((a) => edges.flatMap((b) => edges.map((c) => [a, b, c])));
  const strings = [...triples, ...triples.map((triple) => [0xf0, ...triple]), ...edges.flatMap((a) => [[a], [0xc3, a]])];
  for (const [index, bytes] of strings.entries()) {
    const string = Buffer.concat([Buffer.from(bytes), Buffer.from("a".repeat(index % 5 ? 0 : index % 70))]);
    // What follows the string would continue a character that is cut short.
    const message = snapshotOf(Buffer.concat([delimited(3, string), hex("80800100")]));
    assert.equal(attempt(() => decodeEvent(message).snapshot), attempt(() => oracle.decode(string)), `${bytes}`);
  }
  for (const length of [1, 100]) assert.equal(decodeEvent(snapshotOf(delimited(3, "\uFEFF".repeat(length)))).snapshot.length, length);
});

test("strings that differ in one byte, or only in length, are never taken for each other", () => {
  const strings = [];
  for (let length = 0; length <= 70; length++) {
    for (const fill of ["a", "\0"]) {
      strings.push(fill.repeat(length));
      for (let at = 0; at < length; at++) strings.push(`${fill.repeat(at)}b${fill.repeat(length - at - 1)}`, fill.repeat(length));
    }
  }
  const event = snapshot(strings.map((string) => ({ [string]: string })));
  assert.deepEqual(read(PROTOBUF, frames([event, event])), [event, event]);
});

test("only our own media type has wrappers, and what they hold is not unwrapped again", () => {
  const newer = { type: "NEWER", id: 1, more: null };
  const own = wrapper(JSON.stringify(newer));
  const others = [{ ...own, timestamp: 1 }, { ...own, event: 1 }, { ...own, source: "x" }];
  assert.deepEqual(read(EXACT_PROTOBUF, frames([own, wrapper(JSON.stringify(own)), ...others])), [newer, own, ...others]);
  assert.deepEqual(read(PROTOBUF, frames([own])), [own]);
  assert.deepEqual(read(`${EXACT_PROTOBUF.toUpperCase()}; a=b`, frames([own])), [newer]);
  assert.deepEqual(read(EXACT_PROTOBUF, sse([own])), [own]);
  assert.deepEqual(decodeEvent(frames([own]).subarray(4)), newer);
});

test("what is newer is skipped with a warning, from which the application may decode", () => {
  const [start] = text("m");
  const newerField = Buffer.concat([frames([start]).subarray(4), hex("a01f01")]);
  const newerPart = delimited(22, hex("0a020815"), delimited(7, hex("4a00")));
  const body = Buffer.concat([frame(hex("a21f00")), frame(newerField), frame(newerPart), frames([start])]);
  const heard = [];
  const onWarning = (message) => heard.push(message) && decodeEvent(snapshotOf(hex("0800")));
  const events = read(PROTOBUF, body, { onWarning, onSkipped: () => heard.push("skipped") });
  assert.deepEqual(events, [start, { type: "TOOL_CALL_RESULT", messageId: "", toolCallId: "", content: [] }, start]);
  assert.match(heard.join("|"), /^An event .*\|skipped\|A field .*\|A content part [^|]*$/);
});

test("by default each kind of warning is logged once", (t) => {
  t.mock.method(console, "warn", () => {});
  for (let again = 0; again < 3; again++) assert.equal(decodeEvent(hex("a21f00")), undefined);
  assert.equal(console.warn.mock.callCount(), 1);
});

test("a reader that has failed delivers nothing more", () => {
  const reader = new EventReader(PROTOBUF, assert.fail);
  for (const step of [() => reader.push(frame(hex("ff"))), () => reader.push(frames(text("m"))), () => reader.end()]) {
    assert.throws(step, { kind: "malformed" });
  }
});

test("readEvents gives a response's events, then its fault, and hangs up when it is left", async () => {
  const events = text("m", "Hei");
  const respond = (body, status) => new Response(body, { status, headers: { "Content-Type": PROTOBUF } });
  const collect = async (response, seen = []) => {
    for await (const event of readEvents(response)) seen.push(event);
    return seen;
  };
  assert.deepEqual(await collect(respond(frames(events))), events);
  assert.deepEqual(await collect(respond(sse(events).subarray(0, -2))), events);
  await assert.rejects(collect(respond("Who?", 401)), { status: 401 });
  const seen = [];
  await assert.rejects(collect(respond(Buffer.concat([frames(events), frame(hex("ff"))])), seen), { kind: "malformed" });
  assert.deepEqual(seen, events);

  let isCancelled = false;
  const endless = new ReadableStream({ pull: (stream) => stream.enqueue(frames(events)), cancel: () => void (isCancelled = true) });
  for await (const event of readEvents(respond(endless))) if (event) break;
  assert(isCancelled);
});
