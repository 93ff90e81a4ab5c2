// An event from JSON text, as SSE and a wrapper carry it.
import { PROTOCOL_LISTS, PROTOCOL_RECORDS } from "./messages.js";
import { DecodeError, LIST_ENTRY, type Settings, type WireEvent, exceed } from "./options.js";
import type { Members } from "./values.js";

/** The protocol's own objects go no deeper, so whatever does is an open value. */
const PROTOCOL_DEPTH = 8;

export function parseEvent(text: string, settings: Settings): WireEvent {
  let event;
  try {
    event = JSON.parse(text);
  } catch (cause) {
    throw new DecodeError("malformed", `An event is not JSON: ${(cause as Error).message}`, { cause });
  }
  if (typeof event?.type !== "string" || !event.type) throw new DecodeError("malformed", "An event has no type.");
  if (countRecord(event, PROTOCOL_DEPTH, settings) > settings.maxElements) exceed("maxElements", settings);
  return event;
}

/** Counts the elements in one of the protocol's own objects, and holds its open values to the depth. */
function countRecord(record: unknown, levels: number, settings: Settings): number {
  if (!record || typeof record !== "object") return 0;
  if (!levels || Array.isArray(record)) return countValue(record, settings.maxDepth, settings);
  let count = 0;
  for (const name in record) {
    const member = (record as Members)[name];
    if (Array.isArray(member) && PROTOCOL_LISTS.includes(name)) {
      for (const entry of member) count += LIST_ENTRY + countRecord(entry, levels - 1, settings);
    } else if (typeof member === "object") {
      count += countRecord(member, PROTOCOL_RECORDS.includes(name) ? levels - 1 : 0, settings);
    }
  }
  return count;
}

function countValue(value: unknown, levels: number, settings: Settings): number {
  let count = 1;
  if (value && typeof value === "object") {
    if (levels < 1) exceed("maxDepth", settings);
    if (Array.isArray(value)) for (const item of value) count += countValue(item, levels - 1, settings);
    else for (const name in value) count += countValue((value as Members)[name], levels - 1, settings);
  }
  return count;
}
