// Open values: `google.protobuf.Value` and `Struct` as plain data.
import { bytes, enter, high, key, malformed, pass, position, seek, settings, skip, spend, varint64, view } from "./cursor.js";
import { exceed } from "./options.js";
import { Cache, Char, stringAt, text } from "./strings.js";

export type Members = Record<string, unknown>;

/** The keys of the fields of `Value`, of `ListValue` and `Struct`, and of a `Struct`'s entry. */
const enum Key {
  Null = 8,
  Number = 17,
  String = 26,
  Bool = 32,
  Object = 42,
  Array = 50,
  Item = 10,
  // eslint-disable-next-line @typescript-eslint/no-duplicate-enum-values
  EntryKey = 10,
  EntryValue = 18,
}

const enum Item {
  /** A key and a length, and then a key and a double. */
  NumberBytes = 11,
}

export const NO_KIND = "a value has no kind";

/** The highest array index. An object that has held it keeps its indices in a hash table. */
const LAST_INDEX = 2 ** 32 - 2;

let wideObjects = 0;

export function bool(): boolean {
  return (varint64() | high) !== 0;
}

/**
 * Reads one occurrence of a `Value` into what the earlier ones gave: an object merges with an object,
 * an array with an array, and any other kind replaces. `levels` is how much deeper it may go.
 */
export function mergeValue(value: unknown, end: number, levels: number): unknown {
  for (;;) {
    const next = key(end);
    switch (next) {
      case 0:
        return value;
      case Key.String:
        value = text();
        break;
      case Key.Number:
        value = finite(view.getFloat64(pass(8), true));
        break;
      case Key.Object:
      case Key.Array: {
        const payloadEnd = enter();
        const isArray = next === Key.Array;
        const earlier = typeof value === "object" && Array.isArray(value) === isArray ? value : undefined;
        value = (isArray ? mergeArray : mergeObject)(earlier as never, position, payloadEnd, levels);
        seek(payloadEnd);
        break;
      }
      case Key.Bool:
        value = bool();
        break;
      case Key.Null:
        varint64();
        value = null;
        break;
      default:
        skip(end);
    }
  }
}

/**
 * The value between `start` and `end`. Nearly all are one short field, as encoders write them, and
 * those are read here with no cursor, which is faster. Any other goes to `mergeValue`.
 */
function valueAt(data: Uint8Array, start: number, end: number, levels: number): unknown {
  spend(1);
  const kind = data[start];
  const second = data[start + 1];
  const rest = end - start - 2;
  if (kind === Key.String && second === rest && rest < 128) return stringAt(start + 2, end, Cache.Values);
  if (kind === Key.Number && rest === 7) return finite(view.getFloat64(start + 1, true));
  if (kind === Key.Bool && rest === 0 && second < 2) return second === 1;
  if (kind === Key.Null && rest === 0 && second === 0) return null;
  if (kind === Key.Object || kind === Key.Array) {
    const payload = payloadAt(data, start + 1, end);
    if (payload && kind === Key.Object) return mergeObject(undefined, payload, end, levels);
    if (payload) return mergeArray(undefined, payload, end, levels);
  }
  seek(start);
  return complete(mergeValue(undefined, end, levels));
}

/** Where the payload starts, if the length at `at` has one or two bytes and reaches `end` exactly. Else 0. */
function payloadAt(data: Uint8Array, at: number, end: number): number {
  const low = data[at];
  if (low < 128) return at + 1 + low === end ? at + 1 : 0;
  const upper = data[at + 1];
  return upper < 128 && at + 2 + (low & 127) + (upper << 7) === end ? at + 2 : 0;
}

function isNumberItem(data: Uint8Array, at: number, end: number): boolean {
  return at + Item.NumberBytes <= end && data[at + 2] === Key.Number && data[at + 1] === 9 && data[at] === Key.Item;
}

/** The numbers that an array starts with. With code of their own, the engine stores them unboxed. */
function leadingNumbers(data: Uint8Array, at: number, end: number): number[] {
  const numbers = [];
  for (; isNumberItem(data, at, end); at += Item.NumberBytes) {
    spend(1);
    numbers.push(finite(view.getFloat64(at + 3, true)));
  }
  return numbers;
}

