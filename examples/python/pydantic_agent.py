"""A Pydantic AI agent with a slow tool that must not run twice.

The model is scripted, so it needs no key. From this folder:

    pip install -r requirements.txt
    uvicorn pydantic_agent:app --port 8000
    agui-wire gateway --upstream http://127.0.0.1:8000 --resumable --single-user
    agui-wire run http://127.0.0.1:8080 --message "Book the night train to Bergen"

A repeated POST books no second ticket.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator

import login
from fastapi import FastAPI, Request, Response
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter


async def script(messages: list[ModelMessage], _: AgentInfo) -> AsyncIterator[str | DeltaToolCalls]:
    """Calls the tool, and then tells its result word by word."""
    last = messages[-1].parts[-1]
    if not isinstance(last, ToolReturnPart):
        yield {0: DeltaToolCall(name="book_train", json_args='{"to": ')}
        yield {0: DeltaToolCall(json_args='"Bergen"}')}
        return
    for word in f"You have {last.content}. God tur! 🚆".split():
        await asyncio.sleep(0.05)
        yield f"{word} "


agent = Agent(FunctionModel(stream_function=script))
tickets = itertools.count(1)


@agent.tool_plain
async def book_train(to: str) -> str:
    """Books a seat. Every call takes a new ticket."""
    ticket = next(tickets)
    await asyncio.sleep(1)
    return f"ticket {ticket} to {to}"


app = FastAPI()
app.include_router(login.router)


@app.post("/")
async def run(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)
