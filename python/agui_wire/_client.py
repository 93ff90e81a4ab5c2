"""Clients that run an agent over httpx, which is imported only when one is made."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Generic, TypeVar
from uuid import uuid4

from ._errors import ResponseError, TruncatedError
from ._native import EXACT_PROTOBUF, PROTOBUF, SSE, Reader, accept, request_body
from ._types import Document, Event

if TYPE_CHECKING:
    import httpx

_Http = TypeVar("_Http", "httpx.Client", "httpx.AsyncClient")

_CONNECT_TIMEOUT = 10.0
_IDLE_TIMEOUT = 300.0
_MAX_REFUSAL_BYTES = 8 << 10


class _Base(ABC, Generic[_Http]):
    """All that does no I/O."""

    def __init__(
        self,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        protobuf: bool = True,
        timeout: float | None = _IDLE_TIMEOUT,
        http: _Http | None = None,
    ) -> None:
        import httpx

        # A run holds its connection, so httpx's cap of 100 would stall further runs.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        self._http: _Http = http or self._new_http(limits)
        self._owns_http = http is None
        self._url = url
        # This client does not rejoin, so a gateway must stop its run when it hangs up.
        self._headers = httpx.Headers(
            {
                "accept": accept(protobuf),
                "content-type": "application/json",
                "prefer": "resumable=no",
            }
        )
        self._headers.update(headers)
        # httpx's own default is five seconds, which any slow tool would pass.
        self._timeout = httpx.Timeout(timeout, connect=_CONNECT_TIMEOUT)
        self._unfinished: set[httpx.Response] = set()

    @abstractmethod
    def _new_http(self, limits: httpx.Limits) -> _Http: ...

    def _run_request(self, input: Document) -> httpx.Request:
        if isinstance(input, Mapping):
            # An id under Python's spelling must be refused, and not replaced by a new one.
            spellings = {"threadId": "thread_id", "runId": "run_id"}
            ids = {key: str(uuid4()) for key, other in spellings.items() if other not in input}
            input = {**ids, **input}
        return self._http.build_request(
            "POST",
            self._url,
            content=request_body(input),
            headers=self._headers,
            timeout=self._timeout,
        )


class Client(_Base["httpx.Client"]):
    """Runs the agent at `url`, over protobuf if it has that and otherwise over SSE.

    `timeout` is the longest silence, in seconds. Pass an `httpx.Client` as `http` for its
    authentication, proxies or certificates. It stays yours to close. A failure to connect, or a
    timeout, is httpx's exception. Ctrl-C or the end of the program stops any run that is under way.
    """

    def _new_http(self, limits: httpx.Limits) -> httpx.Client:
        import httpx

        return httpx.Client(limits=limits)

    def run(self, input: Document) -> Generator[Event, None, None]:
        """Starts a run and yields its events, verified. Leaving the loop early stops the run.

        A dict gets a new `threadId` and `runId` where it has none. The loop ends without an
        exception only after `RUN_FINISHED`. `RUN_ERROR` is yielded, and `RunFailedError` follows.
        """
        response = self._http.send(self._run_request(input), stream=True)
        self._unfinished.add(response)
        try:
            body = _Body(response)
            with body.breaks_as_truncation():
                for piece in response.iter_bytes():
                    yield from body.feed(piece)
            yield from body.finish()
        finally:
            self._leave(response)

    def close(self) -> None:
        """Stops the runs that are under way, and closes the connections."""
        for response in list(self._unfinished):
            self._leave(response)
        if self._owns_http:
            self._http.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _leave(self, response: httpx.Response) -> None:
        self._unfinished.discard(response)
        response.close()


class AsyncClient(_Base["httpx.AsyncClient"]):
    """The same as `Client`, for `async` code."""

    def _new_http(self, limits: httpx.Limits) -> httpx.AsyncClient:
        import httpx

        return httpx.AsyncClient(limits=limits)

    async def run(self, input: Document) -> AsyncGenerator[Event, None]:
        """See `Client.run`."""
        response = await self._http.send(self._run_request(input), stream=True)
        self._unfinished.add(response)
        try:
            body = _Body(response)
            with body.breaks_as_truncation():
                async for piece in response.aiter_bytes():
                    for event in body.feed(piece):
                        yield event
            for event in body.finish():
                yield event
        finally:
            await self._leave(response)

    async def aclose(self) -> None:
        """Stops the runs that are under way, and closes the connections."""
        for response in list(self._unfinished):
            await self._leave(response)
        if self._owns_http:
            await self._http.aclose()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _leave(self, response: httpx.Response) -> None:
        self._unfinished.discard(response)
        await response.aclose()


class _Body:
    """Makes events of a response's body, or the exception that explains why it has none."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._media_type = response.headers.get("content-type", "no Content-Type").lower()
        self._reader = Reader(self._media_type, verify=True)
        self._start = b""
        self._has_events = False

    def feed(self, piece: bytes) -> Iterator[Event]:
        if not self._has_events:
            self._start += piece[: _MAX_REFUSAL_BYTES - len(self._start)]
        if not self._response.is_success:
            if len(self._start) == _MAX_REFUSAL_BYTES:
                raise self._refusal()
        elif events := self._reader.feed(piece):
            self._has_events = True
            yield from events
            # This raises a fault that followed those events, without waiting for more bytes.
            self._reader.feed(b"")

    def finish(self) -> list[Event]:
        if not self._response.is_success:
            raise self._refusal()
        try:
            return self._reader.finish()
        except TruncatedError as error:
            if self._has_events or self._media_type.startswith((SSE, PROTOBUF, EXACT_PROTOBUF)):
                raise
            raise self._refusal() from error

    @contextmanager
    def breaks_as_truncation(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except (httpx.NetworkError, httpx.RemoteProtocolError) as cause:
            # A server often breaks off just after `RUN_ERROR`, which says more than the break.
            self.finish()
            raise TruncatedError(f"the response broke off: {cause}") from cause

    def _refusal(self) -> ResponseError:
        status, body = self._response.status_code, self._start.decode(errors="replace")
        what = f"no events but {self._media_type}" if self._response.is_success else status
        return ResponseError(f"the server answered {what}: {body[:200]!r}", status, body)
