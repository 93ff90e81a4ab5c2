// Length-prefixed frames, from chunks that are split anywhere.
import { DecodeError, type DecodeOptions, type Settings, exceed, settle } from "./options.js";
import { Pending } from "./pending.js";

const HEADER = 4;

function lengthAt(bytes: Uint8Array, at: number): number {
  return ((bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3]) >>> 0;
}

/** Says where each frame's message is. Only a frame that spans chunks is copied. */
export class FrameSplitter {
  readonly #pending = new Pending();
  readonly #settings: Settings;
  readonly #take: (bytes: Uint8Array, start: number, end: number) => void;

  constructor(take: (bytes: Uint8Array, start: number, end: number) => void, settings: Settings) {
    this.#take = take;
    this.#settings = settings;
  }

  push(chunk: Uint8Array): void {
    const pending = this.#pending;
    for (let at = 0; ; ) {
      while (!pending.length && at + HEADER <= chunk.length) {
        const length = lengthAt(chunk, at);
        if (length > this.#settings.maxEventSize || at + HEADER + length > chunk.length) break;
        at += HEADER + length;
        this.#take(chunk, at - length, at);
      }

      const length = pending.length < HEADER ? 0 : lengthAt(pending.bytes, 0);
      if (length > this.#settings.maxEventSize) exceed("maxEventSize", this.#settings);
      const missing = HEADER + length - pending.length;
      if (!missing) this.#take(pending.take(), HEADER, HEADER + length);
      else if (at < chunk.length) pending.append(chunk.subarray(at, (at += missing)));
      else return;
    }
  }

  end(): void {
    if (this.#pending.length) throw new DecodeError("truncated", "The stream ended inside an event.");
  }
}

/** Splits a protobuf body into messages for `decodeEvent`, for a client that wants their bytes. */
export class FrameReader {
  readonly #splitter: FrameSplitter;

  /** `take` gets each message without its length, as a copy that it may keep. */
  constructor(take: (message: Uint8Array) => void, options?: Pick<DecodeOptions, "maxEventSize">) {
    this.#splitter = new FrameSplitter((bytes, start, end) => take(new Uint8Array(bytes.subarray(start, end))), settle(options));
  }

  /** Throws a `DecodeError` as soon as a frame declares more than `maxEventSize`. */
  push(chunk: Uint8Array): void {
    // An `ArrayBuffer` would pass for an empty chunk. It has no `subarray`, and so throws.
    this.#splitter.push(chunk.subarray());
  }

  /** Throws a `DecodeError` if the body ended inside a frame. */
  end(): void {
    this.#splitter.end();
  }
}
