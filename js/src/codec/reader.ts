// From a response's bytes to its events, on either binding.
import { release } from "./cursor.js";
import { decodeAt, warn } from "./event.js";
import { FrameSplitter } from "./frames.js";
import { DecodeError, type DecodeOptions, type WireEvent, settle } from "./options.js";
import { SseReader } from "./sse.js";
import { Char } from "./strings.js";

/** The standard binary binding. */
export const PROTOBUF = "application/vnd.ag-ui.event+proto";

/**
 * The binary binding that carries whatever SSE can. Naming it in `Accept` also asks a gateway for a
 * run that outlives its connection, so name it only in a client that cancels its runs.
 */
export const EXACT_PROTOBUF = "application/vnd.agui-wire.event+proto";

export const SSE = "text/event-stream";

export interface ReaderOptions extends DecodeOptions {
  /** Called in the place of each event of a newer protocol, which counts when a run is rejoined. */
  onSkipped?: () => void;
}

/** Takes a response's body in any pieces. After a call has thrown, every call throws the same. */
export class EventReader {
  readonly #open: (first: number) => FrameSplitter | SseReader;
  #binding?: FrameSplitter | SseReader;
  #failure?: unknown;

  /** `take` gets each event as soon as it is whole. Keep-alives are left out. */
  constructor(contentType: string | null | undefined, take: (event: WireEvent) => void, options?: ReaderOptions) {
    const settings = settle(options);
    const deliver = (event: WireEvent | undefined): void => {
      const marker = event?.type === "RAW" && event.source;
      if (event && marker !== "agui-wire.placeholder") {
        if (marker !== "agui-wire.keep-alive") take(event);
        return;
      }
      if (event) warn("An event", settings);
      options?.onSkipped?.();
    };
    const unwraps = !contentType?.toLowerCase().startsWith(PROTOBUF);
    // Some servers negotiate only their label, and others only their encoder. SSE is text, and so
    // starts with no byte below a tab, as the length of any frame under 144 MiB does.
    this.#open = (first) =>
      first < Char.Tab
        ? new FrameSplitter((bytes, start, end) => deliver(decodeAt(bytes, start, end, settings, unwraps)), settings)
        : new SseReader(deliver, settings);
  }

  /** The events before a fault are delivered first. The chunk may be reused once this returns. */
  push(chunk: Uint8Array): void {
    // An `ArrayBuffer` has no `length`, and must not pass for an empty chunk. It has no `at`, and so throws.
    this.#attempt(() => chunk.length === 0 || (this.#binding ??= this.#open(chunk.at(0)!)).push(chunk));
  }

  /** Throws a `DecodeError` of the kind `truncated` if the body ended inside an event. */
  end(): void {
    this.#attempt(() => this.#binding?.end());
  }

  #attempt(step: () => void): void {
    if (this.#failure) throw this.#failure;
    try {
      step();
    } catch (error) {
      throw (this.#failure = error);
    } finally {
      release();
    }
  }
}

/**
 * The events of a response from `fetch`. Leaving the loop early closes its connection.
 *
 * The body's first byte shows which binding it has. An error status throws an error with `status`, and
 * so does a page with no events. The verdicts are those of the manual's page on the wire format.
 */
export async function* readEvents(response: Response, options?: DecodeOptions): AsyncGenerator<WireEvent, void> {
  const body = response.body?.getReader();
  const events: WireEvent[] = [];
  try {
    if (!response.ok) throw Object.assign(new Error(`HTTP ${response.status}`), { status: response.status });
    const type = response.headers.get("Content-Type");
    // Any text is legal SSE, so an error page would otherwise pass for an empty stream.
    let isStream: unknown = type?.match(/event/i);
    const reader = new EventReader(type, (event) => (isStream = events.push(event)), options);
    for (let chunk; (chunk = (await body?.read())?.value); ) {
      reader.push(chunk);
      for (const event of events.splice(0)) yield event;
    }
    reader.end();
    if (!isStream) throw new DecodeError("malformed", `The stream is ${type}.`);
  } finally {
    body?.cancel().catch(() => {});
    // These are the last event, or those before a fault. A loop that was left early has none here.
    yield* events;
  }
}
