// An agent on the official schemas and encoder, for `agui-wire conform URL`. Usage: node server.mjs
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { EventType } from "@ag-ui/core";
import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { EventEncoder } from "@ag-ui/encoder";

const server = createServer(async (request, response) => {
  const input = RunAgentInputSchema.safeParse(await json(request).catch(() => null));
  if (!input.success) {
    response.writeHead(400).end(input.error.message);
    return;
  }
  const { threadId, runId } = input.data;
  const messageId = randomUUID();
  const events = [
    { type: EventType.RUN_STARTED, threadId, runId, protocolVersion: "1.0" },
    { type: EventType.TEXT_MESSAGE_CHUNK, messageId, delta: "Hello" },
    { type: EventType.RUN_FINISHED, threadId, runId },
  ];
  const encoder = new EventEncoder({ accept: request.headers.accept });
  response.writeHead(200, { "Content-Type": encoder.getContentType() });
  for (const event of events) response.write(encoder.encodeBinary(event));
  response.end();
});

server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.error(`listening on http://127.0.0.1:${port}`);
});
