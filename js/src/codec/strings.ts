// Strings from UTF-8. Making one costs more than all else in a small event, and ids, keys and
// tokens come again and again, so short ones are remembered.
import { bytes, enter, malformed, position, seek, view } from "./cursor.js";

/** With `ignoreBOM`, a leading byte order mark stays in the string, as any other character does. */
export const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export const enum Char {
  Tab = 9,
  Lf = 10,
  Cr = 13,
  Nine = 57,
  Underscore = 95,
}

const enum Size {
  /** Up to this many bytes a string is remembered, and is built faster here than by a call of `utf8`. */
  Short = 60,
  /** A slot has its string's length, its last four bytes and then the others, which makes 64 bytes. */
  Words = Short / 4 + 1,
  /** Each cache has 1,024 slots, and a string has only the one that its hash gives. */
  SlotBits = 10,
  Slots = 2 << SlotBits,
}

/** The first slots of the two caches. Values that are seen once would push keys out of a shared one. */
export const enum Cache {
  Values = 0,
  Keys = 1 << Size.SlotBits,
}

const words = new Int32Array(Size.Slots * Size.Words);
const strings = Array<string>(Size.Slots).fill("");

/** An array of each length, to pass a string's code units to `fromCharCode` in one call. */
const arraysByLength = Array.from({ length: Size.Short + 1 }, (_, length) => Array<number>(length).fill(0));

/** Reads a string field. */
export function text(): string {
  const end = enter();
  const start = position;
  seek(end);
  return stringAt(start, end, Cache.Values);
}

export function stringAt(start: number, end: number, cache: Cache): string {
  const length = end - start;
  if (length > Size.Short) return decode(start, end);

  // At least four bytes of keys and lengths precede any string of an event, so this is in bounds.
  const source = view;
  const tail = end - 4;
  let last = source.getInt32(tail, true);
  let first = 0;
  if (length > 4) first = source.getInt32(start, true);
  else if (length) last >>= 32 - 8 * length;
  else return "";
  const slot = cache + (Math.imul((Math.imul(first, 0x85ebca6b | 0) + length) ^ last, 0x9e3779b1 | 0) >>> (32 - Size.SlotBits));
  let word = slot * Size.Words;
  if (words[word] === length && words[word + 1] === last && words[(word += 2)] === first) {
    let at = start + 4;
    while (at < tail && words[++word] === source.getInt32(at, true)) at += 4;
    if (at >= tail) return strings[slot];
  }
  return remember(start, end, slot, first, last);
}

/** Builds a short string, and puts it in its slot. */
function remember(start: number, end: number, slot: number, first: number, last: number): string {
  const source = view;
  const length = end - start;
  const units = arraysByLength[length];
  const base = slot * Size.Words;
  // The slot matches nothing until its string is known to be UTF-8.
  words[base] = 0;
  words[base + 1] = last;
  words[base + 2] = first;
  let all = 0;
  let index = 0;
  for (let word = base + 2; index + 4 < length; index += 4) {
    const four = (words[word++] = source.getInt32(start + index, true));
    all |= four;
    units[index] = four & 255;
    units[index + 1] = (four >> 8) & 255;
    units[index + 2] = (four >> 16) & 255;
    units[index + 3] = four >>> 24;
  }
  for (; index < length; index++) all |= units[index] = source.getUint8(start + index);
  strings[slot] = all & 0x80808080 ? buildWide(start, end) : String.fromCharCode.apply(null, units);
  words[base] = length;
  return strings[slot];
}

/** Builds a string whose characters have up to three bytes. What is not plainly that goes to `utf8`. */
function buildWide(start: number, end: number): string {
  const data = bytes;
  let length = 0;
  for (let at = start; at < end; at++) if (data[at] >> 6 !== 2) length++;
  const units = arraysByLength[length];
  let at = start;
  for (let index = 0; index < length; index++) {
    let unit = data[at++];
    if (unit > 127) {
      // A byte that continues a character is below 64 after this.
      const second = data[at++] ^ 128;
      const third = unit < 0xe0 ? 0 : data[at++] ^ 128;
      const lowest = unit < 0xe0 ? 0x80 : 0x800;
      if (unit < 0xc0 || unit > 0xef || (second | third) > 63) return decode(start, end);
      unit = unit < 0xe0 ? ((unit & 31) << 6) | second : ((unit & 15) << 12) | (second << 6) | third;
      if (unit < lowest || (unit & 0xf800) === 0xd800) return decode(start, end);
    }
    units[index] = unit;
  }
  return at === end ? String.fromCharCode.apply(null, units) : decode(start, end);
}

function decode(start: number, end: number): string {
  try {
    return utf8.decode(bytes.subarray(start, end));
  } catch {
    return malformed("a string is not UTF-8");
  }
}
