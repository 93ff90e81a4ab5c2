"""The types of what is passed in and out."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias


class Model(Protocol):
    """A pydantic model, such as an event of the official SDK."""

    def model_dump_json(self, *, by_alias: bool = ...) -> str: ...


Document: TypeAlias = Mapping[str, Any] | Model | str | bytes
"""An event or a run's input: a dict with the protocol's camelCase keys, a model or JSON text."""

Event: TypeAlias = dict[str, Any]
