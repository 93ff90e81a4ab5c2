// From one response's bytes to its events, through the official decoders.
import { type BaseEvent, type DebugLoggerInput, transformHttpEventStream } from "@ag-ui/client";
import { type ObservedValueOf, Subject } from "rxjs";
import { Transient } from "./retry.js";

export const PROTOBUF = "application/vnd.ag-ui.event+proto";
export const EXACT_PROTOBUF = "application/vnd.agui-wire.event+proto";
export const SSE = "text/event-stream";

const PREFIX_BYTES = 4;

/** The official decoder refuses a longer frame, given its prefix alone. */
const LONGEST_FRAME = 10 * 1024 * 1024;

/** SSE is text, and so starts with no byte below a tab. A frame's length always does. */
const TAB = 9;

type HttpEvent = ObservedValueOf<Parameters<typeof transformHttpEventStream>[0]>;

/** What the server counts as one event. It is `undefined` if there is nothing to deliver for it. */
export type Item = BaseEvent | undefined;

/** Gathers whole frames, so that those which the decoder drops as unknown can be counted too. */
class Frames {
  private frame = new Uint8Array(PREFIX_BYTES);
  filled = 0;

  *push(bytes: Uint8Array): Generator<Uint8Array> {
    while (bytes.length) {
      const piece = bytes.subarray(0, this.frame.length - this.filled);
      bytes = bytes.subarray(piece.length);
      this.frame.set(piece, this.filled);
      this.filled += piece.length;
      if (this.filled < this.frame.length) return;

      const whole = this.frame;
      const length = PREFIX_BYTES + new DataView(whole.buffer).getUint32(0);
      if (length > whole.length && length <= LONGEST_FRAME) {
        this.frame = new Uint8Array(length);
        this.frame.set(whole);
      } else {
        this.frame = new Uint8Array(PREFIX_BYTES);
        this.filled = 0;
        yield whole;
      }
    }
  }
}

/**
 * Calls `take` with each item of a body, whose chunks come from `read`. A body that ends inside an
 * event is a transient failure, and a malformed event is not.
 */
export async function decode(
  contentType: string | null,
  read: () => Promise<Uint8Array | undefined>,
  take: (item: Item) => void,
  logger: DebugLoggerInput,
): Promise<void> {
  let bytes = await read();
  while (bytes?.length === 0) bytes = await read();
  if (!bytes) return;

  // Some servers label their answer with the type that was asked for, and write SSE anyway.
  const isExact = contentType?.toLowerCase().startsWith(EXACT_PROTOBUF) && bytes[0] < TAB;
  const isBinary = isExact || (contentType?.toLowerCase().startsWith(PROTOBUF) && bytes[0] < TAB);
  const frames = isBinary ? new Frames() : undefined;
  const source = new Subject<HttpEvent>();
  const failures: unknown[] = [];
  const events: BaseEvent[] = [];
  transformHttpEventStream(source, logger).subscribe({
    next: (event) => events.push(event),
    error: (error) => failures.push(error),
  });
  const deliver = (): void => {
    for (let event of events.splice(0)) {
      if (isExact && event.type === "RAW" && event.source === "agui-wire.json") event = JSON.parse(event.event as string);
      const marker = event.type === "RAW" && event.source;
      if (marker !== "agui-wire.keep-alive") take(marker === "agui-wire.placeholder" ? undefined : event);
    }
  };

  const headers = new Headers({ "Content-Type": frames ? PROTOBUF : SSE });
  source.next({ type: "headers", status: 200, headers } as HttpEvent);
  for (; bytes; bytes = await read()) {
    for (const data of frames?.push(bytes) ?? [bytes]) {
      source.next({ type: "data", data } as HttpEvent);
      if (frames && !events.length && !failures.length) take(undefined);
      deliver();
      if (failures.length) throw failures[0];
    }
  }
  source.complete();
  deliver();
  if (frames?.filled) failures.push(new Error("The stream ended inside a frame."));
  if (failures.length) throw new Transient(failures[0]);
}
