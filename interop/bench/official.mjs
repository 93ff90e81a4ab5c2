// The official codec on the JSON Lines from standard input.
//
//   node official.mjs frames   writes their frames
//   node official.mjs time     prints {"encode": seconds, "decode": seconds}, in memory and warmed up
import { readFileSync } from "node:fs";
import { decode, encode } from "@ag-ui/proto";

const PREFIX_BYTES = 4;
const TIMED_PASSES = 2;

/**
 * @param {string} line
 * @returns {Uint8Array}
 */
function toMessage(line) {
  return encode(JSON.parse(line));
}

/**
 * @param {Uint8Array} message
 * @returns {string}
 */
function toLine(message) {
  return JSON.stringify(decode(message));
}

/**
 * @param {Uint8Array} message
 * @returns {Buffer}
 */
function toFrame(message) {
  const frame = Buffer.alloc(PREFIX_BYTES + message.length);
  frame.writeUInt32BE(message.length);
  frame.set(message, PREFIX_BYTES);
  return frame;
}

/**
 * The best time for converting every item, after a warm-up on a tenth of them. No output is kept,
 * so the codec pays for no splitting, framing or I/O.
 *
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown} convert
 * @returns {number}
 */
function bestSeconds(items, convert) {
  for (const item of items.slice(0, items.length / 10)) convert(item);
  let best = Infinity;
  for (let pass = 0; pass < TIMED_PASSES; pass++) {
    const start = performance.now();
    for (const item of items) convert(item);
    best = Math.min(best, performance.now() - start);
  }
  return best / 1000;
}

/** @returns {string[]} */
function readLines() {
  return readFileSync(0, "utf8").split("\n").filter(Boolean);
}

const mode = process.argv[2];
if (mode === "frames") {
  process.stdout.write(Buffer.concat(readLines().map(toMessage).map(toFrame)));
} else if (mode === "time") {
  const lines = readLines();
  const encodeSeconds = bestSeconds(lines, toMessage);
  const decodeSeconds = bestSeconds(lines.map(toMessage), toLine);
  console.log(JSON.stringify({ encode: encodeSeconds, decode: decodeSeconds }));
} else {
  console.error("usage: node official.mjs frames|time < events.jsonl");
  process.exitCode = 2;
}
