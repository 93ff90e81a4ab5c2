// The package's whole public surface: the agent, its options and its error, and the codec.
import {
  type AgentStateMutation,
  type AgentSubscriber,
  type ApplyEventsOptions,
  type BaseEvent,
  HttpAgent,
  type HttpAgentConfig,
  type RunAgentInput,
  type RunAgentParameters,
  type RunAgentResult,
  enforceOutgoingInput,
} from "@ag-ui/client";
import { type Observable, catchError, tap } from "rxjs";
import { type DecodeOptions, EXACT_PROTOBUF, PROTOBUF, SSE } from "./codec/index.js";
import { restorer } from "./restore.js";
import { Run, type Server } from "./run.js";

export * from "./codec/index.js";

export interface ResumableAgentConfig extends HttpAgentConfig {
  /**
   * For how many milliseconds a broken run is tried again: 60,000 by default, and 15 times as long
   * while the browser is offline. 0 never rejoins.
   */
  rejoinTimeout?: number;
  /**
   * After how many milliseconds of silence a resumable run's connection is replaced. The default of
   * 45,000 is three of the gateway's keep-alives.
   */
  idleTimeout?: number;
  /** The limits on one event, and who hears of what was skipped. */
  decoding?: DecodeOptions;
}

/**
 * Another run has answered the interrupt, so this one did not start. `connectAgent()` shows that run,
 * and ends in its `RUN_ERROR` if it failed.
 */
export class AlreadyAnsweredError extends Error {
  override readonly name = "AlreadyAnsweredError";
  readonly status = 409;

  constructor(
    message: string,
    /** The run that answered first. */
    readonly runId: string,
    /** The response's body, as on any error of `HttpAgent`. */
    readonly payload: unknown,
  ) {
    super(message);
  }
}

/**
 * Naming our own type also asks a gateway for a run that outlives its connection. CORS lets any
 * `Accept` pass that has at most 128 bytes, and no quotes, colons or brackets.
 */
const ACCEPT = `${EXACT_PROTOBUF}, ${PROTOBUF}, ${SSE}`;

/** What each input was for. `apply` is called before `connect`, and after `run` unless middleware delays that. */
const kinds = new WeakMap<RunAgentInput, "run" | "connect">();

/** An `HttpAgent` that reads protobuf, rejoins a run after a cut, and restores and cancels threads. */
export class ResumableAgent extends HttpAgent {
  rejoinTimeout: number;
  idleTimeout: number;
  decoding?: DecodeOptions;
  // `clone()` runs no constructor, so these are optional, and none is a `#private` field.
  private server?: Server;
  private latest?: Run;
  private retryOf?: string;

  constructor(config: ResumableAgentConfig) {
    super(config);
    const { rejoinTimeout = 60_000, idleTimeout = 45_000 } = config;
    if (!(rejoinTimeout >= 0 && idleTimeout > 0)) {
      throw new RangeError("rejoinTimeout must be 0 or more milliseconds, and idleTimeout more than 0.");
    }
    this.rejoinTimeout = rejoinTimeout;
    this.idleTimeout = idleTimeout;
    this.decoding = config.decoding;
  }

  /**
   * `retryOf` is the id of a failed run whose answer to an interrupt this one repeats on purpose.
   * That run's tool may have acted.
   */
  override runAgent(
    parameters?: RunAgentParameters & { abortController?: AbortController; retryOf?: string },
    subscriber?: AgentSubscriber,
  ): Promise<RunAgentResult> {
    this.latest = undefined;
    this.retryOf = parameters?.retryOf;
    return super.runAgent(parameters, subscriber);
  }

  override run(input: RunAgentInput): Observable<BaseEvent> {
    const events = this.begin(input, "run");
    const run = this.latest;
    let seen = 0;
    const isOpen = ({ id }: { id: string }): boolean => !input.resume?.some(({ interruptId }) => interruptId === id);
    return events.pipe(
      // A gateway takes one answer, so the question is spent even if its run is stopped or fails.
      // Only the first event clears it, since the run may raise the same id again.
      tap(() => {
        if (seen++ === 0 && run?.isResumable()) this.pendingInterrupts = this.pendingInterrupts.filter(isOpen);
      }),
      catchError((error: unknown) => {
        throw (input.resume?.length && alreadyAnswered(error)) || error;
      }),
    );
  }

