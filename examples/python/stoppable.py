"""A LangGraph agent whose async tools stop when its client hangs up, as the gateway does to cancel.

On a disconnect Starlette cancels the response at every `await`, which also interrupts the clean-up
in which LangGraph cancels its tools. So the graph runs in its own task, which is cancelled once.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing

from ag_ui.core import BaseEvent, RunAgentInput
from ag_ui_langgraph import LangGraphAgent  # type: ignore[import-untyped]
from anyio import create_memory_object_stream


class StoppableAgent(LangGraphAgent):  # type: ignore[misc]
    async def run(self, input: RunAgentInput) -> AsyncIterator[BaseEvent]:
        sender, receiver = create_memory_object_stream[BaseEvent]()
        events = super().run(input)

        async def forward() -> None:
            async with sender, aclosing(events):
                async for event in events:
                    await sender.send(event)

        task = asyncio.create_task(forward())
        try:
            async for event in receiver:
                yield event
            await task
        finally:
            task.cancel()
