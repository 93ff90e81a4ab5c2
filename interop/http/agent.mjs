// The official client, on either binding.
import { HttpAgent } from "@ag-ui/client";

/** The opt-in that docs/server.md describes. */
class ProtobufAgent extends HttpAgent {
  /** @param {import("@ag-ui/core").RunAgentInput} input */
  requestInit(input) {
    const init = super.requestInit(input);
    const headers = new Headers(init.headers);
    headers.set("Accept", "application/vnd.ag-ui.event+proto, text/event-stream");
    return { ...init, headers };
  }
}

/**
 * @param {string} binding `protobuf` or `sse`
 * @returns {typeof HttpAgent}
 */
export const agentFor = (binding) => (binding === "protobuf" ? ProtobufAgent : HttpAgent);
