// Replays a recording of SSE through the official encoder, on loopback, until standard input ends.
// It prints its URL. Usage: node server.mjs RECORDING.sse
import { readFileSync } from "node:fs";

import { serve } from "../agent.mjs";
import { lines } from "../official.mjs";

const events = lines(readFileSync(process.argv[2], "utf8"))
  .filter((line) => line.startsWith("data: "))
  .map((line) => JSON.parse(line.slice("data: ".length)));

console.log(`${await serve(() => events)}/`);
process.stdin.on("end", () => process.exit()).resume();
