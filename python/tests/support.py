"""Events, bodies and servers on loopback, for all the tests."""

import asyncio
import json
import os
import re
import socket
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

import agui_wire

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("AGUI_WIRE", str(ROOT / "target/debug/agui-wire"))
LONG_ID = 2**53 + 1

STARTED = {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
FINISHED = {"type": "RUN_FINISHED", "threadId": "t", "runId": "r"}
TEXT = [
    {"type": "TEXT_MESSAGE_START", "messageId": "m", "role": "assistant"},
    {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": 'Tide\u2028"潮" 🌊\n'},
    {"type": "TEXT_MESSAGE_END", "messageId": "m"},
]
RUN = [STARTED, *TEXT, FINISHED]
INPUT = {"messages": [{"id": "u", "role": "user", "content": "Hello"}]}


def snapshot(state):
    return {"type": "STATE_SNAPSHOT", "snapshot": state}


def sse(*events):
    texts = (json.dumps(each, separators=(",", ":"), ensure_ascii=False) for each in events)
    return "".join(f"data: {text}\n\n" for text in texts).encode()


def frames(*events):
    messages = (agui_wire.encode(each) for each in events)
    return b"".join(len(each).to_bytes(4, "big") + each for each in messages)


def read(content_type, *pieces, **options):
    reader = agui_wire.Reader(content_type, **options)
    return [event for piece in pieces for event in reader.feed(piece)] + reader.finish()


def json_lines(path):
    return [json.loads(line) for line in (ROOT / path).read_bytes().splitlines()]


def stuck_agent(*pieces, keep_alive=0.05):
    """An application whose agent sends `pieces` and then waits, and the event of its end."""
    stopped = threading.Event()

    async def events():
        try:
            for piece in pieces:
                yield piece
            await asyncio.sleep(3600)
        finally:
            stopped.set()

    async def run(request):
        return StreamingResponse(events(), media_type=agui_wire.SSE)

    app = Starlette(routes=[Route("/", run, methods=["POST"])])
    app.add_middleware(agui_wire.ProtobufMiddleware, keep_alive=keep_alive)
    return app, stopped


@contextmanager
def serving(app):
    """Gives the URL of an application under uvicorn's defaults."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


@contextmanager
def listening(*arguments):
    """Gives the URL of the program's `serve` or `gateway`."""
    command = [PROGRAM, *arguments, "--listen=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            urls = (re.search(r" on (http://[\d.:]+)", line) for line in process.stderr)
            yield next(url[1] for url in urls if url) + "/"
        finally:
            process.kill()


def report(*arguments):
    """The JSON report of a `parity` or `conform` that must pass."""
    command, *rest = map(str, arguments)
    ran = subprocess.run([PROGRAM, command, "--json", *rest], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr
    return json.loads(ran.stdout)