function mergeArray(earlier: unknown[] | undefined, at: number, end: number, levels: number): unknown[] {
  if (levels < 1) exceed("maxDepth", settings);
  const data = bytes;
  const array: unknown[] = earlier ?? (isNumberItem(data, at, end) ? leadingNumbers(data, at, end) : []);
  if (!earlier) at += Item.NumberBytes * array.length;
  while (at < end) {
    let itemEnd = at + 2 + data[at + 1];
    if (data[at] === Key.Item && itemEnd - at < 130 && itemEnd <= end) at += 2;
    else {
      itemEnd = nextItem(at, end);
      if (!itemEnd) break;
      at = position;
    }
    array.push(valueAt(data, at, itemEnd, levels - 1));
    at = itemEnd;
  }
  return array;
}

export function mergeObject(earlier: Members | undefined, at: number, end: number, levels: number): Members {
  if (levels < 1) exceed("maxDepth", settings);
  const data = bytes;
  const object = earlier ?? {};
  let count = 0;
  for (; at < end; count++) {
    let entryEnd = at + 2 + data[at + 1];
    if (data[at] === Key.Item && entryEnd - at < 130 && entryEnd <= end) at += 2;
    else {
      entryEnd = nextItem(at, end);
      if (!entryEnd) break;
      at = position;
    }

    // An encoder writes the key and then the value. Only a key that starts with a digit or `_` can be special.
    const keyLength = data[at + 1];
    const keyEnd = at + 2 + keyLength;
    const isUsual = data[at] === Key.EntryKey && keyLength < 128 && keyEnd < entryEnd && data[keyEnd] === Key.EntryValue;
    const valueStart = isUsual ? payloadAt(data, keyEnd + 1, entryEnd) : 0;
    if (valueStart) {
      const name = stringAt(at + 2, keyEnd, Cache.Keys);
      const value = valueAt(data, valueStart, entryEnd, levels - 1);
      const initial = data[at + 2];
      if (initial > Char.Nine && initial !== Char.Underscore) object[name] = value;
      else setMember(object, name, value, count);
    } else mergeEntry(object, at, entryEnd, levels - 1, count);
    at = entryEnd;
  }
  // V8 makes a hash table of an object that is given 20 members by name, unless it knows that shape
  // already, and all later work on it is slower. A copy now and then teaches it the shapes that recur.
  return count >= 20 && count < 128 && !earlier && wideObjects++ % 16 === 0 ? { ...object } : object;
}

/** Moves the cursor from `at` into the next item, past any other field, and gives its end or else 0. */
function nextItem(at: number, end: number): number {
  seek(at);
  for (let next; (next = key(end)); skip(end)) if (next === Key.Item) return enter(end);
  return 0;
}

/** Reads an entry whose fields are in any order, or repeated or missing. */
function mergeEntry(object: Members, start: number, end: number, levels: number, count: number): void {
  spend(1);
  let name = "";
  let value;
  seek(start);
  for (let next; (next = key(end)); ) {
    if (next === Key.EntryKey) name = text();
    else if (next === Key.EntryValue) value = mergeValue(value, enter(), levels);
    else skip(end);
  }
  setMember(object, name, complete(value), count);
}

/** Makes any key plain data, as `JSON.parse` does. `count` is how many entries came before. */
function setMember(object: Members, name: string, value: unknown, count: number): void {
  if (name === "__proto__") {
    // With a member of its own by that name, the assignment below no longer sets the object's prototype.
    Object.defineProperty(object, name, { writable: true, enumerable: true, configurable: true });
  }
  // For the one key "1000", V8 would allocate over a thousand slots, and a small frame could fill the heap.
  const index = name.length < 9 ? +name : 0;
  if (index > 16 + 4 * count && index < 1100 + 6 * count && !(LAST_INDEX in object)) {
    object[LAST_INDEX] = 0;
    delete object[LAST_INDEX];
  }
  object[name] = value;
}

function finite(number: number): number {
  return Number.isFinite(number) ? number : malformed(`JSON has no number ${number}`);
}

function complete(value: unknown): unknown {
  return value === undefined ? malformed(NO_KIND) : value;
}
