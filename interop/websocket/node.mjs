// Reads a socket with the `ws` package, in both forms: node node.mjs URL EVENTS_OF_A_RUN
import { createRequire } from "node:module";

import { read } from "./read.mjs";

/** @type {typeof WebSocket} */
const NodeSocket = createRequire(import.meta.url)("ws");

const [url, count] = process.argv.slice(2);
const forms = [[], ["agui-wire.proto"]].map((protocols) => read(new NodeSocket(url, protocols), Number(count)));
console.log(JSON.stringify(await Promise.all(forms)));
