// One run, followed over as many connections as it takes.
import { type BaseEvent, EventType, type HttpAgent, type RunAgentInput, runHttpRequest } from "@ag-ui/client";
import { type Observable, Subject, finalize, lastValueFrom } from "rxjs";
import { type Item, readBody } from "./body.js";
import type { DecodeOptions } from "./codec/index.js";
import { Backoff, Transient, causeOf, isOffline, within } from "./retry.js";
import { locationOf, runUrl, threadUrl } from "./urls.js";

/** The limit on retries while it is not known that there is anything to get. */
const BRIEF_RETRIES = 10_000;

/** How long a cancel waits for the response's headers, which tell whether and where to send it. */
const HEADERS_WAIT = 500;

/** A connection that lasted this long worked, even if the run was silent throughout. */
const SOUND_CONNECTION = 1000;

/** A proxy can turn a break into a clean end. This many with no event are the run's own end. */
const EMPTY_REJOINS = 3;

/** How a server says that it has no such thread, or no `connect` at all. */
const NO_THREAD = [404, 405, 501];

/** What an agent has learnt of the server at its URL. */
export interface Server {
  url: string;
  isResumable?: boolean;
  latestLocation?: string;
}

export interface Settings {
  agent: HttpAgent;
  server: Server;
  rejoinTimeout: number;
  idleTimeout: number;
  decoding?: DecodeOptions;
  requestInit(input: RunAgentInput): RequestInit;
}

/** The official client's error for a response that is no stream, with `status` and `payload`. */
async function refusal(response: Response): Promise<unknown> {
  const error = await lastValueFrom(runHttpRequest(async () => response)).catch((error: unknown) => error);
  const { status } = response;
  return status >= 500 || status === 408 || status === 429 ? new Transient(error) : error;
}

function isProblem(response: Response): boolean {
  return !!response.headers.get("Content-Type")?.startsWith("application/problem+json");
}

/** A body that came to a clean end inside a run. */
class Stopped extends Transient {
  constructor() {
    super(new Error("The stream ended before the run did."));
  }
}

/** Ends the reading of a connect that was only to tell which run is the latest. */
const ENOUGH = Symbol();

export class Run {
  private readonly events = new Subject<BaseEvent>();
  /** Aborted when no more events are wanted. That alone leaves a resumable run going. */
  private readonly reading = new AbortController();
  private connection?: AbortController;
  /** Settles when the latest request has its response's headers. */
  private answer?: Promise<Response>;
  private location?: string;
  /** The run's events so far, as the server counts them for `after`. */
  private count = 0;
  /** The event that ended a run, until another starts: an agent may replay earlier runs first. */
  private ending?: BaseEvent;
  private hasStream = false;
  private isDetached = false;
  private isOver = false;
  /** The cancel that is under way, or has succeeded. */
  private cancelled?: Promise<void>;

  constructor(
    private readonly settings: Settings,
    private readonly input: RunAgentInput,
    private readonly kind: "run" | "connect",
  ) {}

  /** Sends the request at once, as `HttpAgent.run` does. */
  start(): Observable<BaseEvent> {
    this.follow().then(
      () => this.events.complete(),
      (error) => this.fail(causeOf(error)),
    );
    return this.events.pipe(finalize(() => this.detach()));
  }

  isResumable(): boolean {
    return !!this.location;
  }

  /** Whether a connect could take over. A run whose headers have not come may not be stored yet. */
  canBeLeft(): boolean {
    return this.kind === "connect" || !!this.location || this.isOver || !!this.cancelled;
  }

  /**
   * Cancels the run on the server, and fails unless the server confirms it or needs no more than a
   * closed connection. `isLatest` tells whether the agent has begun no other run since.
   */
  async cancel(isLatest: () => boolean): Promise<void> {
    const isPlain = !this.location && this.settings.server.isResumable === false;
    if (!this.cancelled && (this.isOver || !this.answer || isPlain)) return;
    this.cancelled ??= this.stop(isLatest).finally(() => this.connection?.abort());
    await this.cancelled.catch((error: unknown) => {
      this.cancelled = undefined;
      throw causeOf(error);
    });
  }

  private async stop(isLatest: () => boolean): Promise<void> {
    const { server, idleTimeout } = this.settings;
    if (await this.hasNothingToCancel(HEADERS_WAIT)) return;
    if (!this.location) {
      // Hanging up is what stops a plain server's run. A gateway's answer may still be needed.
      if (!server.isResumable) this.connection?.abort();
      // A connect does not know its run's id. Without one, the thread's latest run is cancelled.
      if (this.kind === "connect" && !isLatest()) return;
      try {
        return await this.requestCancel(threadUrl(server.url, "cancel"));
      } catch (error) {
        // A gateway that keeps no threads finds a run only by the location in its answer.
        if (await this.hasNothingToCancel(server.isResumable ? idleTimeout : 0)) return;
        if (!this.location) throw error;
      }
    }
    this.connection?.abort();
    await this.requestCancel(runUrl(server.url, `${this.location}/cancel`));
  }

