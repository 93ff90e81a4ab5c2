// The package's whole public surface: the agent, its options and its errors, and the codec.
import {
  type AgentStateMutation,
  type AgentSubscriber,
  type BaseEvent,
  HttpAgent,
  type HttpAgentConfig,
  type Interrupt,
  type Message,
  type RunAgentInput,
  type RunAgentParameters,
  type RunAgentResult,
  enforceOutgoingInput,
} from "@ag-ui/client";
import { type Observable, map, tap } from "rxjs";
import { type DecodeOptions, EXACT_PROTOBUF, PROTOBUF, SSE } from "./codec/index.js";
import { refusal } from "./errors.js";
import { causeOf, within } from "./retry.js";
import { Run, type Server, ask } from "./run.js";
import { Thread, differ, forRetry } from "./thread.js";
import { threadUrl } from "./urls.js";

export * from "./codec/index.js";
export { AlreadyAnsweredError, type Refusal } from "./errors.js";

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

/** One page of a user's threads, newest first. */
export interface ThreadList {
  threads: { threadId: string; updatedAt: number; running: boolean; interrupts: Interrupt[] }[];
  /** What `listThreads` needs to give the following page, if there is one. */
  next: string | null;
}

/**
 * An `HttpAgent` that reads protobuf, rejoins a run after a cut, and restores and cancels threads.
 *
 * Each request has the `headers` of its moment. A 401 or 403 is an error at once, and is not tried
 * again. A page on another origin needs the same CORS from the agent as `HttpAgent` does. The official
 * pipeline still checks the schema and the order of events.
 *
 * Against a plain server it behaves as `HttpAgent`. Until that server has answered a run, it may also
 * get `HEAD /agui-threads`, and a `/cancel` after a Stop that came before its headers. A refusal of
 * that cancel is reported.
 *
 * In CopilotKit's runtime, Stop cancels too, but the default runner restores threads from its own memory.
 */
export class ResumableAgent extends HttpAgent {
  rejoinTimeout: number;
  idleTimeout: number;
  decoding?: DecodeOptions;
  // `clone()` runs no constructor, so these are optional, and none is a `#private` field.
  private server?: Server;
  private latest?: Run;
  private retryOf?: string;
  private earlierCancel?: Promise<void>;
  private thread!: Thread;
  /** The version that the request which is being made builds on. */
  private seen?: string;
  /** The subscribers of the run or connect that is under way. */
  private listeners?: AgentSubscriber[];

  constructor(config: ResumableAgentConfig) {
    super(config);
    const { rejoinTimeout = 60_000, idleTimeout = 45_000 } = config;
    if (!(rejoinTimeout >= 0 && idleTimeout > 0)) {
      throw new RangeError("rejoinTimeout must be 0 or more milliseconds, and idleTimeout more than 0.");
    }
    this.rejoinTimeout = rejoinTimeout;
    this.idleTimeout = idleTimeout;
    this.decoding = config.decoding;
    this.thread = new Thread(config.threadId, this.state);
  }

