// From a response's bytes to its events, on either binding.
import { release } from "./cursor.js";
import { decodeAt, warn } from "./event.js";
import { FrameSplitter } from "./frames.js";
import { type DecodeOptions, type WireEvent, settle } from "./options.js";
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
    const type = contentType?.toLowerCase() ?? "";
    const unwraps = type.startsWith(EXACT_PROTOBUF);
    // Some servers label their answer with the type that was asked for, and write SSE anyway. That is
    // text, and so starts with no byte below a tab, as the length of any frame under 144 MiB does.
    this.#open = (first) =>
      (unwraps || type.startsWith(PROTOBUF)) && first < Char.Tab
        ? new FrameSplitter((bytes, start, end) => deliver(decodeAt(bytes, start, end, settings, unwraps)), settings)
        : new SseReader(deliver, settings);
  }

  /** The events before a fault are delivered first. The chunk may be reused once this returns. */
  push(chunk: Uint8Array): void {
    this.#attempt(() => chunk.length && (this.#binding ??= this.#open(chunk[0])).push(chunk));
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

/** The events of a response from `fetch`. Leaving the loop early closes its connection. */
export async function* readEvents(response: Response, options?: DecodeOptions): AsyncGenerator<WireEvent, void> {
  const body = response.body?.getReader();
  const events: WireEvent[] = [];
  try {
    if (!response.ok) throw Object.assign(new Error(`HTTP ${response.status}`), { status: response.status });
    const reader = new EventReader(response.headers.get("Content-Type"), (event) => events.push(event), options);
    for (let chunk; (chunk = (await body?.read())?.value); ) {
      reader.push(chunk);
      for (const event of events.splice(0)) yield event;
    }
    reader.end();
  } catch (error) {
    yield* events;
    throw error;
  } finally {
    body?.cancel().catch(() => {});
  }
  yield* events;
}
