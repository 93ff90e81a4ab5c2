"""A graph whose tools never end, for js/test/stoppable.test.mjs. The message names the tool."""

import asyncio
import threading

from ag_ui_langgraph import add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from stoppable import StoppableAgent


@tool
async def awaiting():
    """Waits until it is cancelled."""
    print("awaiting started", flush=True)
    try:
        await asyncio.sleep(3600)
    finally:
        print("awaiting stopped", flush=True)


def work(stop):
    print("blocking started", flush=True)
    stop.wait(3600)
    print("blocking stopped", flush=True)


@tool
async def blocking():
    """Blocks a thread, in the way that docs/browser.md gives."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(work, stop)
    finally:
        stop.set()


def think(state):
    call = {"name": state["messages"][-1].text, "args": {}, "id": "c"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


graph = StateGraph(MessagesState).add_sequence([think, ("tools", ToolNode([awaiting, blocking]))])
graph.add_edge(START, "think")
app = FastAPI()
agent = StoppableAgent(name="endless", graph=graph.compile(checkpointer=InMemorySaver()))
add_langgraph_fastapi_endpoint(app, agent)
