// The official codec, `@ag-ui/proto`, in the terms of the corpus: JSON texts, bytes and verdicts.
import { AGUIUnknownEventTypeError, decode, encode } from "@ag-ui/proto";

/** @typedef {{ verdict: "event", decoded: string } | { verdict: "unknown" | "malformed" }} Reading */

/**
 * Encodes one event, without a length prefix.
 * @param {string} json
 * @returns {Buffer}
 */
export function encodeText(json) {
  return Buffer.from(encode(JSON.parse(json)));
}

/**
 * Judges the bytes of one event, without a length prefix.
 * @param {Uint8Array} bytes
 * @returns {Reading}
 */
export function decodeBytes(bytes) {
  let event;
  try {
    event = decode(bytes);
  } catch (error) {
    return { verdict: error instanceof AGUIUnknownEventTypeError ? "unknown" : "malformed" };
  }
  return { verdict: "event", decoded: stringify(event) };
}

/**
 * Like `JSON.stringify`, but keeps the sign of zero, which the wire carries.
 * The fraction stops parsers that have integers from reading it as 0.
 * @param {unknown} value
 * @returns {string}
 */
function stringify(value) {
  if (Object.is(value, -0)) return "-0.0";
  if (Array.isArray(value)) return `[${Array.from(value, stringify).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  const members = Object.entries(value)
    .filter(([, member]) => member !== undefined)
    .map(([key, member]) => `${JSON.stringify(key)}:${stringify(member)}`);
  return `{${members.join(",")}}`;
}

/**
 * Splits at LF alone, since JSON texts may hold other line breaks.
 * @param {string} text
 * @returns {string[]}
 */
export function lines(text) {
  return text === "" ? [] : text.replace(/\n$/, "").split("\n");
}
