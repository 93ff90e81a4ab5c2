from typing import Final, final

from typing_extensions import Self

from ._types import Document, Event

__all__ = [
    "EXACT_PROTOBUF",
    "KEEP_ALIVE_AFTER",
    "PROTOBUF",
    "SSE",
    "Encoder",
    "Reader",
    "Relay",
    "accept",
    "body_headers",
    "decode",
    "encode",
    "request_body",
]

PROTOBUF: Final[str]
EXACT_PROTOBUF: Final[str]
SSE: Final[str]
KEEP_ALIVE_AFTER: Final[float]

def encode(event: Document, *, lossy: bool = False) -> bytes:
    """One event as protobuf, with no length before it."""

def decode(data: bytes | bytearray | memoryview) -> Event:
    """One protobuf event, with no length before it, as a dict."""

@final
class Reader:
    """Reads a response's body, in pieces of any size, as the binding that `content_type` names."""

    def __new__(cls, content_type: str | None, *, verify: bool = False) -> Self: ...
    def feed(self, data: bytes | bytearray | memoryview) -> list[Event]:
        """Takes the next piece, and gives the events that it completes."""

    def finish(self) -> list[Event]:
        """Marks the end of the body, and gives any events that were waiting for it."""

@final
class Encoder:
    def __new__(cls, accept: str, lossy: bool) -> Self: ...
    def __getnewargs__(self) -> tuple[str, bool]: ...
    @property
    def content_type(self) -> str: ...
    def encode(self, event: Document) -> str | bytes: ...

@final
class Relay:
    @staticmethod
    def open(
        accept: str, content_type: str, content_encoding: str, lossy: bool
    ) -> Relay | None: ...
    @property
    def is_undecided(self) -> bool: ...
    @property
    def converts_to(self) -> str | None: ...
    @property
    def has_failed(self) -> bool: ...
    def feed(self, data: bytes | bytearray | memoryview, is_last: bool) -> bytes: ...
    def give_up(self) -> bytes: ...
    def keep_alive(self) -> bytes: ...

def accept(protobuf: bool) -> str: ...
def body_headers() -> list[str]: ...
def request_body(input: Document) -> str: ...
