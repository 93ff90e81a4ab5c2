// The package, as a command for `agui-wire conform --client`. Usage: node client.mjs URL
import { ResumableAgent } from "agui-wire";

const agent = new ResumableAgent({ url: process.argv[2] });
try {
  await agent.runAgent({}, { onEvent: ({ event }) => console.log(JSON.stringify(event)) });
} catch (error) {
  console.error(String(error));
  process.exitCode = 1;
}
console.log(JSON.stringify({ messages: agent.messages, state: agent.state }));
