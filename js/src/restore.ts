// Makes an agent that already has a conversation ready for the replay of its thread's latest run.
import { type AgentSubscriber, EventType, type Message } from "@ag-ui/client";

/** Sees each event of one connect before the application's subscribers do. */
export function restorer(): NonNullable<AgentSubscriber["onEvent"]> {
  let seen = 0;
  /** The ids of the agent's own messages, until those that the run made have been removed. */
  let own: Set<unknown> | undefined;
  return ({ event, messages, agent }) => {
    if (++seen === 1) {
      agent.pendingInterrupts = [];
      own = new Set(messages.map(({ id }) => id));
    } else if (seen === 2 && event.type === EventType.MESSAGES_SNAPSHOT) {
      own = undefined;
      return { messages: before(event.messages as Message[], messages) };
    }

    // The gateway had no valid history to send, so the agent keeps its own up to where the run began.
    const id = event.parentMessageId ?? event.messageId ?? event.toolCallId;
    if (!own?.has(id)) return;
    own = undefined;
    const start = messages.findIndex((message) => message.id === id);
    if (start >= 0) return { messages: messages.slice(0, start) };
  };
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
