// Runs one side of a real pair of client and agent.
// Usage: node main.mjs PAIR        serves the agent, and prints its URL to standard error
//        node main.mjs PAIR URL    holds a conversation, and prints its messages and state as JSON
import { createServer } from "node:http";

/**
 * @typedef {object} Pair
 * @property {import("node:http").RequestListener} serve
 * @property {(url: string) => Promise<unknown>} converse
 */

// CopilotKit reads this when it is loaded, and would otherwise report to its makers.
process.env.DO_NOT_TRACK = "1";

/** @type {Record<string, () => Promise<Pair>>} */
const pairs = {
  "ag-ui-0.0.42": async () => (await import("./official.mjs")).old,
  "ag-ui-1.0.5": async () => (await import("./official.mjs")).current,
  tanstack: () => import("./tanstack.mjs"),
  copilotkit: () => import("./copilotkit.mjs"),
};

const [name, url] = process.argv.slice(2);
const pair = await pairs[name]();
if (url) {
  console.log(JSON.stringify(await pair.converse(url)));
} else {
  const server = createServer(pair.serve).listen(0, "127.0.0.1", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.error(`listening on http://127.0.0.1:${port}`);
  });
}
