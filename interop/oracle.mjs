// Runs the official codec over standard input, and answers each line with one line.
//
//   node oracle.mjs encode   JSON text → hex of the event, or "refused"
//   node oracle.mjs decode   hex of an event → JSON text, "unknown" or "malformed"
//
// The codec's warnings and the reasons for refusals go to standard error.
import { buffer } from "node:stream/consumers";
import { decodeBytes, encodeText, lines } from "./official.mjs";

const mode = process.argv[2];
if (process.argv.length !== 3 || (mode !== "encode" && mode !== "decode")) {
  console.error("usage: node oracle.mjs encode|decode < lines");
  process.exit(2);
}
const answer = mode === "encode" ? encodeLine : decodeLine;
for (const line of lines((await buffer(process.stdin)).toString())) {
  process.stdout.write(`${answer(line)}\n`);
}

/** @param {string} json */
function encodeLine(json) {
  try {
    return encodeText(json).toString("hex");
  } catch (error) {
    console.error(String(error));
    return "refused";
  }
}

/** @param {string} hex */
function decodeLine(hex) {
  // Buffer.from stops silently at a bad digit, which would pass for a verdict.
  if (hex.length % 2 !== 0 || /[^0-9a-f]/i.test(hex)) throw new Error("a line is not hex");
  const reading = decodeBytes(Buffer.from(hex, "hex"));
  return reading.verdict === "event" ? reading.decoded : reading.verdict;
}
