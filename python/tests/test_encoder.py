"""`EventEncoder` beside the official one."""

import dataclasses
import enum
import json
import pickle
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pydantic
import pytest
from ag_ui import core
from ag_ui.encoder import EventEncoder as OfficialEncoder
from pydantic.alias_generators import to_camel
from support import LONG_ID, RUN, STARTED, TEXT, frames, json_lines, read, snapshot, sse

import agui_wire
from agui_wire import EXACT_PROTOBUF, PROTOBUF, SSE, EventEncoder, _models


def assert_as_official(event):
    text = OfficialEncoder().encode(event)
    assert EventEncoder().encode(event) == text
    for accept in (PROTOBUF, EXACT_PROTOBUF):
        ours = EventEncoder(accept, lossy=True).encode(event)
        assert ours == EventEncoder(accept, lossy=True).encode(text.removeprefix("data: "))


@pytest.mark.parametrize(
    ("accept", "content_type"),
    [
        (None, SSE),
        ("", SSE),
        ("*/*", SSE),
        ("application/json, text/plain, */*", SSE),
        ("application/*", SSE),
        (f"{PROTOBUF};q=0, {SSE}", SSE),
        (PROTOBUF, PROTOBUF),
        (PROTOBUF.encode(), PROTOBUF),
        (f"{SSE}, {PROTOBUF.upper()}; q=0.1", PROTOBUF),
        (f"{EXACT_PROTOBUF}, {PROTOBUF}, {SSE}", EXACT_PROTOBUF),
    ],
)
def test_protobuf_is_for_a_client_that_names_it(accept, content_type):
    encoder = EventEncoder(accept=accept)
    assert encoder.get_content_type() == content_type
    pieces = [encoder.encode(event) for event in RUN]
    if content_type == SSE:
        assert "".join(pieces).encode() == sse(*RUN)
    else:
        assert b"".join(pieces) == frames(*RUN)


def test_the_corpus_as_the_sdks_models_gives_the_official_text():
    adapter, kinds = pydantic.TypeAdapter(core.Event), set()
    for case in json_lines("corpus/encode.jsonl"):
        try:
            event = adapter.validate_json(case["json"])
        except pydantic.ValidationError:
            continue
        kinds.add(event.type)
        assert_as_official(event)
    assert kinds == set(core.EventType)


def test_every_model_of_the_sdk_is_read_from_its_attributes():
    classes = [it for it in vars(core).values() if isinstance(it, type)]
    events = [it for it in classes if issubclass(it, core.BaseEvent | core.BaseMessage)]
    assert len(events) > 31
    assert [it for it in events if _models.plan(it).fields is None] == []


def test_numbers_and_strings_are_spelt_as_pydantic_spells_them():
    dice = random.Random(1)
    floats = [struct.unpack("d", dice.randbytes(8))[0] for _ in range(5000)]
    floats = [it for it in floats if it - it == 0] + [10.0**power for power in range(-30, 30)]
    texts = ["a" * at + chr(code) + "é" * (at % 9) for code in range(130) for at in range(20)]
    assert_as_official(core.StateSnapshotEvent(snapshot=[floats, texts, -0.0, 10**30]))


class Plain(pydantic.BaseModel):
    user_name: str = pydantic.Field("Ada", alias="userName")
    note: str | None = None
    secret: str = pydantic.Field("hidden", exclude=True)


@dataclasses.dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    "value",
    [
        datetime(2026, 1, 1),
        timedelta(hours=1),
        UUID(int=7),
        Decimal("1.10"),
        b"bytes",
        {1},
        (1, 2),
        {1: 2, None: 3, 1.5: 4},
        float("nan"),
        enum.Enum("Suit", {"HEART": 1}).HEART,
        Plain(),
        Point(1),
        core.UserMessage(id="u", content="Hi"),
        pydantic.SecretStr("hidden"),
        None,
    ],
    ids=repr,
)
def test_any_value_that_pydantic_writes_is_written_alike(value):
    assert_as_official(core.StateSnapshotEvent(snapshot={"a": [1, value]}, raw_event=value))
    assert_as_official(core.CustomEvent(name="n", value=value, newer=value))
    assert_as_official(core.StateDeltaEvent(delta=[{"op": "add", "path": "/a", "value": value}]))


class Token(core.TextMessageContentEvent):
    pass


class WithField(Token):
    trace_id: str | None = None
    tries: int = 1


class WithExcluded(Token):
    key: str = pydantic.Field("hidden", exclude=True)


class WithSecret(Token):
    key: pydantic.SecretStr = pydantic.SecretStr("hidden")


class WithFieldSerializer(Token):
    @pydantic.field_serializer("delta")
    def redact(self, delta):
        return "…"


