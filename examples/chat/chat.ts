// What the page does. view.ts draws it, and start.mjs bundles both.
import { type Message, type RunAgentParameters, randomUUID } from "@ag-ui/client";
import { type Refusal, ResumableAgent } from "agui-wire";
import { type Page, byId, draw, drawThreads, explain, scrollToEnd } from "./view.js";

declare const GATEWAY_URL: string;

/** What this tab has done in a thread, and the gateway may not have. It outlives a reload. */
interface Draft {
  unsent: Message[];
  answer?: { runId: string; resume: RunAgentParameters["resume"]; callIds: unknown[] };
}

const agent = new ResumableAgent({
  url: GATEWAY_URL,
  // Three of the keep-alives that start.mjs asks of the gateway.
  idleTimeout: 6000,
  async fetch(url, init) {
    const isRejoin = url.includes("after=");
    if (isRejoin) update({ isCut: true });
    const response = await fetch(url, init);
    if (isRejoin && response.ok) update({ isCut: false });
    return response;
  },
});
const input = byId("message") as HTMLInputElement;

let page: Page = {};
let draft: Draft = { unsent: [] };
/** Counts what the page has begun, so that the end of something older changes nothing. */
let task = 0;
/** When the thread had last changed, as far as this tab has shown it. */
let shownAt: number | undefined;
let pages = 1;

function update(change?: Page): void {
  page = { ...page, ...change };
  draw(agent, page, draft.unsent, mayRetry());
}

function save(change: Partial<Draft>): void {
  draft = { ...draft, ...change };
  sessionStorage.setItem(agent.threadId, JSON.stringify(draft));
}

function open(): void {
  agent.threadId = location.hash.slice(1) || randomUUID();
  history.replaceState(null, "", `#${agent.threadId}`);
  draft = JSON.parse(sessionStorage.getItem(agent.threadId) ?? '{"unsent":[]}');
  page = {};
  scrollToEnd();
  void load();
}

/** Shows the thread as the gateway has it, and tries until it can. */
async function load(notice?: Page): Promise<void> {
  const own = ++task;
  update({ doing: "loading", isCut: false, ...notice });
  for (;;) {
    const error = await agent.connectAgent().then(() => undefined, explain);
    if (own !== task) return;
    if (!error) break;
    update({ doing: "loading", loadError: `The chat could not be loaded. ${error}` });
    await new Promise((resolve) => setTimeout(resolve, 2000));
    if (own !== task) return;
  }
  rest();
}

function rest(): void {
  update({ doing: undefined, isCut: false, loadError: undefined });
  void list();
}

/** Lists the threads, and follows a turn that another tab has begun in this one. */
async function list(mayBeBehind = false): Promise<void> {
  const own = task;
  try {
    let { threads, next } = await agent.listThreads();
    for (let count = 1; count < pages && next; count++) {
      const more = await agent.listThreads(next);
      [threads, next] = [[...threads, ...more.threads], more.next];
    }
    drawThreads(threads, agent.threadId, !!next);
    const thread = threads.find(({ threadId }) => threadId === agent.threadId);
    if (own !== task || page.doing) return;
    if (mayBeBehind && thread && (thread.running || thread.updatedAt !== shownAt)) return load({ status: undefined, error: undefined });
    shownAt = thread?.running ? undefined : thread?.updatedAt;
  } catch (error) {
    if (!page.doing) update({ error: page.error ?? `Your chats could not be listed. ${explain(error)}` });
  }
}

async function start(parameters: RunAgentParameters & { runId: string; retryOf?: string }): Promise<void> {
  const own = ++task;
  scrollToEnd();
  update({ doing: "sending", runId: parameters.runId, status: undefined, error: undefined });
  try {
    await agent.runAgent(parameters, {
      onRunStartedEvent() {
        if (own === task && !parameters.resume) save({ unsent: [] });
      },
    });
    if (own === task) rest();
  } catch (error) {
    if (own !== task) return;
    // Whatever went wrong, only the gateway knows how far the run got.
    const { code, runId } = error as Refusal;
    if (code !== "interrupt_answered") return load({ error: explain(error) });
    save({ answer: { ...draft.answer!, runId: runId! } });
    return load({ status: "This was already answered." });
  }
}

