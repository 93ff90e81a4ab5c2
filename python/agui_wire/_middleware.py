"""ASGI middleware that gives an agent protobuf and keep-alives.

The native `Relay` decides what is sent. This module has the ASGI messages and the clock.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import suppress
from time import monotonic
from typing import Any

from ._native import KEEP_ALIVE_AFTER, Relay, body_headers

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]
Headers = Iterable[tuple[bytes, bytes]]

# No keep-alive may precede a run in protobuf. So if the first event takes longer than this, the
# response stays SSE, and the agent's own comments reach the client.
_FIRST_EVENT_TIMEOUT = KEEP_ALIVE_AFTER

_REPLACED = {b"content-type", b"x-accel-buffering", *(name.encode() for name in body_headers())}


class ProtobufMiddleware:
    """Serves an agent's SSE as protobuf to each client whose `Accept` names that.

    On either binding, a stream of AG-UI events gets a keep-alive after `keep_alive` seconds of
    silence, unless that is `None` or 0. Any other response passes unchanged.

    For a client of standard protobuf, unknown material is stripped with a warning. A malformed
    event, or an integer that it cannot carry, ends its run with `RUN_ERROR`. With `lossy` the
    integer is rounded instead.

    `*/*` gets SSE, unlike on the Rust server, since many clients that send it can read nothing
    else. `agui-wire conform` warns of that.

    For a client of protobuf, the headers wait for the first event, which shows whether the stream
    is AG-UI. If that takes over 15 seconds, or cannot be converted, the response stays SSE.
    Keep-alives begin after the first event. The middleware needs asyncio.
    """

    def __init__(
        self, app: App, *, keep_alive: float | None = KEEP_ALIVE_AFTER, lossy: bool = False
    ) -> None:
        if keep_alive is not None and not keep_alive >= 0:
            raise ValueError("keep_alive must be a number of seconds, or None")
        self.app = app
        self.keep_alive = keep_alive
        self.lossy = lossy

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        response = _Response(self, scope, send)
        # The application runs in the server's task and hears the server's `receive`, so a
        # disconnect reaches it as it would without us.
        try:
            await self.app(scope, receive, response.send)
        except Exception:
            with suppress(OSError):
                await response.leave_unchanged()
            raise
        else:
            await response.leave_unchanged()
        finally:
            response.stop_timer()


class _Response:
    """One response, between the application and the server."""

    def __init__(self, options: ProtobufMiddleware, scope: Message, send: Send) -> None:
        self._options = options
        self._scope = scope
        self._send = send
        self._relay: Relay | None = None
        self._held_head: Message | None = None
        self._timer: asyncio.Task[None] | None = None
        self._last_sent = 0.0
        # A `send` that waits for a slow client must not be overtaken by the other sender's.
        self._is_sending = False
        self._timer_is_sending = asyncio.Lock()
        self._has_length = False
        self._has_failed = False

    async def send(self, message: Message) -> None:
        if self._timer_is_sending.locked():
            async with self._timer_is_sending:
                pass
        self._is_sending = True
        try:
            if self._has_failed:
                self._act_disconnected()
            elif message["type"] == "http.response.start":
                await self._start(message)
            elif self._relay is None or message["type"] != "http.response.body":
                await self.leave_unchanged()
                await self._send(message)
            else:
                await self._body(self._relay, message)
        finally:
            self._is_sending = False

    async def leave_unchanged(self) -> None:
        """Sends what was held while the response's type was not known."""
        if self._held_head and self._relay:
            head, self._held_head, body = self._held_head, None, self._relay.give_up()
            await self._send(head)
            await self._send_piece(body)

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _start(self, head: Message) -> None:
        # The headers may be any iterable, and so can be read only once.
        headers = list(head.get("headers", ()))
        head = {**head, "headers": headers}
        if 200 <= head["status"] < 300 and not head.get("trailers"):
            self._relay = Relay.open(
                _header(self._scope["headers"], b"accept"),
                _header(headers, b"content-type"),
                _header(headers, b"content-encoding"),
                self._options.lossy,
            )
        if self._relay:
            self._has_length = bool(_header(headers, b"content-length"))
            self._last_sent = monotonic()
            self._timer = asyncio.create_task(self._watch_silence(self._relay))
        if self._relay and self._relay.is_undecided:
            self._held_head = head
        else:
            await self._send(head)

    async def _body(self, relay: Relay, message: Message) -> None:
        is_last = not message.get("more_body", False)
        body = relay.feed(message.get("body", b""), is_last)
        if self._held_head:
            if relay.is_undecided:
                return
            head, self._held_head = self._held_head, None
            if media_type := relay.converts_to:
                head["headers"] = _converted(head["headers"], media_type)
                self._has_length = False
            await self._send(head)
        self._has_failed = relay.has_failed
        if is_last or self._has_failed:
            self.stop_timer()
            await self._send({**message, "body": body, "more_body": False})
        elif body:
            await self._send({**message, "body": body})
            self._last_sent = monotonic()
        elif not message.get("body"):
            # Some servers send the head only with the first piece, even an empty one.
            await self._send(message)

    def _act_disconnected(self) -> None:
        """We have ended the response, at which the server's `receive` reports a disconnect.

        From version 2.4 of ASGI's HTTP, an application may rely on `send` to raise instead.
        """
        version = self._scope.get("asgi", {}).get("spec_version", "2.0")
        if tuple(map(int, version.split("."))) >= (2, 4):
            raise ConnectionAbortedError("the response has ended with RUN_ERROR")

    async def _send_piece(self, body: bytes) -> None:
        if body:
            await self._send({"type": "http.response.body", "body": body, "more_body": True})
        self._last_sent = monotonic()

    async def _watch_silence(self, relay: Relay) -> None:
        give_up_at, interval = monotonic() + _FIRST_EVENT_TIMEOUT, self._options.keep_alive
        # If the client has gone, the application finds that out for itself.
        with suppress(OSError):
            while self._held_head or interval:
                due = self._last_sent + interval if interval else give_up_at
                await asyncio.sleep(
                    (min(due, give_up_at) if self._held_head else due) - monotonic()
                )
                async with self._timer_is_sending:
                    if self._held_head and monotonic() >= give_up_at:
                        await self.leave_unchanged()
                    elif self._held_head or self._is_sending or self._has_length:
                        self._last_sent = monotonic()
                    elif interval and monotonic() >= self._last_sent + interval:
                        await self._send_piece(relay.keep_alive())


def _header(headers: Headers, name: bytes) -> str:
    return b",".join(value for key, value in headers if key.lower() == name).decode("latin-1")


def _converted(headers: Headers, media_type: str) -> list[tuple[bytes, bytes]]:
    """A header that is a list may have several lines, so ours are added to the agent's."""
    return [
        *((name, value) for name, value in headers if name.lower() not in _REPLACED),
        (b"content-type", media_type.encode()),
        (b"vary", b"Accept"),
        # These keep a proxy from compressing or buffering the stream, which holds events back.
        (b"cache-control", b"no-cache, no-transform"),
        (b"x-accel-buffering", b"no"),
    ]
