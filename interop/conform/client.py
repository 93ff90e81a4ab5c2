"""Our Python clients, as a command for `agui-wire conform --client`.

Usage: client.py sync|async URL
"""

import asyncio
import json
import sys

import agui_wire

INPUT = {"messages": [{"id": "question", "role": "user", "content": "Hello"}]}


def run(url: str) -> None:
    with agui_wire.Client(url) as client:
        for event in client.run(INPUT):
            print(json.dumps(event), flush=True)


async def run_async(url: str) -> None:
    async with agui_wire.AsyncClient(url) as client:
        async for event in client.run(INPUT):
            print(json.dumps(event), flush=True)


try:
    if sys.argv[1] == "async":
        asyncio.run(run_async(sys.argv[2]))
    else:
        run(sys.argv[2])
except agui_wire.Error as error:
    sys.exit(str(error))
