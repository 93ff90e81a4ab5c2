// How each kind of field is read. The generated messages.ts only says which field is of which kind.
import { Wire, enter, high, key, lastKey, malformed, position, seek, settings, skip, spend, varint64 } from "./cursor.js";
import { LIST_ENTRY } from "./options.js";
import { text } from "./strings.js";
import { type Members, NO_KIND, bool, mergeObject, mergeValue } from "./values.js";

export interface Kind {
  /** Reads one occurrence. `earlier` is what those before it gave, and `it` is the object that has the field. */
  read(earlier: never, it: Members): unknown;
  wireType?: number;
  /** What the field means when it is left out, unless that is an absent member. */
  zero?(): unknown;
}

interface Field {
  name: string;
  key: number;
  read(earlier: unknown, it?: Members): unknown;
  zero?(): unknown;
}

export interface Message {
  /** By their numbers, which are below 32. */
  fields: (Field | undefined)[];
  /** A bit for the number of each field that has a `zero`. */
  zeros: number;
  /** Makes the JSON form of a message whose members are not simply its fields. */
  finish?(it: Members): Members;
}

/** The arms of a `oneof` by their numbers, each with its tag. */
export type Arms = ([tag: string, message: Message | null] | undefined)[];

/** Stands for a `oneof` that has no known arm. */
export const NO_ARM: Members = {};

/** What was skipped. It is reported after the event, since the application's code may decode too. */
export let hasUnknownField = false;
export let hasUnknownPart = false;

/** The `EventType` that the event's `base_event` must have, once there has been one, and that which it has. */
let expectedType: number | undefined;
let declaredType = 0;

/** How many fields are faulty unless a later occurrence replaces them. Each holds NaN meanwhile. */
let faults = 0;
let fault = "";

export function beginEvent(): void {
  expectedType = undefined;
  hasUnknownField = hasUnknownPart = false;
  faults = declaredType = 0;
}

export function endEvent(): void {
  if (declaredType !== expectedType) malformed("its base_event is missing or wrong");
  if (faults) malformed(fault);
}

function deferFault(problem: string): number {
  faults++;
  fault = problem;
  return NaN;
}

/** What a field held before this occurrence, unless that was a fault. */
function sound(earlier: unknown): unknown {
  if (!Number.isNaN(earlier)) return earlier;
  faults--;
}

/** The fields are numbered from 1, in this order. A number that is not in use has `null`. */
export function message(kinds: Record<string, Kind | null>, finish?: Message["finish"]): Message {
  const fields: Message["fields"] = [undefined];
  let zeros = 0;
  for (const [name, kind] of Object.entries(kinds)) {
    if (kind?.zero) zeros |= 1 << fields.length;
    const key = 8 * fields.length + (kind?.wireType ?? Wire.Delimited);
    fields.push(kind ? { name, key, read: kind.read as Field["read"], zero: kind.zero } : undefined);
  }
  return { fields, zeros, finish };
}

/** The arms are numbered as a message's fields are. */
export function arms(messages: Record<string, Message | null>): Arms {
  return [undefined, ...Object.entries(messages)];
}

/** Reads one occurrence of a message into `it`. With `isLater`, it merges with those that `it` has. */
function readMessage({ fields, zeros }: Message, it: Members, isLater: boolean): Members {
  const end = enter();
  for (let seen = isLater ? -1 : 0; ; ) {
    const next = key(end);
    const field = fields[next >>> 3];
    if (next && !field) {
      hasUnknownField = true;
      skip(end);
      continue;
    }
    // A zero is filled in where its field would have been, which gives members the order of JSON.
    const bit = next && 1 << (next >>> 3);
    for (let missing; (missing = zeros & ~seen & (bit - 1)); seen |= missing & -missing) {
      const { name, zero } = fields[31 - Math.clz32(missing & -missing)]!;
      it[name] = zero!();
    }
    if (!field) return it;
    if (field.key !== next) wrongWireType();

    const { name, read } = field;
    const value = read === text ? text() : read(seen & bit ? it[name] : undefined, it);
    seen |= bit;
    if (value === undefined) continue;
    // A store by a fixed name is several times as fast, and these are all that a token has.
    if (name === "delta") it.delta = value;
    else if (name === "messageId") it.messageId = value;
    else if (name === "timestamp") it.timestamp = value;
    else it[name] = value;
  }
}

