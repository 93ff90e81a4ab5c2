// Replays a recording of SSE through the official encoder, on loopback, until standard input ends.
// It prints its URL. Usage: node server.mjs RECORDING.sse
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { EventEncoder } from "@ag-ui/encoder";

import { lines } from "../official.mjs";

const events = lines(readFileSync(process.argv[2], "utf8"))
  .filter((line) => line.startsWith("data: "))
  .map((line) => JSON.parse(line.slice("data: ".length)));

const server = createServer(async (request, response) => {
  const input = RunAgentInputSchema.safeParse(await json(request));
  if (!input.success) {
    response.writeHead(400).end(input.error.message);
    return;
  }
  const encoder = new EventEncoder({ accept: request.headers.accept });
  response.writeHead(200, { "Content-Type": encoder.getContentType() });
  for (const event of events) response.write(encoder.encodeBinary(event));
  response.end();
});

server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}/`);
});
process.stdin.on("end", () => process.exit()).resume();
