// What every reader takes, and what it throws.

/** An event as it was sent. It has not been checked against the schema, and may be of a newer type. */
export interface WireEvent {
  type: string;
  [member: string]: unknown;
}

/**
 * The limits are the same on both bindings. JSON is held to `maxDepth` and `maxElements` only after it
 * is parsed, so there `maxEventSize` alone bounds the memory.
 */
export interface DecodeOptions {
  /** The most bytes in one event: 32 MiB by default. */
  maxEventSize?: number;
  /** The most objects and arrays inside one another in an open value: 128 by default, and at most 1,024. */
  maxDepth?: number;
  /**
   * The most elements in one event: 4,000,000 by default. Each value in open data counts as one, and
   * each entry of a protocol list, such as a message, as ten.
   */
  maxElements?: number;
  /** Hears of what was skipped as newer than this version. By default each kind goes to the console once. */
  onWarning?: (message: string) => void;
}

export type Settings = Required<DecodeOptions>;
export type Limit = Exclude<keyof Settings, "onWarning">;

/** What one entry of a protocol list counts as, towards `maxElements`. */
export const LIST_ENTRY = 10;

/** Values are read recursively, and this many levels fit the stack. */
const DEPTH_CEILING = 1024;

export class DecodeError extends Error {
  override readonly name = "DecodeError";

  constructor(
    /** `truncated` is a stream that ended inside an event, which another connection may cure. */
    readonly kind: "malformed" | "truncated" | "limit",
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

export function exceed(limit: Limit, settings: Settings): never {
  throw new DecodeError("limit", `An event is over the ${limit} of ${settings[limit]}.`);
}

const logged = new Set<string>();

function logOnce(message: string): void {
  if (!logged.has(message)) console.warn(`[agui-wire] ${message}`);
  logged.add(message);
}

/** Fills in the defaults, which are those of the Rust crate's `Limits`. */
export function settle({
  maxEventSize = 32 << 20,
  maxDepth = 128,
  maxElements = 4e6,
  onWarning = logOnce,
}: DecodeOptions = {}): Settings {
  // A limit of NaN would never be reached.
  if (!(maxEventSize >= 0 && maxDepth >= 0 && maxElements >= 0)) throw new RangeError("A limit must be 0 or more.");
  return { maxEventSize, maxDepth: Math.min(maxDepth, DEPTH_CEILING), maxElements, onWarning };
}
