"""What an application would write on Google's protobuf runtime: events as dicts, both ways.

The conversion is planned once from the descriptors, which is several times as fast as
`json_format`. It checks nothing, and leaves out outcomes and content parts.
"""

import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

PROTO = Path(__file__).resolve().parents[2] / "proto"

with tempfile.TemporaryDirectory() as folder:
    files = [file.name for file in PROTO.glob("*.proto")]
    subprocess.run(["protoc", f"--python_out={folder}", *files], cwd=PROTO, check=True)
    sys.path.insert(0, folder)
    events = importlib.import_module("events_pb2")

Event = events.Event
TYPE_NUMBERS = dict(events.EventType.items())
OPERATIONS = ["add", "remove", "replace", "move", "copy", "test"]
Setter = Callable[[Any, Any], None]


def set_value(value: Any, data: Any) -> None:
    kind = type(data)
    if kind is str:
        value.string_value = data
    elif kind is int or kind is float:
        value.number_value = data
    elif kind is dict:
        set_struct(value.struct_value, data)
    elif kind is bool:
        value.bool_value = data
    elif data is None:
        value.null_value = 0
    elif data:
        add = value.list_value.values.add
        for element in data:
            set_value(add(), element)
    else:
        value.list_value.SetInParent()


def set_struct(struct: Any, data: dict[str, Any]) -> None:
    if not data:
        struct.SetInParent()
    fields = struct.fields
    for key, member in data.items():
        set_value(fields[key], member)


def get_value(value: Any) -> Any:
    kind = value.WhichOneof("kind")
    if kind == "string_value":
        return value.string_value
    if kind == "number_value":
        return value.number_value
    if kind == "struct_value":
        return get_struct(value.struct_value)
    if kind == "list_value":
        return [get_value(element) for element in value.list_value.values]
    return value.bool_value if kind == "bool_value" else None


def get_struct(struct: Any) -> dict[str, Any]:
    fields = struct.fields
    return {key: get_value(fields[key]) for key in fields}


@cache
def filler(descriptor: Any) -> Setter:
    """Fills a message from a dict."""
    if descriptor.name in ("Value", "Struct"):
        return set_value if descriptor.name == "Value" else set_struct
    fields = {field.json_name: (field.name, setter(field)) for field in descriptor.fields}
    if base := descriptor.fields_by_name.get("base_event"):
        fields |= {it.json_name: ("", base_setter(it)) for it in base.message_type.fields}

    def fill(message: Any, data: dict[str, Any]) -> None:
        for key, member in data.items():
            name, put = fields[key]
            if put:
                put(message, member)
            else:
                setattr(message, name, member)

    return fill


def base_setter(field: Any) -> Setter:
    if field.name == "type":
        return lambda event, name: setattr(event.base_event, "type", TYPE_NUMBERS[name])
    if field.name == "timestamp":
        return lambda event, time: setattr(event.base_event, "timestamp", time)
    fill, name = filler(field.message_type), field.name
    return lambda event, data: fill(getattr(event.base_event, name), data)


def setter(field: Any) -> Setter | None:
    name = field.name
    if name == "op":
        return lambda operation, op: setattr(operation, "op", OPERATIONS.index(op))
    if not field.message_type:
        return None
    fill = filler(field.message_type)
    if not field.is_repeated:
        return lambda message, data: fill(getattr(message, name), data)

    def extend(message: Any, elements: list[Any]) -> None:
        add = getattr(message, name).add
        for element in elements:
            fill(add(), element)

    return extend


@cache
def getter(field: Any) -> Callable[[Any], Any] | None:
    if field.name == "op":
        return OPERATIONS.__getitem__
    if not field.message_type:
        return None
    readers = {"Value": get_value, "Struct": get_struct}
    read: Callable[[Any], Any] = readers.get(field.message_type.name, get_message)
    return (lambda elements: [read(each) for each in elements]) if field.is_repeated else read


def all_fields(descriptor: Any) -> dict[Any, Any]:
    found = {}
    for field in descriptor.fields:
        found[field] = (field.json_name, getter(field))
        if field.message_type and field.message_type.file.package == "ag_ui":
            found |= all_fields(field.message_type)
    return found


def get_message(message: Any) -> dict[str, Any]:
    data = {}
    for field, member in message.ListFields():
        key, read = GETTERS[field]
        data[key] = read(member) if read else member
    return data


GETTERS = all_fields(Event.DESCRIPTOR)
ARMS = {arm.name.upper(): (arm.name, filler(arm.message_type)) for arm in Event.DESCRIPTOR.fields}
TYPES = {arm.name: arm.name.upper() for arm in Event.DESCRIPTOR.fields}


def encode(event: dict[str, Any]) -> bytes:
    envelope = Event()
    arm, fill = ARMS[event["type"]]
    fill(getattr(envelope, arm), event)
    message: bytes = envelope.SerializeToString()
    return message


def decode(message: bytes) -> dict[str, Any]:
    envelope = Event.FromString(message)
    arm = envelope.WhichOneof("event")
    event = get_message(getattr(envelope, arm))
    event.update(event.pop("baseEvent"))
    event["type"] = TYPES[arm]
    return event
