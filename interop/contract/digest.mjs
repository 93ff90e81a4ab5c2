// The digest of docs/interrupts.md, built on JavaScript's own parser, number printer and sort.
// Each line in is the JSON of [name, arguments]. Each line out is the digest, and the form taken.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

import { lines } from "../official.mjs";

const STRING = /"(?:[^"\\]|\\.)*"/gs;
const NUMBER = /(-?)(\d+)(?:\.(\d+))?(?:e([+-]?\d+))?/gi;

/**
 * RFC 8785.
 * @param {unknown} value
 * @returns {string}
 */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${canonical(member)}`).join(",")}}`;
}

/**
 * The exact value of each number in a JSON text, its keys' count, and nothing of their order.
 * @param {string} json
 * @returns {string}
 */
function contents(json) {
  const bare = json.replace(STRING, "");
  const numbers = Array.from(bare.matchAll(NUMBER), ([, sign, whole, fraction = "", exponent = "0"]) => {
    let [digits, power] = [BigInt(whole + fraction), BigInt(exponent) - BigInt(fraction.length)];
    while (digits !== 0n && digits % 10n === 0n) [digits, power] = [digits / 10n, power + 1n];
    return digits === 0n ? `${sign}0` : `${sign}${digits}e${power}`;
  });
  return `${numbers.sort().join()} ${bare.split(":").length}`;
}

/**
 * @param {string} text
 * @returns {{ arguments: unknown } | { argumentsText: string }}
 */
function form(text) {
  try {
    const parsed = JSON.parse(text);
    const isWhole = (text.match(STRING) ?? []).every((string) => !/\p{Surrogate}/u.test(JSON.parse(string)));
    if (isWhole && contents(text) === contents(canonical(parsed))) return { arguments: parsed };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  return { argumentsText: text };
}

for (const line of lines(readFileSync(0, "utf8"))) {
  const [name, text] = JSON.parse(line);
  const taken = form(text);
  const hash = createHash("sha256").update(canonical({ name, ...taken }));
  console.log(`sha256:${hash.digest("hex")} ${Object.keys(taken)[0]}`);
}
