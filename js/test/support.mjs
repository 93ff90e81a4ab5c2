// Servers on loopback for the tests: a scripted agent, the real gateway, and a network that fails.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { EventEncoder } from "@ag-ui/encoder";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const PROGRAM = process.env.AGUI_WIRE ?? `${ROOT}target/debug/agui-wire`;
export const PROTOBUF = "application/vnd.ag-ui.event+proto";
export const EXACT_PROTOBUF = "application/vnd.agui-wire.event+proto";
export const SSE = "text/event-stream";

export const started = ({ threadId, runId }) => ({ type: "RUN_STARTED", threadId, runId });
export const finished = ({ threadId, runId }, more) => ({ type: "RUN_FINISHED", threadId, runId, ...more });
export const text = (messageId, ...deltas) => [
  { type: "TEXT_MESSAGE_START", messageId, role: "assistant" },
  ...deltas.map((delta) => ({ type: "TEXT_MESSAGE_CONTENT", messageId, delta })),
  { type: "TEXT_MESSAGE_END", messageId },
];
export const sse = (events) => Buffer.from(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
export const frames = (events) => Buffer.concat(events.map((event) => new EventEncoder().encodeProtobuf(event)));
export const wrapper = (json) => ({ type: "RAW", event: json, source: "agui-wire.json" });

// Protobuf by hand, for bytes that no encoder writes.
export const varint = (value) => Buffer.from(value < 128 ? [value] : [(value % 128) | 128, ...varint(Math.floor(value / 128))]);
export const frame = (message) => Buffer.concat([Buffer.from(message.length.toString(16).padStart(8, "0"), "hex"), message]);
export function delimited(number, ...pieces) {
  const payload = Buffer.concat(pieces.map((piece) => Buffer.from(piece)));
  return Buffer.concat([varint(8 * number + 2), varint(payload.length), payload]);
}

/** Waits for a condition, for long enough that only a fault makes it fail. */
export async function until(condition) {
  for (const deadline = Date.now() + Number(process.env.PATIENCE ?? 30_000); !(await condition()); await sleep(5)) {
    assert(Date.now() < deadline, `waited in vain for ${condition}`);
  }
}

/** The events that an agent delivers from now on. */
export function record(agent) {
  const events = [];
  agent.subscribe({ onEvent: ({ event }) => void events.push(event) });
  return events;
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** An HTTP server that lists its requests. `handle` gets each with its JSON body as `input`. */
export async function serve(t, handle) {
  const requests = [];
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString();
    const { method, url, headers } = request;
    const call = { method, url, headers, input: body && JSON.parse(body), response, isClosed: false };
    call.send = (...events) => {
      if (!response.headersSent) response.writeHead(200, { "Content-Type": SSE });
      response.write(sse(events));
    };
    call.end = (...events) => {
      call.send(...events);
      response.end();
    };
    response.on("close", () => (call.isClosed = true));
    requests.push(call);
    handle?.(call);
  });
  t.after(() => server.close().closeAllConnections());
  return { url: await listen(server), requests };
}

/** Starts a process, and gives all that it has printed so far as `output`. */
export function start(command, parameters, options) {
  const child = spawn(command, parameters, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const running = { child, output: "", exited: once(child, "exit") };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (running.output += data));
  running.says = async (pattern) => {
    await until(() => pattern.test(running.output) || child.exitCode !== null);
    assert.match(running.output, pattern);
    return pattern.exec(running.output)[1];
  };
  return running;
}

let folder;

/** A `--store` of its own, in a folder that goes with this process. */
export function newStore() {
  if (!folder) process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  folder ??= mkdtempSync(`${tmpdir()}/agui-wire-`);
  return `file:${mkdtempSync(`${folder}/store-`)}/threads.db`;
}

export async function startGateway(t, upstream, ...options) {
  if (options.includes("--threads") && !options.includes("--store")) options.push("--store", newStore());
  const running = start(PROGRAM, ["gateway", "--listen", "127.0.0.1:0", "--upstream", upstream, ...options]);
  const kill = () => (running.child.kill("SIGKILL"), running.exited);
  t.after(kill);
  return { url: await running.says(/listening on (\S+)\s/), kill };
}

export const gateway = async (...all) => (await startGateway(...all)).url;

/** A TCP proxy in front of its `target`. It refuses while `isDown`, and drops the answers while `isMute`. */
export async function network(t, target) {
  const sockets = new Set();
  const link = { target, isDown: false, isMute: false, refused: 0, cut: () => sockets.forEach((socket) => socket.destroy()) };
  const server = net.createServer((near) => {
    if (link.isDown) {
      link.refused++;
      return near.destroy();
    }
    const far = net.connect(new URL(link.target).port, "127.0.0.1");
    near.pipe(far);
    far.on("data", (data) => link.isMute || near.write(data)).on("end", () => near.end());
    near.on("close", () => far.destroy());
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => near.destroy()).on("close", () => sockets.delete(socket));
    }
  });
  t.after(() => {
    server.close();
    link.cut();
  });
  link.url = await listen(server);
  return link;
}
