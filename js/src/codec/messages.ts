// Generated from proto/schema.json by codegen/typescript.rs. Do not edit.
import { BOOL, EVENT_TYPE, Form, INTEGER, OPTIONAL_TEXT, STRUCT, TEXT, VALUE } from "./fields.js";
import { arms, base, content, flattened, keyword, list, message, nested, oneof, optionalList } from "./fields.js";

export const PROTOCOL_LISTS = ["content", "context", "delta", "interruptIds", "interrupts", "messages", "patch", "pendingToolCallIds", "resume", "toolCalls", "tools", "usage"];
export const PROTOCOL_RECORDS = ["function", "input", "outcome", "source"];

const BASE_EVENT = message({
  /* 1 */ type: EVENT_TYPE,
  /* 2 */ timestamp: INTEGER,
  /* 3 */ rawEvent: VALUE,
  /* 4 */ metadata: STRUCT,
});

const INPUT_CONTENT_SOURCE = arms({
  /* 1 */ data: message({
    /* 1 */ value: TEXT,
    /* 2 */ mimeType: TEXT,
  }),
  /* 2 */ url: message({
    /* 1 */ value: TEXT,
    /* 2 */ mimeType: OPTIONAL_TEXT,
  }),
  /* 3 */ file: message({
    /* 1 */ value: TEXT,
    /* 2 */ provider: OPTIONAL_TEXT,
    /* 3 */ mimeType: OPTIONAL_TEXT,
  }),
});

const INPUT_CONTENT = arms({
  /* 1 */ text: message({
    /* 1 */ text: TEXT,
    /* 2 */ id: OPTIONAL_TEXT,
    /* 3 */ metadata: VALUE,
  }),
  /* 2 */ image: message({
    /* 1 */ source: oneof(INPUT_CONTENT_SOURCE),
    /* 2 */ metadata: VALUE,
    /* 3 */ id: OPTIONAL_TEXT,
  }),
  /* 3 */ audio: message({
    /* 1 */ source: oneof(INPUT_CONTENT_SOURCE),
    /* 2 */ metadata: VALUE,
    /* 3 */ id: OPTIONAL_TEXT,
  }),
  /* 4 */ video: message({
    /* 1 */ source: oneof(INPUT_CONTENT_SOURCE),
    /* 2 */ metadata: VALUE,
    /* 3 */ id: OPTIONAL_TEXT,
  }),
  /* 5 */ document: message({
    /* 1 */ source: oneof(INPUT_CONTENT_SOURCE),
    /* 2 */ metadata: VALUE,
    /* 3 */ id: OPTIONAL_TEXT,
  }),
});

const JSON_PATCH_OPERATION = message({
  /* 1 */ op: keyword(["add", "remove", "replace", "move", "copy", "test"]),
  /* 2 */ path: TEXT,
  /* 3 */ from: OPTIONAL_TEXT,
  /* 4 */ value: VALUE,
});

const MESSAGE = message({
  /* 1 */ id: TEXT,
  /* 2 */ role: TEXT,
  /* 3 */ content: OPTIONAL_TEXT,
  /* 4 */ name: OPTIONAL_TEXT,
  /* 5 */ toolCalls: optionalList(nested(message({
    /* 1 */ id: TEXT,
    /* 2 */ type: TEXT,
    /* 3 */ function: nested(message({
      /* 1 */ name: TEXT,
      /* 2 */ arguments: TEXT,
    })),
    /* 4 */ metadata: STRUCT,
    /* 5 */ encryptedValue: OPTIONAL_TEXT,
  }))),
  /* 6 */ toolCallId: OPTIONAL_TEXT,
  /* 7 */ error: OPTIONAL_TEXT,
  /* 8 */ contentParts: optionalList(oneof(INPUT_CONTENT)),
  /* 9 */ metadata: STRUCT,
  /* 10 */ subagentRunId: OPTIONAL_TEXT,
  /* 11 */ encryptedValue: OPTIONAL_TEXT,
  /* 12 */ activityType: OPTIONAL_TEXT,
  /* 13 */ activityContent: STRUCT,
}, content((it) => {
  switch (it.role) {
    case "developer": return Form.Text;
    case "system": return Form.Text;
    case "assistant": return Form.Text;
    case "user": return Form.Text | Form.Parts;
    case "tool": return Form.Text | Form.Parts;
    case "activity": return Form.Object;
    case "reasoning": return Form.Text;
  }
}));

