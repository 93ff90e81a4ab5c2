"""AG-UI 1.0 over Protobuf: a codec, an encoder, ASGI middleware and a client.

It needs neither pydantic nor the official SDK. An integer keeps every digit or is refused, and a
whole float such as `1.0` comes back as `1`. An event may have 32 MiB and 128 levels of nesting.
"""

from ._client import AsyncClient, Client
from ._encoder import EventEncoder
from ._errors import (
    Error,
    ResponseError,
    RunFailedError,
    TruncatedError,
    UnknownEventError,
    UnrepresentableError,
)
from ._middleware import ProtobufMiddleware
from ._native import EXACT_PROTOBUF, PROTOBUF, SSE, Reader, decode, encode

__all__ = [
    "EXACT_PROTOBUF",
    "PROTOBUF",
    "SSE",
    "AsyncClient",
    "Client",
    "Error",
    "EventEncoder",
    "ProtobufMiddleware",
    "Reader",
    "ResponseError",
    "RunFailedError",
    "TruncatedError",
    "UnknownEventError",
    "UnrepresentableError",
    "decode",
    "encode",
]
