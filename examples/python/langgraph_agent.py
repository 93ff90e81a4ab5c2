"""A LangGraph agent whose tool asks for approval, in the convention from before AG-UI 1.0.

It signals with a CUSTOM event named `on_interrupt`, which the gateway turns into the typed outcome.
The model is scripted, so it needs no key. From this folder:

    pip install -r requirements.txt
    uvicorn langgraph_agent:app --port 8000
    agui-wire gateway --upstream http://127.0.0.1:8000 --legacy-interrupts --strip-raw
    agui-wire run http://127.0.0.1:8080 --message "Refund order 7"

The run ends with an interrupt. docs/interrupts.md shows the request that answers it.
"""

from collections.abc import Iterator
from typing import Annotated, Any
from uuid import uuid4

import login
from ag_ui.core import RunAgentInput
from ag_ui_langgraph import add_langgraph_fastapi_endpoint  # type: ignore[import-untyped]
from fastapi import Depends, FastAPI, Header, HTTPException
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from stoppable import StoppableAgent


class ScriptedModel(BaseChatModel):
    """Calls the tool, and then repeats its result."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    def _stream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> Iterator[ChatGenerationChunk]:
        if isinstance(messages[-1], ToolMessage):
            chunks = [AIMessageChunk(content=f"{word} ") for word in messages[-1].text.split()]
        else:
            start = tool_call_chunk(name="refund", args="", id=str(uuid4()), index=0)
            rest = tool_call_chunk(args='{"order": 7}', index=0)
            chunks = [AIMessageChunk(content="", tool_call_chunks=[part]) for part in (start, rest)]
        return (ChatGenerationChunk(message=chunk) for chunk in chunks)


@tool
def refund(order: int) -> str:
    """Refunds an order, once a person has agreed."""
    answer = interrupt({"question": f"Refund order {order}?"})
    is_approved = isinstance(answer, dict) and answer.get("approved") is True
    return f"Order {order} is {'refunded' if is_approved else 'not refunded'}."


async def think(state: MessagesState) -> dict[str, list[BaseMessage]]:
    return {"messages": [await ScriptedModel().ainvoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think)
graph.add_node("tools", ToolNode([refund]))
graph.add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")

owners: dict[str, str] = {}


async def check_owner(input_data: RunAgentInput, agui_user: Annotated[str, Header()] = "") -> None:
    """The checkpointer gives a thread's messages to any run that names it, whoever its user is."""
    if owners.setdefault(input_data.thread_id, agui_user) != agui_user:
        raise HTTPException(404)


app = FastAPI()
app.include_router(login.router)
agent = StoppableAgent(name="refunds", graph=graph.compile(checkpointer=InMemorySaver()))
add_langgraph_fastapi_endpoint(app, agent, dependencies=[Depends(check_owner)])
