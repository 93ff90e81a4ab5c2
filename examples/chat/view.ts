// Draws an agent's thread. Text reaches the page only as `textContent`, so none is read as HTML.
import type { AbstractAgent, Message, ToolCall, ToolMessage } from "@ag-ui/client";
import type { Refusal, ThreadList } from "agui-wire";

/** How a turn ended, if it did not finish. */
interface Ending {
  kind: "stopped" | "failed";
  text: string;
}

export interface Page {
  doing?: "loading" | "sending" | "running" | "stopping";
  /** Whether the run's connection has broken, and is being replaced. */
  isCut?: boolean;
  ending?: Ending;
  /** The run that this tab asked for last. */
  runId?: string;
  status?: string;
  error?: string;
  loadError?: string;
}

/** The tools of chat_agent.py that ask first, and its result for a call that the user has denied. */
const ASKING_TOOLS = ["refund"];
const DENIED = "The tool call was denied.";

interface Progress {
  current?: number;
  total?: number;
}

export function byId(id: string): HTMLElement {
  return document.getElementById(id)!;
}

/** Leaves equal text alone, so that a selection stays and a screen reader does not repeat it. */
function write(element: Element, text = ""): void {
  if (element.textContent !== text) element.textContent = text;
}

/** The log's element at `index`, made anew unless it is of that kind already. */
function row(index: number, kind: string, ...children: string[]): Element {
  const log = byId("log");
  const existing = log.children[index];
  if (existing?.className === kind) return existing;
  const element = Object.assign(document.createElement("div"), { className: kind });
  element.append(...children.map((name) => document.createElement(name)));
  if (existing) existing.replaceWith(element);
  else log.append(element);
  return element;
}

function drawCall(index: number, call: ToolCall, state: string, progress?: Progress): void {
  const [code, label, bar] = row(index, "call", "code", "span", "progress").children;
  write(code, `${call.function.name} ${call.function.arguments}`);
  write(label, progress?.total ? `${progress.current} of ${progress.total}` : state);
  bar.toggleAttribute("hidden", !progress?.total);
  bar.setAttribute("aria-label", call.function.name);
  bar.setAttribute("max", `${progress?.total ?? 1}`);
  bar.setAttribute("value", `${progress?.current ?? 0}`);
}

function outcomeOf(call: ToolCall, result: ToolMessage | undefined, ending?: Ending): string {
  const asks = ASKING_TOOLS.includes(call.function.name);
  if (!result || result.id.endsWith(":unfinished")) {
    return (ending?.kind === "stopped" ? "Stopped" : "Failed") + (asks ? ", and may have acted" : "");
  }
  if (result.content === DENIED) return "Denied";
  return result.error ? "Failed" : asks ? "Approved" : "Done";
}

function drawLog({ messages: own, pendingInterrupts }: AbstractAgent, { doing, ending }: Page, unsent: Message[]): void {
  const isUnsent = (message: Message): boolean => unsent.some(({ id }) => id === message.id);
  const messages = [...own.filter((it) => !isUnsent(it)), ...unsent];
  const results = new Map<string, ToolMessage>();
  const progress = new Map<string, Progress | undefined>();
  const endings = new Map<unknown, Ending | undefined>();
  for (const message of messages) {
    if (message.role === "tool") results.set(message.toolCallId, message);
    if (message.role === "activity") progress.set(message.content.toolCallId, message.content.progress);
    for (const [turn, it] of Object.entries<Ending>(message.metadata?.endings ?? {})) endings.set(turn, it);
  }

  const latestTurn = own.findLast((it) => it.role === "user" && !isUnsent(it))?.id;
  let rows = 0;
  let turn: string | undefined;
  for (const message of messages) {
    if (message.role === "user") {
      const earlier = endings.get(turn);
      if (earlier) write(row(rows++, earlier.kind), earlier.text);
      turn = message.id;
    } else if (message.role !== "assistant") continue;
    const kind = isUnsent(message) && doing !== "sending" ? "user unsent" : message.role;
    if (typeof message.content === "string" && message.content) write(row(rows++, kind), message.content);
    for (const call of (message.role === "assistant" && message.toolCalls) || []) {
      const result = results.get(call.id);
      if (result || turn !== latestTurn) drawCall(rows++, call, outcomeOf(call, result, endings.get(turn) ?? ending));
      else if (doing === "running" || doing === "sending") drawCall(rows++, call, "Running", progress.get(call.id));
      else if (doing) drawCall(rows++, call, "Checking…");
      else drawCall(rows++, call, pendingInterrupts.some((it) => it.toolCallId === call.id) ? "Waiting" : outcomeOf(call, result, ending));
    }
  }
  const log = byId("log");
  while (log.children.length > rows) log.lastElementChild!.remove();
  log.ariaBusy = `${!!doing}`;
}

