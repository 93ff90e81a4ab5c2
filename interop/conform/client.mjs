// The official client, as a command for `agui-wire conform --client`.
// Usage: node client.mjs URL
import { agentFor } from "../http/agent.mjs";

const agent = new (agentFor("protobuf"))({ url: process.argv[2] });
try {
  await agent.runAgent({}, { onEvent: ({ event }) => console.log(JSON.stringify(event)) });
} catch (error) {
  console.error(String(error));
  process.exitCode = 1;
}
console.log(JSON.stringify({ messages: agent.messages, state: agent.state }));