const USAGE = message({
  /* 1 */ provider: OPTIONAL_TEXT,
  /* 2 */ model: OPTIONAL_TEXT,
  /* 3 */ inputTokens: INTEGER,
  /* 4 */ outputTokens: INTEGER,
  /* 5 */ totalTokens: INTEGER,
  /* 6 */ reasoningTokens: INTEGER,
  /* 7 */ cachedInputTokens: INTEGER,
  /* 8 */ cacheWriteInputTokens: INTEGER,
});

export const EVENT = arms({
  /* 1 */ TEXT_MESSAGE_START: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 0),
    /* 2 */ messageId: TEXT,
    /* 3 */ role: OPTIONAL_TEXT,
    /* 4 */ name: OPTIONAL_TEXT,
    /* 5 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 2 */ TEXT_MESSAGE_CONTENT: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 1),
    /* 2 */ messageId: TEXT,
    /* 3 */ delta: TEXT,
    /* 4 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 3 */ TEXT_MESSAGE_END: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 2),
    /* 2 */ messageId: TEXT,
    /* 3 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 4 */ TOOL_CALL_START: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 3),
    /* 2 */ toolCallId: TEXT,
    /* 3 */ toolCallName: TEXT,
    /* 4 */ parentMessageId: OPTIONAL_TEXT,
    /* 5 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 5 */ TOOL_CALL_ARGS: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 4),
    /* 2 */ toolCallId: TEXT,
    /* 3 */ delta: TEXT,
    /* 4 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 6 */ TOOL_CALL_END: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 5),
    /* 2 */ toolCallId: TEXT,
    /* 3 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 7 */ STATE_SNAPSHOT: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 6),
    /* 2 */ snapshot: VALUE,
    /* 3 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 8 */ STATE_DELTA: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 7),
    /* 2 */ delta: list(nested(JSON_PATCH_OPERATION)),
    /* 3 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 9 */ MESSAGES_SNAPSHOT: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 8),
    /* 2 */ messages: list(nested(MESSAGE)),
  }),
  /* 10 */ RAW: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 9),
    /* 2 */ event: VALUE,
    /* 3 */ source: OPTIONAL_TEXT,
    /* 4 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 11 */ CUSTOM: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 10),
    /* 2 */ name: TEXT,
    /* 3 */ value: VALUE,
    /* 4 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 12 */ RUN_STARTED: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 11),
    /* 2 */ threadId: TEXT,
    /* 3 */ runId: TEXT,
    /* 4 */ parentRunId: OPTIONAL_TEXT,
    /* 5 */ input: nested(message({
      /* 1 */ threadId: TEXT,
      /* 2 */ runId: TEXT,
      /* 3 */ parentRunId: OPTIONAL_TEXT,
      /* 4 */ state: VALUE,
      /* 5 */ messages: list(nested(MESSAGE)),
      /* 6 */ tools: list(nested(message({
        /* 1 */ name: TEXT,
        /* 2 */ description: TEXT,
        /* 3 */ parameters: VALUE,
        /* 4 */ metadata: STRUCT,
      }))),
      /* 7 */ context: list(nested(message({
        /* 1 */ description: TEXT,
        /* 2 */ value: TEXT,
      }))),
      /* 8 */ forwardedProps: VALUE,
      /* 9 */ resume: list(nested(message({
        /* 1 */ interruptId: TEXT,
        /* 2 */ status: TEXT,
        /* 3 */ payload: VALUE,
        /* 4 */ metadata: STRUCT,
      }))),
      /* 10 */ protocolVersion: OPTIONAL_TEXT,
    })),
    /* 6 */ protocolVersion: OPTIONAL_TEXT,
  }),
  /* 13 */ RUN_FINISHED: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 12),
    /* 2 */ threadId: TEXT,
    /* 3 */ runId: TEXT,
    /* 4 */ result: VALUE,
    /* 5 */ outcome: TEXT,
    /* 6 */ interrupts: optionalList(nested(message({
      /* 1 */ id: TEXT,
      /* 2 */ reason: TEXT,
      /* 3 */ message: OPTIONAL_TEXT,
      /* 4 */ toolCallId: OPTIONAL_TEXT,
      /* 5 */ responseSchema: VALUE,
      /* 6 */ expiresAt: OPTIONAL_TEXT,
      /* 7 */ metadata: VALUE,
      /* 8 */ subagentRunId: OPTIONAL_TEXT,
    }))),
    /* 7 */ usage: optionalList(nested(USAGE)),
    /* 8 */ pendingToolCallIds: optionalList(TEXT),
  }, flattened("outcome", { interrupts: "interrupt", pendingToolCallIds: null })),
  /* 14 */ RUN_ERROR: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 13),
    /* 2 */ code: OPTIONAL_TEXT,
    /* 3 */ message: TEXT,
    /* 4 */ usage: optionalList(nested(USAGE)),
  }),
  /* 15 */ STEP_STARTED: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 14),
    /* 2 */ stepName: TEXT,
    /* 3 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 16 */ STEP_FINISHED: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 15),
    /* 2 */ stepName: TEXT,
    /* 3 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 17 */ TEXT_MESSAGE_CHUNK: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 19),
    /* 2 */ messageId: OPTIONAL_TEXT,
    /* 3 */ role: OPTIONAL_TEXT,
    /* 4 */ delta: OPTIONAL_TEXT,
    /* 5 */ name: OPTIONAL_TEXT,
    /* 6 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 18 */ TOOL_CALL_CHUNK: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 20),
    /* 2 */ toolCallId: OPTIONAL_TEXT,
    /* 3 */ toolCallName: OPTIONAL_TEXT,
    /* 4 */ parentMessageId: OPTIONAL_TEXT,
    /* 5 */ delta: OPTIONAL_TEXT,
    /* 6 */ subagentRunId: OPTIONAL_TEXT,
  }),
  /* 19 */ SUBAGENT_STARTED: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 16),
    /* 2 */ subagentRunId: TEXT,
    /* 3 */ name: TEXT,
    /* 4 */ description: OPTIONAL_TEXT,
    /* 5 */ parentSubagentRunId: OPTIONAL_TEXT,
    /* 6 */ parentToolCallId: OPTIONAL_TEXT,
    /* 7 */ parentMessageId: OPTIONAL_TEXT,
  }),
  /* 20 */ SUBAGENT_FINISHED: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 17),
    /* 2 */ subagentRunId: TEXT,
    /* 3 */ result: VALUE,
    /* 4 */ outcome: TEXT,
    /* 5 */ interruptIds: optionalList(TEXT),
  }, flattened("outcome", { interruptIds: null })),
  /* 21 */ SUBAGENT_ERROR: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 18),
    /* 2 */ subagentRunId: TEXT,
    /* 3 */ message: TEXT,
    /* 4 */ code: OPTIONAL_TEXT,
  }),
  /* 22 */ TOOL_CALL_RESULT: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 21),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
    /* 4 */ toolCallId: TEXT,
    /* 5 */ content: OPTIONAL_TEXT,
    /* 6 */ role: OPTIONAL_TEXT,
    /* 7 */ contentParts: optionalList(oneof(INPUT_CONTENT)),
  }, content(() => Form.Text | Form.Parts)),
  /* 23 */ ACTIVITY_SNAPSHOT: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 22),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
    /* 4 */ activityType: TEXT,
    /* 5 */ content: STRUCT,
    /* 6 */ replace: BOOL,
  }),
  /* 24 */ ACTIVITY_DELTA: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 23),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
    /* 4 */ activityType: TEXT,
    /* 5 */ patch: list(nested(JSON_PATCH_OPERATION)),
  }),
  /* 25 */ REASONING_START: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 24),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
  }),
  /* 26 */ REASONING_MESSAGE_START: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 25),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
    /* 4 */ role: TEXT,
  }),
  /* 27 */ REASONING_MESSAGE_CONTENT: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 26),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
    /* 4 */ delta: TEXT,
  }),
  /* 28 */ REASONING_MESSAGE_END: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 27),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
  }),
  /* 29 */ REASONING_MESSAGE_CHUNK: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 28),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: OPTIONAL_TEXT,
    /* 4 */ delta: OPTIONAL_TEXT,
  }),
  /* 30 */ REASONING_END: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 29),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ messageId: TEXT,
  }),
  /* 31 */ REASONING_ENCRYPTED_VALUE: message({
    /* 1 */ baseEvent: base(BASE_EVENT, 30),
    /* 2 */ subagentRunId: OPTIONAL_TEXT,
    /* 3 */ subtype: TEXT,
    /* 4 */ entityId: TEXT,
    /* 5 */ encryptedValue: TEXT,
  }),
});
