// One run, followed over as many connections as it takes.
import { type BaseEvent, EventType, type HttpAgent, type RunAgentInput } from "@ag-ui/client";
import { type Observable, Subject, finalize } from "rxjs";
import { type Item, readBody } from "./body.js";
import type { DecodeOptions } from "./codec/index.js";
import { type Refusal, mayPass, refusal } from "./errors.js";
import { Backoff, Transient, causeOf, isOffline, within } from "./retry.js";
import { type History, type Thread, forRetry, historyOf } from "./thread.js";
import { locationOf, runUrl, threadUrl } from "./urls.js";

/** The limit on retries while it is not known that there is anything to get. */
const BRIEF_RETRIES = 10_000;

/** How long a cancel waits for the response's headers, which tell whether and where to send it. */
const HEADERS_WAIT = 500;

/** A connection that lasted this long worked, even if the run was silent throughout. */
const SOUND_CONNECTION = 1000;

/** A proxy can turn a break into a clean end. This many with no event are the run's own end. */
const EMPTY_REJOINS = 3;

/** How often a run catches up with a thread that others keep changing. */
const CATCH_UPS = 3;

const VERSION = "Agui-Thread-Version";

/** What an agent has learnt of the server at its URL. */
export interface Server {
  url: string;
  isResumable?: boolean;
  hasThreads?: boolean;
  latestLocation?: string;
}

export interface Settings {
  agent: HttpAgent;
  server: Server;
  rejoinTimeout: number;
  idleTimeout: number;
  decoding?: DecodeOptions;
  thread: Thread;
  isRetry: boolean;
  /** The cancel of the run before this one, which would still be in its way. */
  earlierCancel?: Promise<void>;
  /** `seen` is the version of the thread that the input builds on. */
  requestInit(input: RunAgentInput, seen?: string): RequestInit;
  /** Called before the events that replace the agent's history. */
  onRestore(): void;
}

/** A request other than a run's own. It has the headers of this moment, since tokens are refreshed. */
export function ask(agent: HttpAgent, url: string, init: RequestInit, request: RequestInit): Promise<Response> {
  // A redirect would take headers such as an API key along to any origin.
  return agent.fetch(url, { ...init, method: "GET", body: undefined, ...request, redirect: "manual" });
}

/** A body that came to a clean end inside a run. */
class Stopped extends Transient {
  constructor() {
    super(new Error("The stream ended before the run did."));
  }
}

/** Ends the reading of a connect whose history was all that was wanted. */
const ENOUGH = Symbol();

function isEnding(item: Item): boolean {
  return item?.type === EventType.RUN_FINISHED || item?.type === EventType.RUN_ERROR;
}