/** Reads one occurrence of a `oneof`, which may have only one arm. In a later one, another arm replaces it. */
export function readOneof(arms: Arms, it: Members, end: number, isEnvelope?: boolean): Members {
  let chosen: Message | undefined;
  while (key(end)) {
    const arm = arms[lastKey >>> 3];
    if (!arm?.[1]) {
      // An unknown kind of part is reported as such, when the part is dropped.
      if (isEnvelope) hasUnknownField = true;
      skip(end);
      continue;
    }
    if ((lastKey & 7) !== Wire.Delimited) wrongWireType();
    if (chosen && chosen !== arm[1]) malformed("a oneof has two arms");
    chosen = arm[1];
    const isLater = it.type === arm[0];
    // An empty literal has room for four members, where one that begins with `type` has room for one.
    if (!isLater) (it = {} as Members).type = arm[0];
    readMessage(chosen, it, isLater);
  }
  return chosen?.finish?.(it) ?? it;
}

function wrongWireType(): never {
  return malformed(`field ${lastKey >>> 3} has the wrong wire type`);
}

export const OPTIONAL_TEXT: Kind = { read: text };
export const TEXT: Kind = { read: text, zero: () => "" };
export const BOOL: Kind = { read: bool, wireType: Wire.Varint };
export const EVENT_TYPE: Kind = { read: () => void (declaredType = varint64()), wireType: Wire.Varint };

export const INTEGER: Kind = {
  read(earlier) {
    sound(earlier);
    const whole = (varint64() >>> 0) + high * 2 ** 32;
    return Number.isSafeInteger(whole) ? whole : deferFault("an integer is beyond 2^53 - 1");
  },
  wireType: Wire.Varint,
};

export const VALUE: Kind = {
  read(earlier) {
    if (earlier === undefined) spend(1);
    const merged = mergeValue(sound(earlier), enter(), settings.maxDepth);
    return merged === undefined ? deferFault(NO_KIND) : merged;
  },
};

export const STRUCT: Kind = {
  read(earlier) {
    if (!earlier) spend(1);
    const end = enter();
    const merged = mergeObject(earlier, position, end, settings.maxDepth);
    seek(end);
    return merged;
  },
};

/** An enum, as its name. An unknown number is passed on as text, for the schema check to judge. */
export function keyword(names: (string | null)[]): Kind {
  const nameOf = (number: number): string => names[number] ?? `${number}`;
  return { read: () => nameOf(varint64()), wireType: Wire.Varint, zero: () => nameOf(0) };
}

/** The `base_event` of an event of this `EventType`. Its fields are members of the event itself. */
export function base(message: Message, type: number): Kind {
  return {
    read(_, it) {
      readMessage(message, it, expectedType !== undefined);
      expectedType = type;
    },
  };
}

export function nested(message: Message): Kind {
  return {
    read(earlier?: Members) {
      const it = readMessage(message, earlier ?? {}, !!earlier);
      return message.finish?.(it) ?? it;
    },
  };
}

export function oneof(arms: Arms): Kind {
  return { read: (earlier?: Members) => readOneof(arms, earlier ?? NO_ARM, enter()) };
}

/** A list that is absent when it is empty. A part of an unknown kind, or with a source of one, is dropped. */
export function optionalList(kind: Kind): Kind {
  return {
    read(list: unknown[] | undefined = []) {
      spend(LIST_ENTRY);
      const entry = (kind as Field).read(undefined) as Members;
      if (entry === NO_ARM || entry.source === NO_ARM) hasUnknownPart = true;
      else list.push(entry);
      return list;
    },
  };
}

export function list(kind: Kind): Kind {
  return { ...optionalList(kind), zero: () => [] };
}

/** The forms that content may have, as bits. */
export const enum Form {
  Text = 1,
  Parts = 2,
  Object = 4,
}

/** Chooses among the fields that can carry `content`. `formsOf` gives those of a role that is known. */
export function content(formsOf: (it: Members) => number | undefined): Message["finish"] {
  return (it) => {
    const forms = formsOf(it);
    const found = ("content" in it ? Form.Text : 0) | (it.contentParts ? Form.Parts : 0) | (it.activityContent ? Form.Object : 0);
    if (found & (found - 1) || (forms && found & ~forms)) malformed("its content has the wrong form");
    if (found === Form.Text || (!found && !(forms! & Form.Parts))) return it;
    const { contentParts = [], activityContent = contentParts, ...others } = it;
    others.content = activityContent;
    return others;
  };
}

/**
 * Gathers a flattened union under `name`, whose field has its tag. `members` are its variants' lists,
 * each with the tag that requires it. With no tag, they stay members of the event.
 */
export function flattened(name: string, members: Record<string, string | null>): Message["finish"] {
  return ({ [name]: type, ...event }) => {
    if (!type) return event;
    const union: Members = (event[name] = { type });
    for (const [member, requiredBy] of Object.entries(members)) {
      if (event[member] || type === requiredBy) union[member] = event[member] ?? [];
      delete event[member];
    }
    return event;
  };
}
