// The official client before and after 1.0, each with an agent on the encoder of its own version.
import { json } from "node:stream/consumers";
import { HttpAgent as OldAgent } from "ag-ui-client-0";
import { HttpAgent } from "ag-ui-client-1";
import { EventEncoder as OldEncoder } from "ag-ui-encoder-0";
import { EventEncoder } from "ag-ui-encoder-1";
import { askTwice, script } from "./script.mjs";

/**
 * It labels its response with the negotiated type and writes SSE anyway, as many agents do.
 * @param {typeof EventEncoder | typeof OldEncoder} Encoder
 * @param {object[]} opening
 * @returns {import("node:http").RequestListener}
 */
const agent = (Encoder, opening) => async (request, response) => {
  const encoder = new Encoder({ accept: request.headers.accept });
  const input = /** @type {any} */ (await json(request));
  response.writeHead(200, { "Content-Type": encoder.getContentType() });
  for await (const event of script(input, opening)) response.write(encoder.encode(event));
  response.end();
};

const headers = { Authorization: "Bearer ada" };

/** @type {import("./main.mjs").Pair} */
export const old = {
  serve: agent(OldEncoder, [
    { type: "THINKING_START", timestamp: 1766000000.25 },
    { type: "THINKING_END" },
    { type: "CUSTOM", name: "ping" },
  ]),
  converse: (url) => askTwice(new OldAgent({ url, headers })),
};

/** @type {import("./main.mjs").Pair} */
export const current = {
  serve: agent(EventEncoder, [{ type: "CUSTOM", name: "ping", value: 1 }]),
  converse: (url) => askTwice(new HttpAgent({ url, headers })),
};
