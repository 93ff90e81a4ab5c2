// One protobuf `Event`: its envelope, its verdict and the wrapper of our own media type.
import { Wire, begin, enter, key, lastKey, malformed, release, seek, skip } from "./cursor.js";
import { NO_ARM, beginEvent, endEvent, hasUnknownField, hasUnknownPart, readOneof } from "./fields.js";
import { parseEvent } from "./json.js";
import { EVENT } from "./messages.js";
import { type DecodeOptions, type Settings, type WireEvent, exceed, settle } from "./options.js";

export function warn(what: string, settings: Settings): void {
  settings.onWarning(`${what} of a newer protocol was skipped.`);
}

/**
 * Reads one protobuf `Event`, with no length before it. It gives `undefined` for an event of a newer
 * protocol, and throws a `DecodeError` for a malformed one. An event that had to travel as JSON text
 * is unwrapped.
 */
export function decodeEvent(message: Uint8Array, options?: DecodeOptions): WireEvent | undefined {
  const settings = settle(options);
  if (message.length > settings.maxEventSize) exceed("maxEventSize", settings);
  try {
    return decodeAt(message, 0, message.length, settings, true);
  } finally {
    release();
  }
}

/** The caller has checked the size, and calls `release` when it is done with the source. */
export function decodeAt(source: Uint8Array, start: number, end: number, settings: Settings, unwraps: boolean): WireEvent | undefined {
  begin(source, start, end, settings);
  beginEvent();
  const event = readOneof(EVENT, NO_ARM, end, true) as WireEvent;
  if (event === NO_ARM) {
    checkUnknownEvent(start, end);
    return void warn("An event", settings);
  }
  endEvent();
  // A warning's listener may decode another event, which would change this.
  const lacksPart = hasUnknownPart;
  if (hasUnknownField) warn("A field", settings);
  else if (unwraps && isWrapper(event)) return parseEvent(event.event as string, settings);
  if (lacksPart) warn("A content part", settings);
  return event;
}

function isWrapper(event: WireEvent): boolean {
  if (event.type !== "RAW" || event.source !== "agui-wire.json") return false;
  return typeof event.event === "string" && Object.keys(event).length === 3;
}

/** With no known arm, a frame is a newer event if it has delimited fields that all look like messages. */
function checkUnknownEvent(start: number, end: number): void {
  let hasMessage = false;
  for (seek(start); key(end); ) {
    if ((lastKey & 7) === Wire.Delimited) {
      hasMessage = true;
      for (const fieldEnd = enter(); key(fieldEnd); ) skip(fieldEnd);
    } else skip(end);
  }
  if (!hasMessage) malformed("it holds no event");
}