export class Run {
  /** The thread's version after this run, once all of it has been delivered. */
  version?: string | null;
  /** The cancel that is under way, or has succeeded. */
  cancelled?: Promise<void>;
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
  /** The gateway has refused the run for now, so there is nothing to cancel. */
  private isCatchingUp = false;
  private promisedVersion?: string | null;
  /** The history to deliver once the run has started, since the agent lacks some of it. */
  private missed?: Pick<History, "messages" | "state">;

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
    if (!this.cancelled && (this.isOver || !this.answer || this.isCatchingUp || isPlain)) return;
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
    if (response && this.kind === "connect") this.locate(response);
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
    const { requestInit, thread } = this.settings;
    const init = requestInit(this.input, this.kind === "run" ? thread.version : undefined);
    const { signal } = init;
    signal?.throwIfAborted();
    const abort = (): void => this.reading.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    try {
      await (this.kind === "run" ? this.submit(init) : this.connect()).catch((fault) => this.rejoin(fault));
      if (!this.isDetached && !this.missed) this.version = this.promisedVersion;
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

  /** Posts the run, and again on top of the thread's history if the agent turns out to be behind. */
  private async submit(init: RequestInit): Promise<void> {
    const { thread, isRetry, earlierCancel, requestInit } = this.settings;
    const { input } = this;
    if (earlierCancel) await within(earlierCancel, BRIEF_RETRIES, this.reading.signal).catch(() => this.reading.signal.throwIfAborted());
    thread.note(input.messages);
    thread.runIds.add(input.runId);
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.post(init);
      } catch (error) {
        if ((error as Refusal)?.code !== "thread_changed") throw error;
        thread.runIds.delete(input.runId);
        if (attempt === CATCH_UPS || this.cancelled) throw error;
        this.isCatchingUp = this.settings.server.hasThreads = this.settings.server.isResumable = true;
        const [history, response] = await this.peek();
        this.isCatchingUp = false;
        // The thread has been deleted since, or has a live run. The same request gets the answer to that.
        const ending = history?.rest.at(-1);
        if (!history || !isEnding(ending)) continue;

        const rebased = thread.rebase(input, history);
        // The user has not seen the question, or what the edit would remove.
        if ((ending!.outcome as { type?: string })?.type === "interrupt" && !input.resume?.length && !rebased.isEdit) throw error;
        if (rebased.isEdit && !thread.runIds.has(history.started.runId)) {
          if (thread.runIds.size) throw error;
          // This agent was handed its history, as in a server that makes one for each request. With no
          // version it is a standard client, whose input reaches the agent as it is and removes nothing.
          init = requestInit(input);
          continue;
        }
        if (isRetry) rebased.messages = forRetry(rebased.messages);
        this.missed = rebased;
        const messages = rebased.messages.filter((message) => message.role !== "activity" && !rebased.leftOut.has(message));
        init = requestInit({ ...input, messages, state: rebased.state }, response!.headers.get(VERSION)!);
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
        this.locate(response);
      }
      return response;
    };
    const response = await this.open(send, Infinity).catch(async (fault) => {
      // Posting again could run the agent twice, but the thread shows whether the run began.
      if (fault instanceof Transient && mayBeFound) {
        const [history, found] = await this.peek().catch(() => (this.reading.signal.throwIfAborted(), []));
        // An earlier run may have had the same id.
        if (history?.started.runId === this.input.runId && locationOf(found!) !== latestLocation) this.locate(found!);
      }
      throw fault;
    });
    await this.read(response, (item) => this.take(item));
  }

  /** The thread's history, if it has one, without following its live run. */
  private async peek(): Promise<[History?, Response?]> {
    let found: [History?, Response?] = [];
    await this.readThread((...both) => {
      found = both;
      throw ENOUGH;
    }).catch((error: unknown) => {
      if (error !== ENOUGH) throw error;
    });
    return found;
  }

  private connect(): Promise<void> {
    return this.readThread((history, response) => {
      this.locate(response);
      this.missed = history;
      // Of the events so far, the server counts only one as the run's.
      this.count = -history.rest.length;
      for (const item of [history.started, ...history.rest]) this.take(item);
    });
  }

  /**
   * Reads the thread, if there is one. Its history goes to `begin` once it is whole. Until then a
   * break needs another connect, which may give another run.
   */
  private async readThread(begin: (history: History, response: Response) => void): Promise<void> {
    const { server, rejoinTimeout, idleTimeout } = this.settings;
    // Only the thread's id counts, so the history is not uploaded.
    const { threadId, runId, forwardedProps } = this.input;
    const input = { threadId, runId, forwardedProps, messages: [], state: {}, tools: [], context: [] };
    const send = async (signal: AbortSignal): Promise<Response> => {
      const { body, headers: own } = this.settings.requestInit(input);
      if (!server.hasThreads) {
        // A plain server could take any POST for a run. This type needs no preflight.
        const headers = { ...Object.fromEntries(new Headers(own)), "content-type": "text/plain" };
        const answer = await this.ask(threadUrl(server.url, "agui-threads"), { method: "HEAD", headers, signal });
        if (!(answer.ok && answer.headers.has("Agui-Threads"))) return answer;
        server.hasThreads = server.isResumable = true;
      }
      return this.ask(threadUrl(server.url, "connect"), { method: "POST", body, signal });
    };
    for (const backoff = new Backoff(idleTimeout); server.isResumable !== false; ) {
      try {
        const response = await this.open(send, idleTimeout);
        const { status, headers } = response;
        // A browser hides a redirect's headers, and it may be the login's.
        if (server.hasThreads ? status === 404 : status && !headers.has("Agui-Threads") && !mayPass(response)) return;
        const added = Number(headers.get("Agui-Run-Prelude") ?? NaN);
        if (response.ok && !(locationOf(response) && added >= 0)) throw new Stopped();
        const first: Item[] = [];
        return await this.read(response, (item) => {
          if (this.location) this.take(item);
          else if (first.push(item) > added) begin(historyOf(first.splice(0)), response);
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
        const response = await this.open((signal) => this.ask(url, { signal }), idleTimeout);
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

  private async ask(url: string, request: RequestInit): Promise<Response> {
    const { agent, requestInit } = this.settings;
    return ask(agent, url, requestInit(this.input), request);
  }

  private locate(response: Response): void {
    const location = locationOf(response);
    if (!location) return;
    const { server } = this.settings;
    Object.assign(server, { isResumable: true, latestLocation: location });
    this.location = location;
    this.promisedVersion = response.headers.get(VERSION);
    if (this.promisedVersion) server.hasThreads = true;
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
    if (isEnding(item)) this.ending = item;
    if (item.type === EventType.RUN_STARTED) {
      this.ending = undefined;
      if (this.missed && !this.isDetached) return this.restore(item, this.missed);
    }
    this.events.next(item);
  }

  private restore(started: BaseEvent, { messages, state }: Pick<History, "messages" | "state">): void {
    const { thread, onRestore } = this.settings;
    this.missed = undefined;
    thread.runIds.add(started.runId);
    onRestore();
    this.events.next(started);
    this.events.next({ type: EventType.MESSAGES_SNAPSHOT, messages });
    this.events.next({ type: EventType.STATE_SNAPSHOT, snapshot: state });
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
