// Waiting with a limit, and trying again after a failure of the network.

const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 4000;

/** Longer delays overflow in `setTimeout`, which then fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** While the browser is offline, a minute's limit lasts the 15 minutes for which a run is kept. */
const OFFLINE_FACTOR = 15;

/** A failure that another request may cure. Its `cause` is the error for the application. */
export class Transient extends Error {
  constructor(cause: unknown) {
    super("", { cause });
  }
}

export function causeOf(error: unknown): unknown {
  return error instanceof Transient ? error.cause : error;
}

export function isOffline(): boolean {
  return globalThis.navigator?.onLine === false;
}

/**
 * Waits for the network, until it has been silent for `limit` ms. `heardAt` tells when it last spoke,
 * if it does so on the way. The signal's reason is thrown as it is, and any other failure is transient.
 */
export function within<T>(work: Promise<T>, limit: number, signal?: AbortSignal, heardAt = (): number => -Infinity): Promise<T> {
  return new Promise((resolve, reject) => {
    const settle = <V>(how: (value: V) => void, value: V): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
      how(value);
    };
    const abort = (): void => settle(reject, signal?.reason);
    const fail = (cause: unknown): void => settle(reject, new Transient(cause));
    const expire = (): void => {
      const left = Math.min(limit, heardAt() + limit - Date.now());
      if (left > 0) timer = setTimeout(expire, left);
      else fail(new Error(`The server was silent for ${limit} ms.`));
    };
    let timer = limit <= LONGEST_TIMER ? setTimeout(expire, limit) : undefined;
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    work.then((value) => settle(resolve, value), fail);
  });
}

/** Lasts from a failure until a connection works again. */
export class Backoff {
  private pause = 0;
  private spent = 0;
  private since = Date.now();

  /** No request takes longer than `longestAttempt`, so time beyond that was a computer's sleep. */
  constructor(private readonly longestAttempt: number) {}

  /** Waits until the next attempt is due. It is false if `limit` leaves no time for one. */
  async wait(limit: number, signal?: AbortSignal): Promise<boolean> {
    const now = Date.now();
    const elapsed = Math.min(now - this.since, LONGEST_PAUSE + this.longestAttempt);
    this.spent += isOffline() ? elapsed / OFFLINE_FACTOR : elapsed;
    this.since = now;
    if (this.spent >= limit) return false;

    // Clients that lost their connections together should not come back together.
    const pause = Math.min((this.pause * (1 + Math.random())) / 2, limit - this.spent);
    this.pause = Math.min(2 * this.pause || FIRST_PAUSE, LONGEST_PAUSE);
    // The first attempt needs no timer, which a browser would delay in a tab that is hidden.
    if (pause) await within(new Promise(() => {}), pause, signal).catch(() => {});
    signal?.throwIfAborted();
    return true;
  }
}
