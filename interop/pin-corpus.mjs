// Rewrites every expectation in corpus/ that comes from the official codec.
//
//   node pin-corpus.mjs           write the files
//   node pin-corpus.mjs --check   write nothing, and fail if a file would change
import { existsSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { decodeBytes, encodeText, lines } from "./official.mjs";

/** @typedef {{ name: string, json: string }} EncodeCase */
/** @typedef {{ name: string, hex: string, allowed?: string[], decoded?: string, why?: string, open?: object }} DecodeCase */

const CORPUS = new URL("../corpus/", import.meta.url);
/** The official encoder writes empty frames for `THINKING_*` events, so there is nothing to pin. */
const UNPINNED_TRACES = ["pydanticai0110-thinking.sse"];

const { check } = parseArgs({ options: { check: { type: "boolean" } } }).values;
// Many cases make the codec warn on purpose.
console.warn = () => {};

pinCases("encode.jsonl", pinEncodeCase);
pinCases("decode.jsonl", pinDecodeCase);
for (const name of readdirSync(new URL("traces", CORPUS))) {
  if (name.endsWith(".sse") && !UNPINNED_TRACES.includes(name)) pinTrace(`traces/${name}`);
}

/** @param {EncodeCase} encodeCase */
function pinEncodeCase({ name, json }) {
  const bytes = encodeText(json);
  const reading = decodeBytes(bytes);
  if (reading.verdict !== "event") throw new Error(`${name}: the codec cannot read its own bytes`);
  return { name, json, hex: bytes.toString("hex"), decoded: reading.decoded };
}

/**
 * A case with a `why` departs from the official decoder, so it keeps its own `allowed` and `decoded`.
 * Its `open` answers are ours too.
 * @param {DecodeCase} decodeCase
 */
function pinDecodeCase({ name, hex, allowed, decoded, why, open }) {
  const reading = decodeBytes(Buffer.from(hex, "hex"));
  const reference = reading.verdict;
  if (why !== undefined) return { name, hex, allowed, reference, decoded, why, open };
  if (allowed !== undefined && allowed.join() !== reference) {
    throw new Error(`${name}: the official verdict is "${reference}", and no "why" explains the difference`);
  }
  return { name, hex, allowed: [reference], reference, decoded: "decoded" in reading ? reading.decoded : undefined, open };
}

/**
 * @template Case
 * @param {string} path
 * @param {(testCase: Case) => object} pinCase
 */
function pinCases(path, pinCase) {
  const pinned = readLines(path).map((line) => `${asciiJson(pinCase(JSON.parse(line)))}\n`);
  pin(path, Buffer.from(pinned.join("")));
}

/**
 * Escapes all but ASCII, so that no editor or line reader can alter a case.
 * @param {object} value
 */
function asciiJson(value) {
  return JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @param {string} path An SSE file with each event on one `data: ` line. */
function pinTrace(path) {
  const frames = readLines(path)
    .filter((line) => line.startsWith("data: "))
    .flatMap((line) => {
      const event = encodeText(line.slice("data: ".length));
      if (event.length === 0) throw new Error(`${path}: the codec wrote an empty frame`);
      const header = Buffer.alloc(4);
      header.writeUInt32BE(event.length);
      return [header, event];
    });
  pin(path.replace(/\.sse$/, ".bin"), Buffer.concat(frames));
}

/** @param {string} path */
function readLines(path) {
  return lines(readFileSync(new URL(path, CORPUS), "utf8"));
}

/**
 * @param {string} path
 * @param {Buffer} content
 */
function pin(path, content) {
  const file = new URL(path, CORPUS);
  if (existsSync(file) && content.equals(readFileSync(file))) return;
  if (check) {
    console.error(`corpus/${path} is not what the official codec gives; run node interop/pin-corpus.mjs`);
    process.exitCode = 1;
  } else {
    writeFileSync(file, content);
    console.log(`pinned corpus/${path}`);
  }
}