function statusOf({ doing, isCut, status }: Page, ending?: Ending): string | undefined {
  const offline = navigator.onLine ? "" : "You are offline. ";
  if (doing === "stopping") return `${offline}The stop has not arrived yet, so this may still be going.`;
  if (doing && offline) return `${offline}Waiting for the network…`;
  if (isCut) return "The connection was lost. Reconnecting…";
  if (doing === "loading") return "Loading…";
  if (doing === "sending") return "Sending…";
  return status ?? (ending?.kind === "stopped" ? ending.text : undefined);
}

const main = document.querySelector("main")!;
let isAtEnd = true;
let scrolledTo = 0;

export function scrollToEnd(): void {
  isAtEnd = true;
  scrolledTo = main.scrollTop = main.scrollHeight - main.clientHeight;
}

// A phone's keyboard shrinks the page without a move of the reader's, so only scrolling up leaves the end.
main.onscroll = () => {
  isAtEnd = main.scrollHeight - main.scrollTop - main.clientHeight < 40 || (isAtEnd && main.scrollTop >= scrolledTo - 1);
  scrolledTo = main.scrollTop;
};
new ResizeObserver(() => isAtEnd && scrollToEnd()).observe(main);

export function draw(agent: AbstractAgent, page: Page, unsent: Message[], mayRetry: boolean): void {
  const { messages, pendingInterrupts } = agent;
  const { doing, error, loadError } = page;
  const focused = document.activeElement;
  const isAsking = !doing && pendingInterrupts.length > 0;
  // Once there is a next message, the log has the ending.
  const ending = unsent.length ? undefined : page.ending;

  drawLog(agent, page, unsent);
  write(byId("asked"), isAsking ? pendingInterrupts.map(({ message, reason }) => message ?? reason).join("\n") : "");
  write(byId("status"), statusOf(page, ending));
  write(byId("error"), loadError ?? error ?? (ending?.kind === "failed" ? ending.text : ""));
  byId("welcome").hidden = !!doing || messages.length + unsent.length > 0;
  byId("delete").hidden = messages.length === 0;
  byId("question").hidden = !isAsking;
  byId("broken").hidden = !mayRetry;
  byId("unsent").hidden = !unsent.length || doing === "sending" || doing === "stopping";
  // Stop has a place of its own, so that a double click on Send cannot reach it.
  byId("stop").hidden = doing !== "sending" && doing !== "running";
  for (const button of document.querySelectorAll<HTMLButtonElement>("#send, #resend, #suggestions button")) {
    button.disabled = !!doing || isAsking;
  }

  // The focus moves only from a button that has gone. A question is announced, and leaves it alone.
  if (focused?.matches("button") && (!focused.checkVisibility() || focused.matches("#send:disabled"))) byId("message").focus();
  if (isAtEnd) scrollToEnd();
}

export function drawThreads(threads: ThreadList["threads"], current: string, hasMore: boolean): void {
  const list = byId("threads");
  for (const [index, { threadId, updatedAt, running, interrupts }] of threads.entries()) {
    const link = (list.children[index] ?? list.appendChild(document.createElement("a"))) as HTMLAnchorElement;
    const time = new Date(updatedAt).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
    link.href = `#${threadId}`;
    link.ariaCurrent = threadId === current ? "page" : null;
    write(link, time + (running ? " · running" : interrupts.length ? " · waiting for you" : ""));
  }
  while (list.children.length > threads.length) list.lastElementChild!.remove();
  byId("more").hidden = !hasMore;
}

export function explain(error: unknown): string {
  const { status, code, message } = error as Partial<Refusal>;
  if (error instanceof TypeError) return "The server cannot be reached.";
  if (status === undefined) return `${message}`;
  if (code === "thread_busy" || code === "thread_changed") return "This chat has gone on in another tab.";
  if (code === "interrupt_not_open") return "That question is no longer open, so nothing was done. Ask again.";
  if (status === 502 || status === 504) return "The agent is not answering.";
  if (status === 429 || status === 503) return "The server is busy.";
  if (status === 507) return "There is no room for more. Delete a chat.";
  return `The server refused the request, with status ${status}.`;
}
