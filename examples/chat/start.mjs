// Starts the page, the Python agent and the gateway, and stops all three together.
//
//     node examples/chat/start.mjs [--port 5173] [--store file:PATH] [--program PATH] [--python PATH]
//
// It builds agui-wire and makes a Python environment, unless the last two options name your own.
// The threads are kept in ~/.local/state/agui-wire, in one file for each port.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";

const HERE = fileURLToPath(new URL(".", import.meta.url));
const [ROOT, PACKAGE, AGENTS] = ["../..", "../../js", "../python"].map((path) => join(HERE, path));

/** @type {Set<import("node:child_process").ChildProcess>} */
const children = new Set();
let isStopping = false;

/** @param {number} status @param {string} [reason] */
async function stop(status, reason) {
  if (isStopping) return;
  isStopping = true;
  if (reason) console.error(reason);
  // Threads are on disk already, and a run that is cut off shows as failed.
  await Promise.all([...children].map((child) => child.kill("SIGKILL") && once(child, "exit")));
  process.exit(status);
}

/** @param {string} cwd @param {string} command @param {string[]} parameters */
function prepare(cwd, command, ...parameters) {
  console.log(`$ ${command} ${parameters.join(" ")}`);
  const { status, error } = spawnSync(command, parameters, { cwd, stdio: "inherit" });
  if (status !== 0) throw new Error(`${command} failed${error ? `: ${error.message}` : "."}`);
}

/**
 * Starts a server, passes on what it prints, and gives the first address that it announces.
 * @param {string} name @param {string[]} command @param {import("node:child_process").SpawnOptions} options
 * @returns {Promise<string>}
 */
function serve(name, [command, ...parameters], options) {
  const child = spawn(command, parameters, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  children.add(child);
  child.on("error", (error) => children.delete(child) && stop(1, `The ${name} did not start: ${error.message}`));
  child.on("exit", () => children.delete(child) && stop(1, `The ${name} has stopped.`));
  return new Promise((announce) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        console.log(`${name}: ${line}`);
        const address = /(?:running|listening) on (http:\S+)/.exec(line);
        if (address) announce(address[1]);
      });
    }
  });
}

/** @param {string} gateway */
async function bundle(gateway) {
  /** @type {typeof import("../../js/node_modules/esbuild/lib/main.js")} */
  const esbuild = createRequire(join(PACKAGE, "package.json"))("esbuild");
  const { outputFiles } = await esbuild.build({
    entryPoints: [join(HERE, "chat.ts")],
    // An application would install these two. Here they come from the repository.
    alias: { "agui-wire": join(PACKAGE, "src/index.ts") },
    nodePaths: [join(PACKAGE, "node_modules")],
    define: { GATEWAY_URL: JSON.stringify(gateway) },
    bundle: true,
    format: "esm",
    write: false,
  });
  return outputFiles[0].text;
}

function makePython() {
  const python = join(AGENTS, ".venv/bin/python");
  if (!existsSync(python)) prepare(AGENTS, "python3", "-m", "venv", ".venv");
  prepare(AGENTS, python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt");
  return python;
}

/** @param {string} port */
function ownStore(port) {
  const folder = join(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"), "agui-wire");
  mkdirSync(folder, { recursive: true });
  return `file:${join(folder, `chat-${port}.db`)}`;
}

async function main() {
  const { values } = parseArgs({
    options: {
      port: { type: "string", default: "5173" },
      store: { type: "string" },
      program: { type: "string" },
      python: { type: "string" },
    },
  });
  const server = createServer();
  await once(server.listen(Number(values.port), "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;

  if (!existsSync(join(PACKAGE, "node_modules/esbuild"))) prepare(PACKAGE, "npm", "ci", "--no-audit", "--no-fund");
  // A path is relative to where the command was typed, and a bare name is looked up in PATH.
  const [ownPython, ownProgram] = [values.python, values.program].map((it) => (it?.includes("/") ? resolve(it) : it));
  const python = ownPython ?? makePython();
  const program = ownProgram ? [ownProgram] : ["cargo", "run", "--locked", "--bin", "agui-wire", "--"];

  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop(0));
  process.stdout.on("error", () => stop(1));
  const uvicorn = [python, "-B", "-m", "uvicorn", "chat_agent:app", "--port", "0", "--no-access-log"];
  const agent = await serve("agent", uvicorn, { cwd: AGENTS, env: { ...process.env, CHAT_ORIGIN: origin } });
  const store = values.store?.replace(/(?<=^file:).+/, (path) => resolve(path)) ?? ownStore(new URL(origin).port);
  const options = ["--listen", "127.0.0.1:0", "--upstream", agent, "--threads", "--single-user", "--store", store, "--keep-alive", "2s"];
  const gateway = await serve("gateway", [...program, "gateway", ...options], { cwd: ROOT });

  const files = new Map([
    ["/", ["text/html", readFileSync(join(HERE, "index.html"), "utf8")]],
    ["/style.css", ["text/css", readFileSync(join(HERE, "style.css"), "utf8")]],
    ["/chat.js", ["text/javascript", await bundle(gateway)]],
  ]);
  server.on("request", ({ url = "/" }, response) => {
    const [type, body] = files.get(url.split("?")[0]) ?? ["text/plain", undefined];
    response.writeHead(body ? 200 : 404, { "Content-Type": `${type}; charset=utf-8`, "Cache-Control": "no-store" });
    response.end(body ?? "Not found.");
  });
  console.log(`\nThe chat is at ${origin}/ and Ctrl-C stops it.`);
}

main().catch((error) => stop(1, error.message));
