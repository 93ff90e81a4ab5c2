"""`ProtobufMiddleware`, in memory and under uvicorn."""

import asyncio

import httpx
import pytest
from support import (
    FINISHED,
    LONG_ID,
    ROOT,
    RUN,
    STARTED,
    TEXT,
    frames,
    json_lines,
    read,
    serving,
    snapshot,
    sse,
    stuck_agent,
)

from agui_wire import EXACT_PROTOBUF, PROTOBUF, SSE, ProtobufMiddleware, _middleware, decode

KEEP_ALIVE = frames({"type": "RAW", "event": {}, "source": "agui-wire.keep-alive"})
COMMENT = b": keep-alive\n\n"
PAIRS = {pair["name"]: pair for pair in json_lines("tests/gateway/pairs.jsonl")}
SILENCE = 0.05


class Exchange:
    """An agent sends `script`, in which a number is a silence. `seen` has what each step caused."""

    def __init__(self, script, accept=PROTOBUF, headers=None, status=200, scope=None, **options):
        self.script, self.status, self.sent, self.seen = script, status, [], []
        self.given = [
            (k.encode(), v.encode()) for k, v in (headers or {"content-type": SSE}).items()
        ]
        scope = {"type": "http", "headers": [(b"accept", accept.encode())], **(scope or {})}
        middleware = ProtobufMiddleware(self.agent, **{"keep_alive": SILENCE / 5, **options})
        asyncio.run(self.run(middleware, scope))
        head, *pieces = self.sent
        assert head["status"] == status
        assert [piece["more_body"] for piece in pieces] == [True] * (len(pieces) - 1) + [False]
        self.headers, self.body = head["headers"], b"".join(piece["body"] for piece in pieces)
        self.content_type = dict(self.headers).get(b"content-type", b"").decode()

    async def run(self, middleware, scope):
        await middleware(scope, None, self.send)
        await asyncio.sleep(0)
        assert len(asyncio.all_tasks()) == 1

    async def send(self, message):
        self.sent.append(message)

    async def agent(self, scope, receive, send):
        head = {"type": "http.response.start", "status": self.status, "headers": iter(self.given)}
        await send(head)
        for step in self.script:
            before = len(self.sent)
            if isinstance(step, bytes):
                await send({"type": "http.response.body", "body": step, "more_body": True})
            else:
                # Several sleeps give the timer its turns, however busy the machine is.
                for _ in range(5):
                    await asyncio.sleep(step / 5)
            self.seen.append(b"".join(each.get("body", b"") for each in self.sent[before:]))
        await send({"type": "http.response.body", "body": b"", "more_body": False})

    def is_unchanged(self):
        pieces = (step for step in self.script if isinstance(step, bytes))
        return (self.headers, self.body) == (self.given, b"".join(pieces))


def test_each_event_goes_on_with_its_last_byte():
    body = sse(*RUN)
    exchange = Exchange([body[at : at + 1] for at in range(len(body))])
    assert [piece for piece in exchange.seen if piece] == [frames(event) for event in RUN]
    ends = [len(sse(*RUN[: count + 1])) - 1 for count in range(len(RUN))]
    assert [at for at, piece in enumerate(exchange.seen) if piece] == ends


@pytest.mark.parametrize("name", ["langgraph-raw", "pydanticai0110-nulls"])
def test_a_recording_becomes_the_official_bytes(name):
    trace = ROOT / "corpus/traces" / name
    exchange = Exchange([trace.with_suffix(".sse").read_bytes()])
    assert exchange.body == trace.with_suffix(".bin").read_bytes()


def test_the_head_describes_the_new_body():
    given = {"Content-Type": f"{SSE}; charset=utf-8", "content-length": "9", "etag": '"1"'}
    exchange = Exchange([sse(*RUN)], headers={**given, "set-cookie": "a=b", "vary": "Origin"})
    assert exchange.headers == [
        (b"set-cookie", b"a=b"),
        (b"vary", b"Origin"),
        (b"content-type", PROTOBUF.encode()),
        (b"vary", b"Accept"),
        (b"cache-control", b"no-cache, no-transform"),
        (b"x-accel-buffering", b"no"),
    ]


@pytest.mark.parametrize("name", PAIRS)
def test_an_exchange_that_worked_is_not_spoilt(name):
    request, response = PAIRS[name]["request"], PAIRS[name]["response"]
    lines = response["body"].encode().splitlines(keepends=True)
    exchange = Exchange(lines, request["headers"]["accept"], response["headers"])
    assert exchange.is_unchanged() and exchange.seen == lines


@pytest.mark.parametrize("accept", [SSE, PROTOBUF, EXACT_PROTOBUF])
@pytest.mark.parametrize(
    "body",
    [
        *(pair["response"]["body"].encode() for name, pair in PAIRS.items() if "other" in name),
        b'data: {"type":"CUSTOM","payload":1}\n\n',
        b": only a comment\n\n",
        b'{"type":"RUN_STARTED"}\n',
        b"data: \xff\n\n",
        b"\0\0\0\1\xff",
        b"",
    ],
)
def test_another_protocols_stream_is_untouched_whatever_the_client_accepts(accept, body):
    assert Exchange([body, SILENCE, body], accept).is_unchanged()


@pytest.mark.parametrize(
    "options",
    [
        {"status": 500},
        {"headers": {"content-type": "application/json"}},
        {"headers": {"content-type": SSE, "content-encoding": "gzip"}},
        {"headers": {"content-type": PROTOBUF}},
        {"headers": {"content-type": SSE, "content-length": "999"}, "accept": SSE},
        {"accept": SSE, "keep_alive": None},
    ],
)
def test_other_responses_pass_at_once_and_unchanged(options):
    exchange = Exchange([sse(STARTED), SILENCE, sse(FINISHED)], **options)
    assert exchange.is_unchanged() and exchange.seen[0] == sse(STARTED)


