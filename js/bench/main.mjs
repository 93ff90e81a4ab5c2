// Times the package beside the official decoder, JSON.parse and HttpAgent, on Node and in Chromium.
//
//     npm run bench -- [node|chromium] [decoding|runs] [WORDS IN AN INPUT'S NAME]
import { once } from "node:events";
import { createServer } from "node:http";
import { build } from "esbuild";
import { chromium } from "playwright-core";
import { ROOT } from "../test/support.mjs";
import { INPUTS } from "./inputs.mjs";
import * as measure from "./measure.mjs";

const times = (ratio) => ratio.toFixed(ratio < 10 ? 2 : 0);

const COLUMNS = {
  decoding: {
    "Ours, µs an event": ({ ours }, count) => times((1000 * ours) / count),
    "Times `@ag-ui/proto`'s speed": ({ ours, official }) => times(official / ours),
    "Times SSE's speed": ({ ours, sse }) => times(sse / ours),
  },
  runs: {
    "Ours, µs an event": ({ ours }, count) => times((1000 * ours) / count),
    "Share of `HttpAgent`'s CPU": ({ ours, stock }) => times(ours / stock),
    "The same, one event a chunk": ({ oursLive, stockLive }) => times(oursLive / stockLive),
  },
};

async function inChromium(work) {
  const { outputFiles } = await build({ entryPoints: [`${ROOT}js/bench/measure.mjs`], bundle: true, minify: true, globalName: "bench", tsconfigRaw: {}, write: false });
  // Only an isolated page has a clock that is fine enough.
  const headers = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
  const server = createServer((_, response) => response.writeHead(200, { ...headers, "Content-Type": "text/html" }).end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  try {
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
    await page.addScriptTag({ content: outputFiles[0].text });
    const session = await page.context().newCDPSession(page);
    await session.send("Performance.enable");
    await page.exposeFunction("cpuTime", async () => {
      const { metrics } = await session.send("Performance.getMetrics");
      return 1000 * metrics.find(({ name }) => name === "ThreadTime").value;
    });
    await work(`Chromium ${browser.version()}`, (...given) => page.evaluate(([part, json]) => globalThis.bench[part](json), given));
  } finally {
    await browser.close();
    server.close();
  }
}

function onNode(work) {
  globalThis.cpuTime = ({ user, system } = process.cpuUsage()) => (user + system) / 1000;
  return work(`Node ${process.version}`, (part, json) => measure[part](json));
}

const ENGINES = { node: onNode, chromium: inChromium };

/** The entries that the command's words name, or all if they name none. */
function chosen(table) {
  const named = Object.entries(table).filter(([name]) => process.argv.slice(2).some((word) => name.includes(word)));
  return named.length ? named : Object.entries(table);
}

const inputs = chosen(INPUTS).map(([name, make]) => [name, make()]);
const row = (cells) => console.log(`| ${cells.join(" | ")} |`);
for (const [, engine] of chosen(ENGINES)) {
  await engine(async (title, time) => {
    for (const [part, columns] of chosen(COLUMNS)) {
      // The first input would otherwise be timed while the engine is still compiling.
      await time(part, JSON.stringify(inputs[0][1]));
      console.log();
      row([`${title}, ${part}`, ...Object.keys(columns)]);
      console.log(`|---|${"--:|".repeat(Object.keys(columns).length)}`);
      for (const [name, events] of inputs) {
        const best = await time(part, JSON.stringify(events));
        row([name, ...Object.values(columns).map((cell) => cell(best, events.length))]);
      }
    }
  });
}
