// Draws an agent's thread. Text reaches the page only as `textContent`, so none is read as HTML.
import type { AbstractAgent, ToolCall } from "@ag-ui/client";

export interface Notice {
  status?: string;
  error?: string;
}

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

function drawLog({ messages, isRunning, pendingInterrupts }: AbstractAgent): void {
  const answered = new Set<string>();
  const progress = new Map<string, Progress | undefined>();
  for (const message of messages) {
    if (message.role === "tool") answered.add(message.toolCallId);
    if (message.role === "activity") progress.set(message.content.toolCallId, message.content.progress);
  }

  const latestTurn = messages.findLastIndex(({ role }) => role === "user");
  let rows = 0;
  for (const [position, message] of messages.entries()) {
    if (message.role !== "user" && message.role !== "assistant") continue;
    if (typeof message.content === "string" && message.content) write(row(rows++, message.role), message.content);
    for (const call of (message.role === "assistant" && message.toolCalls) || []) {
      if (answered.has(call.id)) drawCall(rows++, call, "Ended");
      else if (isRunning && position > latestTurn) drawCall(rows++, call, "Running", progress.get(call.id));
      else drawCall(rows++, call, pendingInterrupts.some((it) => it.toolCallId === call.id) ? "Waiting" : "Stopped");
    }
  }
  const log = byId("log");
  while (log.children.length > rows) log.lastElementChild!.remove();
  log.ariaBusy = `${isRunning}`;
}

export function draw(agent: AbstractAgent, { status, error }: Notice): void {
  const { isRunning, messages, pendingInterrupts } = agent;
  const [main, question, focused] = [document.querySelector("main")!, byId("question"), document.activeElement];
  const wasAtEnd = main.scrollHeight - main.scrollTop - main.clientHeight < 40;
  const isAsking = !isRunning && pendingInterrupts.length > 0;
  const isNewQuestion = isAsking && question.hidden;

  drawLog(agent);
  write(byId("asked"), pendingInterrupts.map(({ message, reason }) => message ?? reason).join("\n"));
  write(byId("status"), isRunning && !navigator.onLine ? "You are offline. Waiting for the network…" : status);
  write(byId("error"), error);
  byId("welcome").hidden = isRunning || messages.length > 0;
  question.hidden = !isAsking;
  byId("send").hidden = isRunning;
  byId("stop").hidden = !isRunning;
  for (const button of document.querySelectorAll<HTMLButtonElement>("#send, #suggestions button")) {
    button.disabled = isRunning || isAsking;
  }

  // The question takes the focus, and not its button, so that a key meant for the text approves nothing.
  if (isNewQuestion) question.focus();
  else if (focused instanceof HTMLElement && !focused.checkVisibility()) byId("message").focus();
  if (wasAtEnd || messages.at(-1)?.role === "user") main.scrollTop = main.scrollHeight;
}

export function explain(error: unknown): string {
  const { status, message } = error as { status?: number; message: string };
  if (error instanceof TypeError) return "The server cannot be reached. Check your connection, and try again.";
  if (status === undefined) return `${message} Reload the page to see how far it got.`;
  if (status === 502 || status === 504) return "The agent is not answering. Try again in a moment.";
  if (status === 429 || status === 503) return "The server is busy. Try again in a moment.";
  return `The server refused the request, with status ${status}.`;
}