function isFree(): boolean {
  return !page.doing && !agent.pendingInterrupts.length;
}

function send(): void {
  agent.addMessages(draft.unsent.filter(({ id }) => !agent.messages.some((it) => it.id === id)));
  void start({ runId: randomUUID() });
}

function say(content: string): boolean {
  if (!content.trim() || !isFree()) return false;
  // A thread has only its last run's ending, so the next message carries it on.
  const turn = agent.messages.findLast(({ role }) => role === "user")?.id;
  const metadata = page.ending && turn ? { endings: { [turn]: page.ending } } : undefined;
  save({ unsent: [...draft.unsent, { id: randomUUID(), role: "user", content, metadata }], answer: undefined });
  send();
  return true;
}

function answer(approved: boolean): void {
  const questions = agent.pendingInterrupts;
  const resume = questions.map(({ id }) => ({ interruptId: id, status: "resolved" as const, payload: { approved } }));
  const runId = randomUUID();
  save({ answer: { runId, resume, callIds: questions.map(({ toolCallId }) => toolCallId) } });
  void start({ runId, resume });
}

/** Whether this tab's answer was taken, and its run broke before the call had a result. */
function mayRetry(): boolean {
  const last = agent.messages.findLast(({ role, id }) => role !== "activity" && !id.endsWith(":unfinished"));
  const isOpen = last?.role === "assistant" && last.toolCalls?.some(({ id }) => draft.answer?.callIds.includes(id));
  return !!isOpen && isFree() && page.ending?.kind !== "stopped";
}

function retry(): void {
  const { runId: retryOf, resume } = draft.answer!;
  const runId = randomUUID();
  save({ answer: { ...draft.answer!, runId } });
  void start({ runId, resume, retryOf });
}

/** Only the gateway can say whether the stop came in time, so the thread is loaded after it. */
async function stop(): Promise<void> {
  const own = ++task;
  update({ doing: "stopping", runId: undefined, error: undefined });
  const error = await agent.abortRun().catch(() => "The stop did not arrive, so this may still be going.");
  if (own === task) return load({ error: error || undefined });
}

async function remove(): Promise<void> {
  if (!confirm("Delete this chat for good?")) return;
  try {
    await agent.deleteThread();
    sessionStorage.removeItem(agent.threadId);
    location.hash = "";
  } catch (error) {
    update({ error: `The chat could not be deleted. ${explain(error)}` });
  }
}

/** The events of a thread that the page has left may still be on their way. */
function see(threadId: string, change: Page): void {
  if (threadId === agent.threadId && page.doing !== "stopping") update(change);
}

agent.subscribe({
  onMessagesChanged: () => update(),
  onRunStartedEvent({ event, input }) {
    // The run did begin, although its request seemed to fail.
    if (event.runId === page.runId) see(input.threadId, { error: undefined });
    see(input.threadId, { doing: "running", ending: undefined, loadError: undefined });
    void list();
  },
  onMessagesSnapshotEvent: ({ event }) => save({ unsent: draft.unsent.filter(({ id }) => !event.messages.some((it) => it.id === id)) }),
  onRunFinishedEvent: ({ outcome, input }) => see(input.threadId, { ending: outcome === "cancelled" ? { kind: "stopped", text: "Stopped." } : undefined }),
  onRunErrorEvent: ({ event, input }) => see(input.threadId, { ending: { kind: "failed", text: event.message } }),
});

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (say(input.value)) input.value = "";
};
for (const button of byId("suggestions").querySelectorAll("button")) button.onclick = () => say(button.innerText);
byId("approve").onclick = () => answer(true);
byId("deny").onclick = () => answer(false);
byId("retry").onclick = retry;
byId("resend").onclick = send;
byId("discard").onclick = () => {
  agent.setMessages(agent.messages.filter(({ id }) => !draft.unsent.some((it) => it.id === id)));
  save({ unsent: [] });
  update({ error: undefined });
};
byId("stop").onclick = stop;
byId("delete").onclick = remove;
byId("more").onclick = () => {
  pages++;
  void list();
};
onkeydown = ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing && !byId("stop").hidden) void stop();
};
ononline = onoffline = () => update();
onfocus = document.onvisibilitychange = () => document.hidden || list(true);
onhashchange = open;
open();
