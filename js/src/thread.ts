// What an agent knows of its thread, and how it catches up when the server knows more.
import { type BaseEvent, EventType, type Message, type RunAgentInput, type State } from "@ag-ui/client";
import type { Item } from "./body.js";

/** A thread as a connect gives it. */
export interface History {
  /** The `RUN_STARTED` of its latest run. */
  started: BaseEvent;
  messages: Message[];
  state: State;
  /** The ending of the latest run, or else at most one event of the live run. */
  rest: Item[];
}

interface Rebased extends Pick<History, "messages" | "state"> {
  /** The earlier messages that the page or its middleware left out of the input. The thread keeps them. */
  leftOut: Set<Message>;
  /** Whether it changes or removes some of the history, as an edit or a regenerated answer does. */
  isEdit: boolean;
}

/** Reads the first events of a connect. A long history comes in runs of its own, which no page should see. */
export function historyOf(first: Item[]): History {
  const start = first.findLastIndex((item) => item?.type === EventType.RUN_STARTED);
  const [started, ...rest] = first.slice(start);
  const pages = start ? first.slice(0, start) : rest.splice(0, 1);
  const messages = pages.flatMap((item) => ((item?.input ?? item) as Partial<RunAgentInput>)?.messages ?? []);
  // The run's deltas apply to the state that it began with, even if that was none.
  const state = rest[0]?.type === EventType.STATE_SNAPSHOT ? rest.shift()!.snapshot : {};
  return { started: started!, messages, state, rest };
}

export class Thread {
  /** The version that the agent has all of. */
  version = "0";
  /** The runs whose history the agent had. If the thread's latest is one, nobody else has added to it. */
  runIds = new Set<unknown>();
  /** Every message that the agent has sent or been given. */
  messageIds = new Set<string>();
  /** The messages as the server last left them, to tell the user's changes from those of others. */
  base = new Map<string, Message>();
  /** Whether the page has gone on to another thread, and has set that one's messages. */
  isReplaced = false;
  /** The state as the server last left it. JSON text is the quickest copy to make, and is seldom read. */
  stateText: string | undefined;

  constructor(
    readonly id: string | undefined,
    state: State,
  ) {
    this.stateText = JSON.stringify(state);
  }

  get baseState(): State {
    return this.stateText && JSON.parse(this.stateText);
  }

  note(messages: Message[]): void {
    for (const { id } of messages) this.messageIds.add(id);
  }

  /** Copies are kept, since a page may edit the agent's own in place. */
  settle(messages: Message[], state: State): void {
    this.note(messages);
    this.base = byId(messages.map((message) => ({ ...message })));
    this.stateText = JSON.stringify(state);
  }

  /** Applies what the user did in `input` to the thread's history. */
  rebase(input: RunAgentInput, { messages: stored, state }: History): Rebased {
    const { base, baseState, messageIds } = this;
    const [own, theirs] = [byId(input.messages), byId(stored)];
    const isEdited = ({ id, role }: Message): boolean => {
      // Only a user's message is sure to have been whole when it was sent.
      const earlier = base.get(id) ?? (role === "user" && theirs.get(id));
      return !!earlier && own.has(id) && differ(earlier.content, own.get(id)!.content);
    };
    const added = input.messages.filter(({ id }) => !theirs.has(id) && !base.has(id));
    const isRemoved = (message: Message): boolean => messageIds.has(message.id) && message.role !== "activity" && !isStandIn(message);

    // As in the gateway, an edit replaces what follows the last shared message. Its calls keep their results.
    let end = stored.findLastIndex(({ id }) => own.has(id)) + 1;
    const leftOut = new Set(stored.slice(0, end).filter(({ id }) => messageIds.has(id) && !own.has(id)));
    while (stored[end]?.role === "tool" && !isRemoved(stored[end])) end++;
    const isCut = end > 0 && (stored.slice(end).some(isRemoved) || !(added.length || input.resume?.length));

    const answered = new Set(added.map((message) => message.role === "tool" && message.toolCallId));
    // A page that has left out all that it had sends only its newest message, and goes on doing so.
    const kept = (isCut || (!end && base.size) ? stored.slice(0, end) : stored).filter((message) => !(isStandIn(message) && answered.has(message.toolCallId)));
    if (differ(input.state, baseState)) {
      const changes = Object.entries(input.state ?? {}).filter(([key, value]) => differ(value, baseState?.[key]));
      const isMergeable = [state, input.state].every((it) => it?.constructor === Object) && differ(state, baseState);
      state = isMergeable ? { ...state, ...Object.fromEntries(changes) } : input.state;
    }
    return {
      messages: [...kept.map((message) => (isEdited(message) ? own.get(message.id)! : message)), ...added],
      state,
      leftOut,
      isEdit: isCut || input.messages.some(isEdited),
    };
  }
}

/** A call that is tried again must have no result yet. Those of earlier turns keep theirs. */
export function forRetry(messages: Message[]): Message[] {
  const turn = messages.findLastIndex(({ role }) => role === "user");
  return messages.filter((message, index) => index < turn || !isStandIn(message));
}

export function differ(one: unknown, other: unknown): boolean {
  return one !== other && JSON.stringify(one) !== JSON.stringify(other);
}

function byId(messages: Message[]): Map<string, Message> {
  return new Map(messages.map((message) => [message.id, message]));
}

/** The result that the gateway gives a call whose run was stopped or failed. */
function isStandIn(message: Message): message is Message & { role: "tool" } {
  return message.role === "tool" && message.id.endsWith(":unfinished");
}