  /** Waits for the response's headers, which give a location or show that no run was stored. */
  private async hasNothingToCancel(limit: number): Promise<boolean> {
    const response = this.location ? undefined : await within(this.answer!, limit).catch(() => undefined);
    if (response && this.kind === "connect") this.locate(locationOf(response));
    return !!response && response.status < 500 && !this.location && !locationOf(response);
  }

  private async requestCancel(url: string): Promise<void> {
    const { server, rejoinTimeout, idleTimeout } = this.settings;
    const runId = this.kind === "run" ? this.input.runId : undefined;
    const request = { method: "POST", body: JSON.stringify({ threadId: this.input.threadId, runId }), keepalive: true };
    const mayRepeat = this.location || (runId && server.isResumable);
    for (const backoff = new Backoff(idleTimeout); ; ) {
      const connection = new AbortController();
      try {
        const response = await within(this.ask(url, { ...request, signal: connection.signal }), idleTimeout);
        if (response.status === 202) return;
        // A portal that stands in for the network answers 200.
        if (response.ok) throw new Transient(new Error("The cancel was not confirmed."));
        throw await within(refusal(response), idleTimeout);
      } catch (error) {
        if (!(error instanceof Transient && mayRepeat && (await backoff.wait(rejoinTimeout)))) throw error;
      } finally {
        connection.abort();
      }
    }
  }

