// An agent on the official schemas and encoder.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import { RunAgentInputSchema } from "@ag-ui/core/schemas";
import { EventEncoder } from "@ag-ui/encoder";

/**
 * Answers each valid input with the events that `run` gives, on loopback.
 * @param {(input: { threadId: string, runId: string }) => import("@ag-ui/core").BaseEvent[]} run
 * @returns {Promise<string>} The origin at which it listens.
 */
export async function serve(run) {
  const server = createServer(async (request, response) => {
    const input = RunAgentInputSchema.safeParse(await json(request).catch(() => null));
    if (!input.success) {
      response.writeHead(400).end(input.error.message);
      return;
    }
    const encoder = new EventEncoder({ accept: request.headers.accept });
    response.writeHead(200, { "Content-Type": encoder.getContentType() });
    for (const event of run(input.data)) response.write(encoder.encodeBinary(event));
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return `http://127.0.0.1:${port}`;
}
