// An agent on the official schemas and encoder, for `agui-wire conform URL`. Usage: node server.mjs
import { randomUUID } from "node:crypto";

import { EventType } from "@ag-ui/core";

import { serve } from "../agent.mjs";

const origin = await serve(({ threadId, runId }) => [
  { type: EventType.RUN_STARTED, threadId, runId, protocolVersion: "1.0" },
  { type: EventType.TEXT_MESSAGE_CHUNK, messageId: randomUUID(), delta: "Hello" },
  { type: EventType.RUN_FINISHED, threadId, runId },
]);
console.error(`listening on ${origin}`);