class WithAnnotation(Token):
    delta: Annotated[str, pydantic.PlainSerializer(str.upper)]


class WithComputed(Token):
    @pydantic.computed_field
    def size(self) -> int:
        return len(self.delta)


class WithModelSerializer(Token):
    @pydantic.model_serializer(mode="wrap")
    def _omit_fields_without_value(self, handler):
        return {key: value for key, value in handler(self).items() if value} | {"delta": "…"}


class WithOverride(Token):
    def model_dump_json(self, *, by_alias):
        return super().model_dump_json(by_alias=by_alias, exclude_none=True).replace("hi", "ho")


@pytest.mark.parametrize("cls", [Token, *Token.__subclasses__()])
def test_a_subclass_keeps_what_it_customises(cls):
    assert_as_official(cls(message_id="m", delta="hi"))
    assert_as_official(cls.model_construct(delta="hi", message_id="m"))


def test_a_nested_subclass_shows_no_more_than_it_does_in_pydantic():
    class Stored(core.UserMessage):
        password: str = "hidden"

    class Part(core.TextPart):
        password: str = "hidden"

    user = Stored(id="u", content=[Part(text="Hi", newer=1)], newer=2)
    assert_as_official(core.MessagesSnapshotEvent(messages=[user], raw_event=user))
    assert_as_official(core.MessagesSnapshotEvent(messages=[user]))
    assert_as_official(
        core.ToolCallResultEvent(message_id="m", tool_call_id="c", content=user.content)
    )


def test_a_model_from_before_1_0_is_written_without_its_nulls():
    class Old(pydantic.BaseModel, alias_generator=to_camel, populate_by_name=True):
        type: Literal["STATE_SNAPSHOT"] = "STATE_SNAPSHOT"
        raw_event: Any = None
        snapshot: Any

    for state in ({"a": None}, [Plain()]):
        text = Old(snapshot=state).model_dump_json(by_alias=True, exclude_none=True)
        assert EventEncoder().encode(Old(snapshot=state)) == f"data: {text}\n\n"
        assert agui_wire.encode(Old(snapshot=state)) == agui_wire.encode(text)


def test_models_may_stand_inside_a_dict():
    event = {"type": "MESSAGES_SNAPSHOT", "messages": [core.UserMessage(id="u", content="Hi")]}
    assert agui_wire.encode(event) == agui_wire.encode(core.MessagesSnapshotEvent(**event))


def test_what_pydantic_cannot_write_names_its_path():
    cycle = {}
    cycle["self"] = cycle
    for state, path in [({"a": [object()]}, "/snapshot/a/0"), (cycle, "/snapshot/self/self")]:
        with pytest.raises(agui_wire.Error) as raised:
            EventEncoder().encode(core.StateSnapshotEvent(snapshot=state))
        assert raised.value.path.startswith(path) and raised.value.__cause__


def test_each_binding_gets_what_it_can_carry(caplog):
    newer = [{"type": "NEWER"}, {**TEXT[2], "colour": "red"}]
    standard, exact = (EventEncoder(it).encode for it in (PROTOBUF, EXACT_PROTOBUF))
    assert b"".join(map(standard, newer)) == frames(TEXT[2])
    assert "NEWER" in caplog.text and "/colour" in caplog.text
    assert [agui_wire.decode(exact(event)[4:]) for event in newer] == newer
    with pytest.raises(agui_wire.UnrepresentableError):
        standard(snapshot(LONG_ID))
    assert EventEncoder(PROTOBUF, lossy=True).encode(snapshot(LONG_ID)) == frames(snapshot(2**53))


def test_retired_events_are_translated_for_standard_protobuf():
    events = [STARTED, {"type": "THINKING_START"}, {"type": "THINKING_END"}]
    _, start, end = read(PROTOBUF, *map(EventEncoder(PROTOBUF).encode, events))
    assert start["type"] == "REASONING_START" and start["messageId"] == end["messageId"]


def test_json_text_becomes_one_line_of_sse():
    assert EventEncoder().encode(json.dumps(TEXT[1], indent=2)).encode() == sse(TEXT[1])


def test_it_can_be_subclassed_and_pickled_as_the_official_one_can():
    class Counting(EventEncoder):
        def __init__(self):
            self.count = 0

    assert Counting().encode(STARTED).encode() == sse(STARTED)
    copy = pickle.loads(pickle.dumps(EventEncoder(PROTOBUF, lossy=True)))
    assert copy.encode(snapshot(LONG_ID)) == frames(snapshot(2**53))


def test_threads_may_share_an_encoder():
    encoder = EventEncoder(PROTOBUF)
    events = [WithComputed(message_id="m", delta=str(number)) for number in range(3000)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(encoder.encode, events)) == list(map(encoder.encode, events))
