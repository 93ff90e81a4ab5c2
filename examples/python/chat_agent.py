"""The Pydantic AI agent behind examples/chat. It knows nothing of the gateway.

Its model is scripted, so it needs no key: a word in the user's message chooses what it does.
Its tools print what they do, which shows that each ran once and where it stopped.
"""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ag_ui.core import ActivitySnapshotEvent
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from pydantic_ai import Agent, CustomEvent, DeferredToolRequests, RunContext
from pydantic_ai.messages import ModelMessage, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter

ROUTE = (
    "The night train leaves Oslo an hour before midnight and climbs through the forests of "
    "Hallingdal while you sleep. Past Geilo the trees give out, and the line crosses the bare "
    "plateau to Finse, 1,222 metres above the sea, where snow can lie in July. Then it drops "
    "through the tunnels above Flåm, follows the river down to Voss, and runs along the fjord "
    "into Bergen in time for breakfast. God tur!"
)


async def script(messages: list[ModelMessage], _: AgentInfo) -> AsyncIterator[str | DeltaToolCalls]:
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        reply = "Very well, I have left it." if last.outcome == "denied" else f"{last.content}"
    else:
        prompt = str(last.content) if isinstance(last, UserPromptPart) else ""
        words = prompt.lower()
        digits = re.search(r"\d{1,6}", prompt)
        number = int(digits[0]) if digits else 7
        if "refund" in words:
            yield {0: DeltaToolCall(name="refund", json_args=json.dumps({"order": number}))}
            return
        if "search" in words:
            yield {0: DeltaToolCall(name="search_seats", json_args=json.dumps({"days": number}))}
            return
        if "fail" in words:
            raise RuntimeError("The timetable is not available.")
        help = f"I have no script for “{prompt}”. Try “route”, “search”, “refund” or “fail”."
        reply = ROUTE if "route" in words else help
    for word in re.findall(r"\S+\s*", reply):
        await asyncio.sleep(0.05)
        yield word


agent = Agent(FunctionModel(stream_function=script), output_type=[str, DeferredToolRequests])


@dataclass(kw_only=True)
class Progress(CustomEvent):
    """A call's progress, as docs/long-running-tools.md lays it down."""

    current: int
    total: int

    def to_payload(self) -> ActivitySnapshotEvent:
        return ActivitySnapshotEvent(
            message_id=f"{self.tool_call_id}:progress",
            activity_type="agui-wire.tool-progress",
            content={
                "toolCallId": self.tool_call_id,
                "status": "running" if self.current < self.total else "completed",
                "progress": {"current": self.current, "total": self.total},
                "output": [],
            },
        )


@agent.tool
async def search_seats(context: RunContext[object], days: int) -> str:
    """Looks for free seats, one day after another."""
    print(f"search of {days} days started", flush=True)
    try:
        for day in range(days):
            await context.emit(Progress(current=day, total=days))
            await asyncio.sleep(0.3)
    except asyncio.CancelledError:
        print(f"search of {days} days stopped", flush=True)
        raise
    await context.emit(Progress(current=days, total=days))
    return f"There are free seats on all {days} days."


@agent.tool_plain(requires_approval=True)
async def refund(order: int) -> str:
    """Pays an order back. Every call pays again."""
    print(f"order {order} refunded", flush=True)
    return f"Order {order} is refunded."


app = FastAPI()
app.add_middleware(
    CORSMiddleware,
    allow_origins=[os.environ.get("CHAT_ORIGIN", "http://127.0.0.1:5173")],
    allow_methods=["POST"],
    allow_headers=["Authorization", "Content-Type", "Agui-Retry-Of"],
)


@app.post("/")
async def run(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)
