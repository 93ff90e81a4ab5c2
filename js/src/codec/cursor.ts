// Walks the fields of one protobuf message, with no schema.
//
// Decoding is synchronous and calls no code of the application's, so there is one cursor, and its
// state is in variables of this module. That spares each event an allocation.
import { DecodeError, type Settings, exceed } from "./options.js";

// Groups of numbers are enums in this folder, since the bundler writes those in place.
export const enum Wire {
  Varint,
  Fixed64,
  Delimited,
  GroupStart,
  GroupEnd,
  Fixed32,
}

/** What other runtimes allow. */
const MAX_GROUP_DEPTH = 100;

const OVERRUN = "a field overruns its message";
const BAD_VARINT = "a varint is cut off or too large";
const BAD_KEY = "a field has an invalid key";

const NOTHING: Uint8Array = new Uint8Array();

export let bytes = NOTHING;
/** Reads four or eight of the bytes at once. One view serves all the frames of a chunk. */
export let view: DataView;
export let position = 0;
export let settings: Settings;
/** The key that was read last: a field's number times eight, plus its wire type. */
export let lastKey = 0;
/** The upper 32 bits of the varint that `varint64` read last. */
export let high = 0;
let first = 0;
let limit = 0;
let elementsLeft = 0;

export function begin(source: Uint8Array, start: number, end: number, given: Settings): void {
  if (source !== bytes) view = new DataView(source.buffer, source.byteOffset, source.length);
  bytes = source;
  position = first = start;
  limit = end;
  settings = given;
  elementsLeft = given.maxElements;
}

/** Lets go of the bytes, which may be many megabytes. */
export function release(): void {
  bytes = NOTHING;
  view = undefined!;
}

export function seek(to: number): void {
  position = to;
}

export function malformed(problem: string): never {
  throw new DecodeError("malformed", `Failed to decode a protobuf event near byte ${position - first}: ${problem}.`);
}

export function spend(elements: number): void {
  if ((elementsLeft -= elements) < 0) exceed("maxElements", settings);
}

/** Gives the lower 32 bits, signed, and leaves the rest in `high`. Padding is legal. */
export function varint64(): number {
  let low = 0;
  let upper = 0;
  for (let shift = 0; position < limit; shift += 7) {
    const byte = bytes[position++];
    if (shift < 32) low |= (byte & 127) << shift;
    else upper |= (byte & 127) << (shift - 32);
    if (shift === 28) upper = (byte & 127) >> 4;
    if (shift === 63 && byte > 1) break;
    if (byte < 128) {
      high = upper;
      return low;
    }
  }
  return malformed(BAD_VARINT);
}

function varint32(): number {
  const low = varint64();
  return high ? malformed(BAD_VARINT) : low >>> 0;
}

/**
 * The next field's key, or 0 at `end`. A field is held only to the end of the frame while it is
 * read, so this is where one that overran its own message is found.
 */
export function key(end: number): number {
  if (position >= end) return position > end ? malformed(OVERRUN) : 0;
  lastKey = bytes[position];
  if (lastKey < 128) position++;
  else lastKey = varint32();
  return lastKey < 8 ? malformed(BAD_KEY) : lastKey;
}

/** Reads a length, and gives the end of the payload that follows it, which must not be past `end`. */
export function enter(end = limit): number {
  let length = bytes[position];
  if (length < 128) position++;
  else length = varint32();
  return length > end - position ? malformed(OVERRUN) : position + length;
}

/** Passes this many bytes, and gives their start. */
export function pass(length: number): number {
  if (length > limit - position) malformed(OVERRUN);
  return (position += length) - length;
}

/** Passes the payload of the field whose key was just read, in a message that ends at `end`. */
export function skip(end: number, groupDepth = 0): void {
  const opening = lastKey;
  switch (opening & 7) {
    case Wire.Varint:
      varint64();
      break;
    case Wire.Fixed64:
      pass(8);
      break;
    case Wire.Delimited:
      position = enter();
      break;
    case Wire.Fixed32:
      pass(4);
      break;
    case Wire.GroupStart:
      for (; groupDepth < MAX_GROUP_DEPTH && key(end); skip(end, groupDepth + 1)) {
        if (lastKey === opening + (Wire.GroupEnd - Wire.GroupStart)) return;
      }
      malformed("a group is too deep or has no end");
      break;
    default:
      malformed(BAD_KEY);
  }
}
