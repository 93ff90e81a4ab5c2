// The package, as a command for `agui-wire conform --client`. Usage: node client.mjs URL
import { ResumableAgent } from "agui-wire";

try {
  await new ResumableAgent({ url: process.argv[2] }).runAgent({}, { onEvent: ({ event }) => console.log(JSON.stringify(event)) });
} catch (error) {
  console.error(String(error));
  process.exitCode = 1;
}
