// From one response's body to its events, with a limit on silence.
import type { BaseEvent } from "@ag-ui/client";
import { DecodeError, type DecodeOptions, EventReader } from "./codec/index.js";
import { Transient, within } from "./retry.js";

/** What the server counts as one event. It is `undefined` if there is nothing to deliver for it. */
export type Item = BaseEvent | undefined;

/**
 * Calls `take` with each item of the body. A body that breaks, is silent for `limit` ms or ends
 * inside an event is a transient failure, and a malformed event is not.
 */
export async function readBody(
  response: Response,
  take: (item: Item) => void,
  limit: number,
  signal: AbortSignal,
  options?: DecodeOptions,
): Promise<void> {
  const type = response.headers.get("Content-Type");
  const reader = new EventReader(type, take as (event: unknown) => void, { ...options, onSkipped: take as () => void });
  const body = response.body!.getReader();
  let heardAt = Date.now();
  // One timer and one listener serve every read. A pair for each would cost more than decoding.
  const pump = async (): Promise<void> => {
    for (let chunk; (chunk = (await body.read()).value) && !signal.aborted; heardAt = Date.now()) {
      try {
        reader.push(chunk);
      } catch {
        // `within` would take this for a fault of the network. `reader.end()` throws it again.
        return;
      }
    }
  };
  try {
    await within(pump(), limit, signal, () => heardAt);
    reader.end();
  } catch (error) {
    if (!(error instanceof DecodeError)) throw error;
    // For text that is not JSON, `HttpAgent` fails with the `SyntaxError` itself.
    const cause = error.cause ?? error;
    throw error.kind === "truncated" ? new Transient(cause) : cause;
  } finally {
    body.cancel().catch(() => {});
  }
}
