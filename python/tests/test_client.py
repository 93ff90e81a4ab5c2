"""`Client` and `AsyncClient`."""

import asyncio
import json
import socket
import subprocess
import sys

import httpx
import pytest
from ag_ui import core
from support import (
    FINISHED,
    INPUT,
    LONG_ID,
    ROOT,
    RUN,
    STARTED,
    frames,
    listening,
    report,
    serving,
    snapshot,
    sse,
    stuck_agent,
)

import agui_wire
from agui_wire import PROTOBUF, SSE, AsyncClient, Client

URL = "http://agent.test/a%2Fb/?key=k"
ADA = {"Authorization": "Bearer ada"}


def answering(handler, **options):
    return Client(URL, http=httpx.Client(transport=httpx.MockTransport(handler)), **options)


def stream(content, content_type=SSE, **headers):
    return httpx.Response(200, headers={"content-type": content_type, **headers}, content=content)


# The two clients differ only in their I/O, and each check starts a process.
@pytest.mark.parametrize(("kind", "options"), [("sync", []), ("async", ["--filter=protobuf/"])])
def test_it_passes_conform(kind, options):
    command = [sys.executable, ROOT / "interop/conform/client.py", kind]
    checks = report("conform", "--client", *options, "--", *command)["checks"]
    assert not any(check["warning"] for check in checks)
    # It yields events, and leaves it to the application to assemble messages and state.
    tried = [check for check in checks if "print a last line" not in check["message"]]
    assert {check["outcome"] for check in tried} == {"passed"}


def test_a_long_integer_crosses_from_our_server(tmp_path):
    (tmp_path / "run.sse").write_bytes(sse(STARTED, snapshot(LONG_ID), FINISHED))
    with listening("serve", tmp_path / "run.sse") as url, Client(url) as client:
        assert snapshot(LONG_ID) in client.run(INPUT)


def test_the_request_is_checked_and_completed():
    requests = []
    client = answering(
        lambda request: requests.append(request) or stream(frames(*RUN), PROTOBUF),
        headers=ADA,
        protobuf=False,
    )
    model = core.RunAgentInput(thread_id="t", run_id="r", messages=[], state={"id": LONG_ID})
    assert list(client.run(INPUT)) == list(client.run(model)) == RUN
    first, second = (json.loads(request.content) for request in requests)
    assert first["threadId"] != first["runId"] and first["protocolVersion"] == "1.0"
    assert (second["threadId"], second["state"]) == ("t", {"id": LONG_ID})
    assert (requests[0].headers["accept"], requests[0].headers["authorization"]) == (
        SSE,
        "Bearer ada",
    )
    assert requests[0].extensions["timeout"]["read"] == 300
    for input, word in [({**INPUT, "thread_id": "t"}, "threadId"), ({"messages": 7}, "/messages")]:
        with pytest.raises(agui_wire.Error, match=word):
            next(client.run(input))
    assert len(requests) == 2


def test_run_error_is_yielded_and_then_raised_even_after_a_break():
    failure = {"type": "RUN_ERROR", "message": "No tide table", "code": "none"}

    def breaking():
        yield sse(STARTED, failure)
        raise httpx.RemoteProtocolError("closed")

    for body in (sse(STARTED, failure), breaking()):
        events = answering(lambda _, body=body: stream(body)).run(INPUT)
        assert [next(events), next(events)] == [STARTED, failure]
        with pytest.raises(agui_wire.RunFailedError, match="No tide table") as raised:
            next(events)
        assert raised.value.code == "none"


def test_a_fault_is_raised_without_waiting_for_more_bytes():
    def body():
        yield sse(STARTED, STARTED)
        pytest.fail("it read on")

    events = answering(lambda _: stream(body())).run(INPUT)
    assert next(events) == STARTED
    with pytest.raises(agui_wire.Error):
        next(events)


@pytest.mark.parametrize(
    ("status", "content_type", "body"),
    [
        (401, "application/json", [b'{"detail":', b'"Sign in"}']),
        (200, "text/html", [b"<p>Sign in</p>"]),
        (500, "text/plain", iter(lambda: b"Sign in, for ever", None)),
    ],
)
def test_an_answer_that_is_no_run_is_explained(status, content_type, body):
    response = httpx.Response(status, headers={"content-type": content_type}, content=iter(body))
    with pytest.raises(agui_wire.ResponseError, match="Sign in") as raised:
        list(answering(lambda _: response).run(INPUT))
    assert raised.value.status == status and len(raised.value.body) <= 8 << 10


def test_hanging_up_before_the_headers_stops_a_gateways_run():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        agent = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with listening("gateway", "--upstream", agent, "--resumable", "--single-user") as gateway:
            with Client(gateway, timeout=2) as client, pytest.raises(httpx.ReadTimeout):
                next(client.run(INPUT))
            with silent.accept()[0] as call:
                call.settimeout(30)
                # The request ends only when the gateway hangs up.
                assert b"".join(iter(lambda: call.recv(4096), b"")).startswith(b"POST")


def test_no_run_waits_for_another_to_end():
    app, _ = stuck_agent(sse(STARTED), keep_alive=None)
    with serving(app) as url, Client(url, timeout=30) as client:
        runs = [client.run(INPUT) for _ in range(101)]
        assert [next(run) for run in runs] == [STARTED] * 101


def test_frames_under_the_label_of_sse_are_read():
    events = [STARTED, snapshot(LONG_ID), FINISHED]

    def handler(request):
        encoder = agui_wire.EventEncoder(request.headers["accept"])
        return stream(map(encoder.encode, events), SSE)

    assert list(answering(handler).run(INPUT)) == events


def leave_the_loop(url):
    with Client(url, headers=ADA) as client:
        for _ in client.run(INPUT):
            break


async def leave_the_async_loop(url):
    async with AsyncClient(url, headers=ADA) as client:
        async for _ in client.run(INPUT):
            break


async def cancel_the_task(url):
    async def follow():
        async for _ in client.run(INPUT):
            asyncio.get_running_loop().call_soon(task.cancel)

    async with httpx.AsyncClient() as http:
        client = AsyncClient(url, headers=ADA, http=http)
        task = asyncio.create_task(follow())
        await asyncio.wait([task])
        assert task.cancelled()


async def leave_and_soon_close(url):
    async with AsyncClient(url, headers=ADA) as client:
        async for _ in client.run(INPUT):
            break
        for _ in range(3):
            await asyncio.sleep(0)


async def leave_and_never_close(url):
    async for _ in AsyncClient(url, headers=ADA).run(INPUT):
        break
    for _ in range(3):
        await asyncio.sleep(0)


def end_the_program(url):
    script = f"import agui_wire; run = agui_wire.Client({url!r}, headers={ADA}).run({INPUT})"
    ran = subprocess.run([sys.executable, "-c", f"{script}; next(run)"], capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")


@pytest.mark.parametrize(
    "leave",
    [
        leave_the_loop,
        leave_the_async_loop,
        cancel_the_task,
        leave_and_soon_close,
        leave_and_never_close,
        end_the_program,
    ],
)
def test_leaving_stops_even_a_run_that_would_outlive_its_connection(leave):
    app, stopped = stuck_agent(sse(STARTED))
    options = ["--resumable", "--identity-header=authorization"]
    with serving(app) as agent, listening("gateway", "--upstream", agent, *options) as gateway:
        for url in (agent, gateway):
            stopped.clear()
            if coroutine := leave(url):
                asyncio.run(coroutine)
            assert stopped.wait(30)