  /**
   * Gives the events that SSE would, and rejoins after a cut. A stream that just stops is an error.
   *
   * Each run says which version of the thread the agent saw. If that is behind, as after another tab's
   * turn or a Stop, the agent loads the thread and sends the new messages on top of it. Subscribers see
   * one run, which then begins with a `MESSAGES_SNAPSHOT` and a `STATE_SNAPSHOT`. Members of the state
   * that the page has changed keep their new values.
   *
   * When you edit the first message, keep its id, since an input that shares no message with its thread
   * only adds to it. An agent that is handed its history and has neither connected nor run, as in
   * CopilotKit's runtime, cannot tell an edit from a stale tab. Its thread then keeps both turns.
   *
   * A refused run rejects with a `Refusal`. Its messages stay in `messages` until the next connect.
   *
   * `retryOf` is the id of a failed run whose answer to an interrupt this one repeats on purpose.
   * That run's tool may have acted. The agent's CORS policy must allow the header `Agui-Retry-Of`.
   */
  override async runAgent(
    parameters?: RunAgentParameters & { abortController?: AbortController; retryOf?: string },
    subscriber?: AgentSubscriber,
  ): Promise<RunAgentResult> {
    // A plain server keeps no threads, so the history is the page's own under any id.
    if (this.thread.id !== this.threadId && this.server?.isResumable !== false) {
      if (this.isRunning) await nextTask().then(() => this.detachActiveRun());
      this.leaveThread(!this.server || "added");
    }
    this.earlierCancel = this.latest?.cancelled;
    this.latest = undefined;
    this.retryOf = parameters?.retryOf;
    if (this.retryOf) this.setMessages(forRetry(this.messages));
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
    );
  }

  /**
   * Replaces the messages, state and interrupts with the thread's, and follows its live run to the
   * end. If the server has no such thread, only those of an earlier `threadId` are removed.
   *
   * It rejects if the thread cannot be loaded, and gives nothing from a plain server. A 401 from a proxy
   * in front of the gateway looks like a plain server's, so an agent's first connect then gives nothing too.
   */
  override async connectAgent(parameters?: RunAgentParameters, subscriber?: AgentSubscriber): Promise<RunAgentResult> {
    // CopilotKit sets a controller of its own before it connects.
    if (this.abortController.signal.aborted) this.abortController = new AbortController();
    // Two readers would overwrite each other's messages, so this one takes over or is not needed.
    while (this.isRunning) {
      await nextTask();
      if (!this.isRunning || !this.latest) break;
      if (this.thread.id === this.threadId && !this.latest.canBeLeft()) return { result: undefined, newMessages: [] };
      await this.detachActiveRun();
    }
    if (this.thread.id !== this.threadId) this.leaveThread(this.thread.id === undefined);
    return super.connectAgent(parameters, subscriber);
  }

  /** Lists the user's threads with this agent. `next` is that of the page before. */
  async listThreads(next?: string | null): Promise<ThreadList> {
    return (await this.askList("GET", "", next ? `next=${encodeURIComponent(next)}` : "")).json();
  }

  /** Deletes a thread, and cancels its live run. If it is the agent's own, the agent forgets it too. */
  async deleteThread(threadId = this.threadId): Promise<void> {
    await this.askList("DELETE", `/${encodeURIComponent(threadId)}`);
    if (threadId !== this.thread.id) return;
    await this.detachActiveRun();
    this.leaveThread(false);
  }

  /**
   * Stops reading at once, as `HttpAgent` does, and cancels the run on the server. To leave the run
   * going, use `detachActiveRun()` or abort `abortController`. Subscribers see a `RUN_ERROR` with the
   * code `abort`.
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

  /**
   * Messages that are set after a change of `threadId` are the new thread's, as in a fork. Otherwise the
   * next connect or run removes the old thread's messages, state and interrupts.
   */
  override setMessages(messages: Message[]): void {
    if (this.thread.id !== this.threadId) this.thread.isReplaced = true;
    super.setMessages(messages);
  }

  override clone(): ResumableAgent {
    const { rejoinTimeout, idleTimeout, decoding, server } = this;
    const thread = Object.assign(new Thread(undefined, {}), structuredClone(this.thread));
    return Object.assign(super.clone(), { rejoinTimeout, idleTimeout, decoding, thread, server: server && { ...server } }) as never;
  }

  protected override requestInit(input: RunAgentInput): RequestInit {
    const init = super.requestInit(input);
    const retry = this.retryOf && input.resume && { "Agui-Retry-Of": this.retryOf };
    // Naming our own type asks a gateway for a run that outlives its connection, and other servers
    // skip it with its parameter. CORS lets any `Accept` pass that has at most 128 bytes, and no
    // quotes, colons or brackets.
    const Accept = `${EXACT_PROTOBUF}${this.seen ? `;seen=${this.seen}` : ""}, ${PROTOBUF}, ${SSE}`;
    return { ...init, headers: { ...init.headers, ...retry, Accept } };
  }

  protected override connect(input: RunAgentInput): Observable<BaseEvent> {
    return this.begin(input, "connect");
  }

  /** Notes what the agent has been given, so that it can say which version of the thread it saw. */
  protected override processApplyEvents(
    input: RunAgentInput,
    mutations: Observable<AgentStateMutation>,
    subscribers: AgentSubscriber[],
  ): Observable<AgentStateMutation> {
    const { thread } = this;
    let { messages, state } = input;
    let length = 0;
    let isWhole = true;
    this.listeners = subscribers;
    const own = map((mutation: AgentStateMutation) => {
      // The page has gone on to another thread.
      if (!(isWhole &&= input.threadId === this.threadId || this.server?.isResumable === false)) return {};
      // `addMessage` adds to the very same list.
      if (mutation.messages) ({ length } = messages = mutation.messages);
      if (mutation.state !== undefined) ({ state } = mutation);
      return mutation;
    });
    const complete = (): void => {
      if (this.server?.isResumable === false) return thread.note(messages);
      const version = isWhole && this.latest?.version;
      if (length || version || state !== input.state) thread.settle(length ? messages.slice(0, length) : messages, state);
      if (version) thread.version = version;
    };
    return super.processApplyEvents(input, mutations.pipe(own, tap({ complete })), subscribers);
  }

  /**
   * Removes what belongs to the thread that the agent was on. It `keeps` everything if the agent was
   * on none, and for a run what the page has "added" since the server last heard from it.
   */
  private leaveThread(keeps: boolean | "added"): void {
    const { messageIds, baseState, isReplaced } = this.thread;
    this.thread = new Thread(this.threadId, keeps === true ? baseState : {});
    if (keeps === true) return;
    // The new thread may use an id again.
    if (!isReplaced) this.setMessages(this.messages.filter(({ id }) => keeps && !messageIds.delete(id)));
    if (!(keeps || isReplaced) || !differ(this.state, baseState)) this.setState({});
    this.pendingInterrupts = [];
  }

  private async askList(method: string, path: string, pair?: string): Promise<Response> {
    const init = this.requestInit({ threadId: this.threadId, runId: "", messages: [], tools: [], context: [], state: {} });
    const asked = ask(this, threadUrl(this.url, `agui-threads${path}`, pair), init, { method, signal: null });
    const response = await within(asked, this.idleTimeout).catch((fault) => Promise.reject(causeOf(fault)));
    if (!response.ok) throw causeOf(await refusal(response));
    return response;
  }

  private begin(input: RunAgentInput, kind: "run" | "connect"): Observable<BaseEvent> {
    const { url, rejoinTimeout, idleTimeout, decoding, earlierCancel } = this;
    // `run()` may be given any thread's input.
    const thread = input.threadId === this.thread.id ? this.thread : new Thread(input.threadId, {});
    if (this.server?.url !== url) this.server = { url };
    const requestInit = (input: RunAgentInput, seen?: string): RequestInit => {
      this.seen = seen;
      return this.requestInit(enforceOutgoingInput(input, { maxEntries: this.maxEnforcedEntries }));
    };
    const onRestore = (): void => {
      let snapshots = 0;
      this.pendingInterrupts = [];
      // The official merge would keep the order of the agent's own messages, and its reasoning and
      // activities. A subscriber costs every event a little, so only a restore adds this one.
      this.listeners?.unshift({ onMessagesSnapshotEvent: () => (snapshots++ ? undefined : { messages: [] }) });
    };
    const [server, isRetry] = [this.server, !!this.retryOf];
    const settings = { agent: this, server, rejoinTimeout, idleTimeout, decoding, thread, isRetry, earlierCancel, requestInit, onRestore };
    this.latest = new Run(settings, input, kind);
    return this.latest.start();
  }
}

/** Lets a call that is just starting or returning do so first. */
function nextTask(): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve));
}