@pytest.mark.parametrize(("content_type", "write"), [(SSE, sse), (PROTOBUF, frames)])
def test_protobuf_gets_keep_alives_only_inside_a_run(content_type, write):
    script = [SILENCE, write(STARTED), SILENCE, write(*TEXT), SILENCE, write(FINISHED), SILENCE]
    exchange = Exchange(script, headers={"content-type": content_type})
    before, first, second, after = exchange.seen[::2]
    assert before == after == b""
    assert first.startswith(KEEP_ALIVE) and second.startswith(KEEP_ALIVE)
    assert exchange.body.replace(KEEP_ALIVE, b"") == frames(*RUN)


@pytest.mark.parametrize(
    ("content_type", "write", "keep_alive"), [(SSE, sse, COMMENT), (PROTOBUF, frames, KEEP_ALIVE)]
)
def test_a_copy_gets_no_keep_alive_inside_an_event(content_type, write, keep_alive):
    last = write(FINISHED)
    script = [write(STARTED), SILENCE, last[:-1], SILENCE, last[-1:]]
    exchange = Exchange(script, "*/*", {"content-type": content_type})
    assert exchange.seen[1].startswith(keep_alive) and exchange.seen[3] == b""
    assert exchange.body.replace(keep_alive, b"") == write(STARTED, FINISHED)


@pytest.mark.parametrize("accept", [PROTOBUF, EXACT_PROTOBUF])
def test_frames_under_the_label_of_sse_get_their_own(accept):
    exchange = Exchange([b"", frames(STARTED), SILENCE, frames(*TEXT, FINISHED)], accept)
    assert exchange.content_type == accept and exchange.seen[2].startswith(KEEP_ALIVE)
    assert exchange.body.replace(KEEP_ALIVE, b"") == frames(*RUN)


def test_a_very_late_first_event_leaves_the_stream_as_sse(monkeypatch):
    monkeypatch.setattr(_middleware, "_FIRST_EVENT_TIMEOUT", SILENCE / 5)
    exchange = Exchange([b": queued\n\n", SILENCE, sse(*RUN)], keep_alive=None)
    assert exchange.is_unchanged() and exchange.seen[1] == b": queued\n\n"


def test_a_first_event_that_protobuf_cannot_carry_leaves_the_stream_as_sse():
    assert Exchange([sse({**STARTED, "timestamp": 0.5}), sse(FINISHED)]).is_unchanged()


@pytest.mark.parametrize(
    ("event", "code", "path"),
    [
        (snapshot({"id": LONG_ID}), "unrepresentable", "/snapshot/id"),
        ({"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/a"}]}, "malformed", "/delta/0"),
    ],
)
def test_what_standard_protobuf_cannot_carry_ends_the_run(event, code, path, caplog):
    script = [sse(STARTED, event), SILENCE, sse(FINISHED)]
    started, error = read(PROTOBUF, Exchange(script).body)
    assert (started, error["type"], error["code"]) == (STARTED, "RUN_ERROR", code)
    assert path in error["message"] and path in caplog.text
    assert decode(Exchange(script, EXACT_PROTOBUF).seen[0][len(frames(STARTED)) + 4 :]) == event
    with pytest.raises(OSError):
        Exchange(script, scope={"asgi": {"spec_version": "2.4"}})


def test_lossy_rounds():
    exchange = Exchange([sse(STARTED, snapshot(LONG_ID), FINISHED)], lossy=True)
    assert exchange.body == frames(STARTED, snapshot(2**53), FINISHED)


def test_a_slow_client_gets_one_send_at_a_time_and_in_order():
    class Slow(Exchange):
        sending = 0

        async def send(self, message):
            self.sending += 1
            await asyncio.sleep(SILENCE / 2)
            assert self.sending == 1
            self.sending -= 1
            self.sent.append(message)

    exchange = Slow([step for event in RUN for step in (sse(event), SILENCE)])
    assert KEEP_ALIVE in exchange.body and exchange.body.replace(KEEP_ALIVE, b"") == frames(*RUN)


def test_an_exception_before_the_first_event_reaches_the_server_after_the_head():
    class Failing(Exchange):
        async def run(self, middleware, scope):
            with pytest.raises(TypeError):
                await middleware(scope, None, self.send)
            await self.send({"body": b"", "more_body": False})

    assert Failing([b": queued\n\n", None]).is_unchanged()


@pytest.mark.parametrize(("accept", "keep_alive"), [(SSE, COMMENT), (PROTOBUF, KEEP_ALIVE)])
def test_a_disconnect_cancels_a_silent_agent(accept, keep_alive):
    app, stopped = stuck_agent(sse(STARTED))
    with serving(app) as url:
        with httpx.stream("POST", url, headers={"accept": accept}, timeout=30) as response:
            pieces = response.iter_raw()
            assert any(keep_alive in piece for piece in pieces) and not stopped.is_set()
        assert stopped.wait(30)


def test_a_disconnect_before_the_first_event_cancels_the_agent():
    app, stopped = stuck_agent()
    with serving(app) as url:
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(url, headers={"accept": PROTOBUF}, timeout=httpx.Timeout(30, read=0.5))
        assert stopped.wait(30)


def test_a_run_that_we_end_cancels_the_agent():
    app, stopped = stuck_agent(sse(STARTED, snapshot(LONG_ID)))
    with serving(app) as url, httpx.Client(timeout=30) as http:
        body = http.post(url, headers={"accept": PROTOBUF}).content
        assert read(PROTOBUF, body)[-1]["code"] == "unrepresentable"
        assert stopped.wait(30)
