// Server-sent events, from chunks that are split anywhere.
import { parseEvent } from "./json.js";
import { DecodeError, type Settings, type WireEvent, exceed } from "./options.js";
import { Pending } from "./pending.js";
import { Char, utf8 } from "./strings.js";

/** Room, beyond the limit on an event's data, for field names, comments and other fields. */
const OTHER_TEXT = 64 << 10;

/** What precedes the value in a `data` line. The stream may begin with a byte order mark. */
const DATA = /^(\uFEFF?)data(?:: ?|$)/;

function find(chunk: Uint8Array, byte: number, from: number): number {
  const at = chunk.indexOf(byte, from);
  return at < 0 ? chunk.length : at;
}

export class SseReader {
  readonly #line = new Pending();
  readonly #settings: Settings;
  readonly #take: (event: WireEvent) => void;
  /** The values of the event's `data` lines so far. */
  readonly #data: string[] = [];
  /** Their bytes, with a line break after each. */
  #dataSize = 0;
  /** The bytes of the event's lines, from its first `data` on. */
  #textSize = 0;
  /** An LF after a CR is no line. */
  #isAfterCr = false;

  constructor(take: (event: WireEvent) => void, settings: Settings) {
    this.#take = take;
    this.#settings = settings;
  }

  push(chunk: Uint8Array): void {
    const line = this.#line;
    // Each search goes on from where it stopped, so that a chunk is passed once for each line end.
    for (let at = 0, lf = -1, cr = -1; at < chunk.length; ) {
      if (this.#isAfterCr && chunk[at] === Char.Lf) at++;
      if (lf < at) lf = find(chunk, Char.Lf, at);
      if (cr < at) cr = find(chunk, Char.Cr, at);
      const end = Math.min(lf, cr);
      const isWhole = end < chunk.length;
      this.#isAfterCr = isWhole && end === cr;
      if (this.#textSize + line.length + end - at > this.#settings.maxEventSize + OTHER_TEXT) {
        exceed("maxEventSize", this.#settings);
      }
      if (isWhole && !line.length) {
        if (end > at) this.#readLine(chunk.subarray(at, end));
        else if (this.#data.length) this.#take(this.#parse());
      } else {
        line.append(chunk.subarray(at, end));
        if (isWhole) this.#readLine(line.take());
      }
      at = end + 1;
    }
  }

  /** A last event needs no blank line, as in the official client. JSON that was cut cannot be parsed. */
  end(): void {
    let event;
    try {
      this.#readLine(this.#line.take());
      event = this.#data.length && this.#parse();
    } catch (error) {
      const { kind, cause } = error as DecodeError;
      throw kind === "malformed" ? new DecodeError("truncated", "The stream ended inside an event.", { cause }) : error;
    }
    if (event) this.#take(event);
  }

  #readLine(bytes: Uint8Array): void {
    let line;
    try {
      line = utf8.decode(bytes);
    } catch {
      throw new DecodeError("malformed", "An event is not UTF-8.");
    }
    const field = DATA.exec(line);
    if (field) {
      // The mark is one character, and three bytes.
      this.#dataSize += bytes.length - field[0].length - 2 * field[1].length;
      if (this.#dataSize++ > this.#settings.maxEventSize) exceed("maxEventSize", this.#settings);
      this.#data.push(line.slice(field[0].length));
    }
    if (this.#data.length) this.#textSize += bytes.length + 1;
  }

  #parse(): WireEvent {
    this.#dataSize = this.#textSize = 0;
    return parseEvent(this.#data.splice(0).join("\n"), this.#settings);
  }
}
