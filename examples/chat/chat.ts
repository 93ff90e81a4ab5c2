// What the page does. view.ts draws it, and start.mjs bundles both.
import { type RunAgentParameters, randomUUID } from "@ag-ui/client";
import { AlreadyAnsweredError, ResumableAgent } from "agui-wire";
import { type Notice, byId, draw, explain } from "./view.js";

declare const GATEWAY_URL: string;

// Reloading and stopping take these lines, and the last one of this file.
const threadId = location.hash.slice(1) || randomUUID();
history.replaceState(null, "", `#${threadId}`);
const agent = new ResumableAgent({ url: GATEWAY_URL, threadId });
byId("stop").onclick = () => agent.abortRun().catch(() => update({ error: "The stop did not arrive, so this may still be going." }));

const input = byId("message") as HTMLInputElement;
let notice: Notice = {};

function update(change?: Notice): void {
  notice = change ?? notice;
  draw(agent, notice);
}

async function show(run: Promise<unknown>, status?: string): Promise<void> {
  update({ status });
  try {
    await run;
    update();
  } catch (error) {
    if (error instanceof AlreadyAnsweredError) return show(agent.connectAgent(), "This was already answered.");
    update({ error: explain(error) });
  }
}

function start(parameters?: RunAgentParameters): void {
  input.focus();
  void show(agent.runAgent(parameters));
}

function say(content: string): boolean {
  if (!content.trim() || agent.isRunning || agent.pendingInterrupts.length) return false;
  agent.addMessage({ id: randomUUID(), role: "user", content });
  start();
  return true;
}

function answer(approved: boolean): void {
  const payload = { approved };
  start({ resume: agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })) });
}

agent.subscribe({
  onMessagesChanged: () => update(),
  onRunFinishedEvent: ({ outcome }) => update(outcome === "cancelled" ? { status: "Stopped." } : notice),
  onRunErrorEvent: ({ event }) => update(event.code === "abort" ? { status: "Stopped." } : { error: event.message }),
  onRunFailed: ({ error }) => update(error.name === "AbortError" ? { status: "Stopped." } : notice),
});

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (say(input.value)) input.value = "";
};
for (const button of byId("suggestions").querySelectorAll("button")) button.onclick = () => say(button.innerText);
byId("approve").onclick = () => answer(true);
byId("deny").onclick = () => answer(false);
onkeydown = ({ key, isComposing }) => {
  if (key === "Escape" && !isComposing && agent.isRunning) byId("stop").click();
};
ononline = onoffline = () => update();
onhashchange = () => location.reload();

void show(agent.connectAgent());
