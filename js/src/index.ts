// The package's whole public surface: the agent, its options and its one error.
import {
  type AgentStateMutation,
  type AgentSubscriber,
  type ApplyEventsOptions,
  type BaseEvent,
  HttpAgent,
  type HttpAgentConfig,
  type Message,
  type RunAgentInput,
  type RunAgentParameters,
  type RunAgentResult,
  enforceOutgoingInput,
} from "@ag-ui/client";
import { type Observable, catchError } from "rxjs";
import { PROTOBUF, SSE } from "./decode.js";
import { Run, type Server } from "./run.js";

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
}

/** Another run has answered the interrupt, so this one did not start. `connectAgent()` shows it. */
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

/** An `HttpAgent` that reads protobuf, rejoins a run after a cut, and restores and cancels threads. */
export class ResumableAgent extends HttpAgent {
  rejoinTimeout: number;
  idleTimeout: number;
  // `clone()` runs no constructor, so these are optional, and none is a `#private` field.
  private server?: Server;
  private latest?: Run;
  /** The input of a connect whose snapshot has yet to replace the messages. */
  private restoring?: RunAgentInput;

  constructor(config: ResumableAgentConfig) {
    super(config);
    const { rejoinTimeout = 60_000, idleTimeout = 45_000 } = config;
    if (!(rejoinTimeout >= 0 && idleTimeout > 0)) {
      throw new RangeError("rejoinTimeout must be 0 or more milliseconds, and idleTimeout more than 0.");
    }
    this.rejoinTimeout = rejoinTimeout;
    this.idleTimeout = idleTimeout;
  }

  override runAgent(...parameters: Parameters<HttpAgent["runAgent"]>): Promise<RunAgentResult> {
    this.latest = undefined;
    return super.runAgent(...parameters);
  }

  override run(input: RunAgentInput): Observable<BaseEvent> {
    return this.begin(input, "run").pipe(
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
   */
  override abortRun(): void {
    const run = this.latest;
    run?.cancel(() => this.latest === run).catch((error) => console.error("The run could not be cancelled:", error));
    super.abortRun();
  }

  override clone(): ResumableAgent {
    const { rejoinTimeout, idleTimeout, server } = this;
    return Object.assign(super.clone(), { rejoinTimeout, idleTimeout, server: server && { ...server } }) as never;
  }

  protected override requestInit(input: RunAgentInput): RequestInit {
    const init = super.requestInit(input);
    return { ...init, headers: { ...init.headers, Accept: `${PROTOBUF}, ${SSE}` } };
  }

  protected override connect(input: RunAgentInput): Observable<BaseEvent> {
    this.restoring = input;
    return this.begin(input, "connect");
  }

  protected override apply(
    input: RunAgentInput,
    events: Observable<BaseEvent>,
    subscribers: AgentSubscriber[],
    options?: ApplyEventsOptions,
  ): Observable<AgentStateMutation> {
    const restorer: AgentSubscriber = {
      onMessagesSnapshotEvent: ({ event, messages }) => {
        if (this.restoring !== input) return;
        this.restoring = undefined;
        this.pendingInterrupts = [];
        return { messages: before(event.messages, messages) };
      },
    };
    return super.apply(input, events, [restorer, ...subscribers], options);
  }

  private begin(input: RunAgentInput, kind: "run" | "connect"): Observable<BaseEvent> {
    const { url, rejoinTimeout, idleTimeout } = this;
    if (this.server?.url !== url) this.server = { url };
    const requestInit = (input: RunAgentInput): RequestInit =>
      this.requestInit(enforceOutgoingInput(input, { maxEntries: this.maxEnforcedEntries }));
    this.latest = new Run({ agent: this, server: this.server, rejoinTimeout, idleTimeout, requestInit }, input, kind);
    return this.latest.start();
  }
}

/**
 * The agent's own messages as far as they agree with a snapshot. The official merge would keep
 * their order, and the reasoning and activities that the replayed run is about to add to again.
 * Activities of earlier runs are kept, since no snapshot has them.
 */
function before(snapshot: readonly Message[], own: readonly Readonly<Message>[]): Message[] {
  const kept: Message[] = [];
  let agreed = 0;
  for (const message of own) {
    if (message.id === snapshot[agreed]?.id) agreed++;
    else if (message.role !== "activity" || agreed === snapshot.length) break;
    kept.push(message);
  }
  return kept;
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
