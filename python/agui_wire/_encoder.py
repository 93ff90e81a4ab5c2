"""The drop-in for the official SDK's encoder."""

from typing import Any

from ._native import Encoder
from ._types import Document


class EventEncoder:
    """A drop-in for `ag_ui.encoder.EventEncoder` that also writes protobuf.

    It writes protobuf if `accept`, the request's `Accept` header, names that. Otherwise it writes
    the official encoder's SSE. Label the response with `get_content_type()`.

    For SSE it checks as little as the official encoder. For protobuf it raises where the middleware
    would end the run. If your code labels protobuf as SSE, the middleware corrects the label, and
    our Python and JavaScript clients read it as it is.

    With `lossy`, an integer that standard protobuf cannot carry is rounded, and not refused.
    """

    # The official `__init__` does nothing, so a subclass may never call this one.
    _encoder = Encoder("", False)

    def __init__(self, accept: str | bytes | None = None, *, lossy: bool = False) -> None:
        if isinstance(accept, bytes):
            accept = accept.decode("latin-1")
        self._encoder = Encoder(accept or "", lossy)

    def get_content_type(self) -> str:
        """The `Content-Type` of the response."""
        return self._encoder.content_type

    # With `str | bytes`, a generator that is declared to yield `str` would no longer type-check.
    def encode(self, event: Document) -> Any:
        """The event as a part of the response's body: `str` for SSE, and `bytes` for protobuf."""
        return self._encoder.encode(event)