  /**
   * Replaces the messages, state and interrupts with those of the thread's latest run, and follows
   * that run to its end. If the server has no such thread, nothing changes.
   */
  override async connectAgent(parameters?: RunAgentParameters, subscriber?: AgentSubscriber): Promise<RunAgentResult> {
    // CopilotKit sets a controller of its own before it connects.
    if (this.abortController.signal.aborted) this.abortController = new AbortController();
    // Two readers would overwrite each other's messages, so this one takes over or is not needed.
    while (this.isRunning) {
      // A call that is just starting or returning gets to do so first.
      await new Promise((resolve) => setTimeout(resolve));
      if (!this.isRunning || !this.latest) break;
      if (!this.latest.canBeLeft()) return { result: undefined, newMessages: [] };
      await this.detachActiveRun();
    }
    return super.connectAgent(parameters, subscriber);
  }

  /**
   * Stops reading at once, as `HttpAgent` does, and cancels the run on the server. To leave the run
   * going, use `detachActiveRun()` or abort `abortController`.
   *
   * The promise rejects if the run may still be going, and another call then tries again. The failure
   * is logged too, so a caller that ignores the promise causes no unhandled rejection.
   */
  override abortRun(): Promise<void> {
    const run = this.latest;
    const cancelled = Promise.resolve(run?.cancel(() => this.latest === run));
    cancelled.catch((error) => console.error("The run could not be cancelled:", error));
    super.abortRun();
    return cancelled;
  }

  override clone(): ResumableAgent {
    const { rejoinTimeout, idleTimeout, decoding, server } = this;
    return Object.assign(super.clone(), { rejoinTimeout, idleTimeout, decoding, server: server && { ...server } }) as never;
  }

  protected override requestInit(input: RunAgentInput): RequestInit {
    const init = super.requestInit(input);
    const retry = this.retryOf && input.resume && { "Agui-Retry-Of": this.retryOf };
    return { ...init, headers: { ...init.headers, ...retry, Accept: ACCEPT } };
  }

  protected override connect(input: RunAgentInput): Observable<BaseEvent> {
    return this.begin(input, "connect");
  }

  protected override apply(
    input: RunAgentInput,
    events: Observable<BaseEvent>,
    subscribers: AgentSubscriber[],
    options?: ApplyEventsOptions,
  ): Observable<AgentStateMutation> {
    // Each subscriber costs every event a turn of the microtask queue, and a run needs none of ours.
    if (kinds.get(input) === "run") return super.apply(input, events, subscribers, options);
    const restore = restorer();
    const own: AgentSubscriber = { onEvent: (seen) => (kinds.get(input) === "connect" ? restore(seen) : undefined) };
    return super.apply(input, events, [own, ...subscribers], options);
  }

  private begin(input: RunAgentInput, kind: "run" | "connect"): Observable<BaseEvent> {
    const { url, rejoinTimeout, idleTimeout, decoding } = this;
    kinds.set(input, kind);
    if (this.server?.url !== url) this.server = { url };
    const requestInit = (input: RunAgentInput): RequestInit =>
      this.requestInit(enforceOutgoingInput(input, { maxEntries: this.maxEnforcedEntries }));
    const settings = { agent: this, server: this.server, rejoinTimeout, idleTimeout, decoding, requestInit };
    this.latest = new Run(settings, input, kind);
    return this.latest.start();
  }
}

/** The official client leaves a body of problem+json as text. */
function alreadyAnswered(error: unknown): AlreadyAnsweredError | undefined {
  const { status, payload, message } = Object(error) as { status?: number; payload: string; message: string };
  if (status !== 409) return undefined;
  try {
    const { runId } = JSON.parse(payload) as { runId?: unknown };
    return typeof runId === "string" ? new AlreadyAnsweredError(message, runId, payload) : undefined;
  } catch {
    return undefined;
  }
}