  private async follow(): Promise<void> {
    const init = this.settings.requestInit(this.input);
    const { signal } = init;
    signal?.throwIfAborted();
    const abort = (): void => this.reading.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      await (this.kind === "run" ? this.post(init) : this.connect()).catch((fault) => this.rejoin(fault));
      this.isOver = true;
    } finally {
      signal?.removeEventListener("abort", abort);
      if (!this.cancelled) {
        this.connection?.abort();
        // A run that was only left, or could not be rejoined, can still be cancelled.
        if (!this.location) this.isOver = true;
      }
    }
  }

  private async post(init: RequestInit): Promise<void> {
    const { agent, server } = this.settings;
    const { isResumable, latestLocation } = server;
    const mayBeFound = isResumable && !isOffline();
    const send = async (signal: AbortSignal): Promise<Response> => {
      const response = await agent.fetch(server.url, { ...init, signal });
      if (response.ok) {
        server.isResumable ??= false;
        this.locate(locationOf(response));
      }
      return response;
    };
    const response = await this.open(send, Infinity).catch(async (fault) => {
      // Posting again could run the agent twice, but the thread shows whether the run began.
      if (fault instanceof Transient && mayBeFound) await this.find(latestLocation);
      throw fault;
    });
    await this.read(response, (item) => this.take(item));
  }

  /** Sets the location if the thread's latest run is this one, and not an earlier one with its id. */
  private async find(earlier: string | undefined): Promise<void> {
    await this.readThread(([started], _added, location) => {
      if (started?.runId === this.input.runId && location !== earlier) this.locate(location);
      throw ENOUGH;
    }).catch(() => this.reading.signal.throwIfAborted());
  }

  private connect(): Promise<void> {
    return this.readThread((first, added, location) => {
      this.locate(location);
      this.count = -added;
      // The run's deltas apply to the state that it began with, even if that was none.
      if (!first.some((item) => item?.type === EventType.STATE_SNAPSHOT)) {
        const index = first[1]?.type === EventType.MESSAGES_SNAPSHOT ? 2 : 1;
        first.splice(index, 0, { type: EventType.STATE_SNAPSHOT, snapshot: {} });
        this.count--;
      }
      first.forEach((item) => this.take(item));
    });
  }

  /**
   * Reads the thread's latest run, if it has one. The first events go to `begin` together, once the
   * added ones are among them. Until then a break needs another connect, which may give another run.
   */
  private async readThread(begin: (first: Item[], added: number, location: string) => void): Promise<void> {
    const { server, rejoinTimeout, idleTimeout } = this.settings;
    if (server.isResumable === false) return;
    // Only the thread's id counts, so the history is not uploaded.
    const { threadId, runId, forwardedProps } = this.input;
    const input = { threadId, runId, forwardedProps, messages: [], state: {}, tools: [], context: [] };
    const request = { method: "POST", body: this.settings.requestInit(input).body };
    for (const backoff = new Backoff(idleTimeout); ; ) {
      try {
        const url = threadUrl(server.url, "connect");
        const response = await this.open((signal) => this.ask(url, { ...request, signal }), idleTimeout);
        const location = locationOf(response);
        const added = Number(response.headers.get("Agui-Run-Prelude") ?? NaN);
        // A gateway refuses as problem+json, which is how a new thread's agent learns of it.
        if (response.status === 404 && isProblem(response)) server.isResumable = true;
        if (NO_THREAD.includes(response.status) || (response.ok && !(location && added >= 0))) return;
        const first: Item[] = [];
        return await this.read(response, (item) => {
          if (this.location) this.take(item);
          else if (first.push(item) > added) begin(first, added, location!);
        });
      } catch (fault) {
        if (!(fault instanceof Transient) || this.location) throw fault;
        if (!(await backoff.wait(Math.min(rejoinTimeout, BRIEF_RETRIES), this.reading.signal))) throw fault;
      }
    }
  }

  /** Gets the rest of the run, if that can cure `fault`. */
  private async rejoin(fault: unknown): Promise<void> {
    const { server, rejoinTimeout, idleTimeout } = this.settings;
    const { location } = this;
    if (!(location && fault instanceof Transient)) throw fault;
    let backoff = new Backoff(idleTimeout);
    for (let empty = 0; fault instanceof Transient && empty < EMPTY_REJOINS; ) {
      const limit = this.seemsOver() ? Math.min(rejoinTimeout, BRIEF_RETRIES) : rejoinTimeout;
      if (!(await backoff.wait(limit, this.reading.signal))) {
        fault = new Error("The connection broke, and the run could not be rejoined.", { cause: fault.cause });
        break;
      }
      const after = this.count;
      let connected = Infinity;
      try {
        const url = runUrl(server.url, location, after);
        const request = { method: "GET", body: undefined };
        const response = await this.open((signal) => this.ask(url, { ...request, signal }), idleTimeout);
        // A portal that stands in for the network answers 200 too.
        if (response.ok && !response.headers.has("Agui-Run-Location")) throw new Transient(causeOf(fault));
        if (response.ok) connected = Date.now();
        return await this.read(response, (item) => this.take(item));
      } catch (next) {
        fault = next;
      }
      if (this.count > after || Date.now() - connected >= SOUND_CONNECTION) {
        backoff = new Backoff(idleTimeout);
        empty = 0;
      } else if (fault instanceof Stopped) empty++;
    }
    if (!this.seemsOver()) throw fault;
  }

  private seemsOver(): boolean {
    const { runId } = this.input;
    return !!this.ending && (this.kind === "connect" || (this.ending.runId ?? runId) === runId);
  }

  private open(send: (signal: AbortSignal) => Promise<Response>, limit: number): Promise<Response> {
    this.connection?.abort();
    this.connection = new AbortController();
    this.answer = send(this.connection.signal);
    return within(this.answer, limit, this.reading.signal);
  }

  /** A request other than the run's own. It has the headers of this moment, since tokens are refreshed. */
  private async ask(url: string, request: RequestInit): Promise<Response> {
    const { agent, requestInit } = this.settings;
    // A redirect would take headers such as an API key along to any origin.
    return agent.fetch(url, { ...requestInit(this.input), ...request, redirect: "manual" });
  }

  private locate(location: string | undefined): void {
    if (!location) return;
    Object.assign(this.settings.server, { isResumable: true, latestLocation: location });
    this.location = location;
    if (this.isDetached) this.detach();
  }

  private async read(response: Response, take: (item: Item) => void): Promise<void> {
    const { idleTimeout, decoding } = this.settings;
    const { signal } = this.reading;
    // Only a resumable run has keep-alives for sure, and a cure for silence.
    const limit = this.location || locationOf(response) ? idleTimeout : Infinity;
    if (!response.ok || !response.body) throw await within(refusal(response), limit, signal);

    this.hasStream = true;
    await readBody(response, take, limit, signal, decoding);
    // Nothing is left to abort, and an abort costs a short run a tenth of its time.
    this.connection = undefined;
    if (!this.ending) throw new Stopped();
  }

  private take(item: Item): void {
    this.count++;
    if (!item) return;
    this.settings.agent.debugLogger?.event("HTTP", "Event received:", item, { type: item.type });
    if (item.type === EventType.RUN_STARTED) this.ending = undefined;
    if (item.type === EventType.RUN_FINISHED || item.type === EventType.RUN_ERROR) this.ending = item;
    this.events.next(item);
  }

  /** An aborted stream ends as it does in `HttpAgent`, which applications already expect. */
  private fail(error: unknown): void {
    const { name, message } = Object(error) as Error;
    if (name !== "AbortError" || !this.hasStream) return this.events.error(error);
    this.events.next({ type: EventType.RUN_ERROR, message, code: "abort", rawEvent: error });
    this.events.complete();
  }

  /** Hanging up would end a run that is not resumable, so that one is read on, as `HttpAgent` does. */
  private detach(): void {
    this.isDetached = true;
    if (!this.isOver && (this.location || this.kind === "connect")) this.reading.abort();
  }
}
