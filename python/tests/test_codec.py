"""`encode`, `decode` and `Reader`."""

import contextlib
import enum
import gc
import json
import pickle
import random
import subprocess
import sys
import weakref
from collections import OrderedDict, defaultdict
from types import MappingProxyType

import pytest
from support import (
    FINISHED,
    LONG_ID,
    PROGRAM,
    ROOT,
    RUN,
    STARTED,
    TEXT,
    frames,
    json_lines,
    read,
    report,
    snapshot,
    sse,
)

import agui_wire
from agui_wire import EXACT_PROTOBUF, PROTOBUF, SSE, Error, Reader, decode, encode

WRITERS = [encode, *(agui_wire.EventEncoder(it).encode for it in (SSE, PROTOBUF, EXACT_PROTOBUF))]


def refusal(call, *arguments, kind=Error):
    with pytest.raises(kind) as raised:
        call(*arguments)
    return raised.value


def test_it_fails_only_the_checks_of_parity_that_the_manual_counts():
    compare = ["-m", "interop.adapters.compare", "check", "--only", "agui-wire-python"]
    subprocess.run([sys.executable, *compare, "--program", PROGRAM], cwd=ROOT, check=True)


def test_it_gives_the_results_of_the_rust_codec_for_random_events():
    adapter = ROOT / "interop/adapters/agui-wire-python/adapter.py"
    options = ["--strict", "--random=1000", "--seed=1"]
    totals = report("parity", *options, "--", sys.executable, adapter)["totals"]
    assert totals["identical"] == sum(totals.values()) >= 1000


def test_a_dict_and_its_text_give_the_documented_bytes():
    text = json.dumps(TEXT[2], indent=2)
    message = bytes.fromhex("1a070a02080212016d")
    assert encode(TEXT[2]) == encode(text) == encode(text.encode()) == message
    assert decode(message) == decode(bytearray(message)) == decode(memoryview(message)) == TEXT[2]


def outcome(write, event):
    try:
        return write(event)
    except Error as error:
        return type(error), error.path


def test_the_tuned_lane_agrees_with_the_codec_on_sound_and_spoilt_events():
    dice = random.Random(1)
    values = [None, True, 0, -1, 1.0, 1.5, 1e300, LONG_ID, 2**60, "", "/a", "add", "tool", [], {}]
    keys = ["type", "timestamp", "rawEvent", "role", "delta", "name", "value", "path", "op", "x"]
    for case in json_lines("corpus/encode.jsonl"):
        for changes in [0, *[1] * 12, *[2] * 6]:
            event = json.loads(case["json"])
            if changes and dice.random() < 0.7:
                for key in ("metadata", "subagentRunId", "source"):
                    event.pop(key, None)
            for _ in range(changes):
                operations = event.get("delta")
                has_operations = isinstance(operations, list) and operations
                target = dice.choice([event, *operations]) if has_operations else event
                target[dice.choice([*keys, *target])] = json.loads(json.dumps(dice.choice(values)))
            text = json.dumps(event, separators=(",", ":"))
            for write in (encode, WRITERS[2]):
                assert outcome(write, event) == outcome(write, text), text


@pytest.mark.parametrize("number", [2**53, -(2**53), 2**60, 2**64, -(2**69), 1767225600000])
def test_an_integer_that_a_double_holds_comes_back_as_that_integer(number):
    back = decode(encode(snapshot(number)))["snapshot"]
    assert (type(back), back) == (int, number)


@pytest.mark.parametrize("number", [LONG_ID, -LONG_ID, 2**64 - 1, 2**100 + 1, 10**40 + 1, 7**999])
def test_any_other_integer_is_exact_or_refused(number):
    event = snapshot({"a/b": [number]})
    error = refusal(encode, event)
    assert error.path == "/snapshot/a~1b/0" and error.path in str(error)
    assert refusal(WRITERS[2], event).path == error.path
    assert read(SSE, WRITERS[1](event).encode()) == [event]
    assert read(EXACT_PROTOBUF, WRITERS[3](event)) == [event]
    assert decode(WRITERS[3](event)[4:]) == event


def test_lossy_rounds_and_says_so(caplog):
    error = refusal(encode, snapshot(LONG_ID), kind=agui_wire.UnrepresentableError)
    assert "lossy=True" in str(error)
    assert decode(encode(snapshot(LONG_ID), lossy=True)) == snapshot(2**53)
    assert "/snapshot" in caplog.text


def test_an_integer_that_python_will_not_print_or_read_is_refused():
    assert refusal(WRITERS[1], snapshot([10**5000])).path == "/snapshot/0"
    refusal(read, SSE, b'data: {"type":"STATE_SNAPSHOT","snapshot":%s}\n\n' % (b"1" * 5000))


@pytest.mark.parametrize(
    ("event", "path"),
    [
        ({"type": "STEP_STARTED", "stepName": 7}, "/stepName"),
        ({**TEXT[1], "timestamp": 1.5}, "/timestamp"),
        ({**TEXT[1], "timestamp": True}, "/timestamp"),
        ({**TEXT[1], "colour": "red"}, "/colour"),
        ({**TEXT[1], "delta": "\ud83d"}, "/delta"),
        ({"type": "STATE_DELTA", "delta": [{"op": "remove", "path": "a"}]}, "/delta/0/path"),
    ],
)
def test_a_refusal_names_the_path(event, path):
    error = pickle.loads(pickle.dumps(refusal(encode, event)))
    assert error.path == path and path in str(error)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize(
    "value", [float("nan"), float("inf"), {1}, b"x", object(), 1j, {None: 1}, {(1,): 1}, len]
)
def test_what_json_lacks_is_refused(write, value):
    assert refusal(write, snapshot({"a": [0, value]})).path == "/snapshot/a/1"
    assert write(TEXT[1]) == write(TEXT[1])


@pytest.mark.parametrize("event", [None, 7, [], [TEXT[2]], "", "[DONE]", "{}{}", b"\xff", {}])
def test_what_is_no_event_is_refused(event):
    refusal(encode, event)


def test_an_unknown_event_has_its_own_exception():
    refusal(decode, b"\xa2\x1f\x00", kind=agui_wire.UnknownEventError)
    refusal(lambda: encode({"type": "NEWER"}, lossy=True), kind=agui_wire.UnknownEventError)


@pytest.mark.parametrize("write", WRITERS)
def test_cycles_depth_and_sharing_meet_a_limit(write):
    cycle = []
    cycle += [cycle, {"again": cycle}]
    deep = doubling = ["x" * 1000]
    for _ in range(100_000):
        deep = [deep]
    for _ in range(100):
        doubling = [doubling, doubling]
    for state in (cycle, deep, doubling, ["x" * 1_000_000] * 1_000_000):
        error = refusal(write, snapshot(state))
        assert "limit" in str(error) and error.path.startswith("/snapshot")


def test_the_deepest_value_crosses():
    state = 1
    for _ in range(128):
        state = [state]
    assert decode(encode(snapshot(state))) == snapshot(state)
    assert "limit" in str(refusal(encode, snapshot([state])))


def test_the_relatives_of_json_types_are_written_as_json_writes_them():
    colour = enum.Enum("Colour", {"RED": "red"}, type=str).RED
    level = enum.IntEnum("Level", {"HIGH": 2**60}).HIGH
    ordered = OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    state = {colour: (colour, level), 7: ordered, "d": defaultdict(list, k=[-0.0])}
    expected = encode(json.dumps(snapshot(state)))
    assert encode(snapshot(state)) == encode(MappingProxyType(snapshot(state))) == expected


def test_a_dict_that_changes_on_the_way_is_an_error():
    state = {}

    class Meddler:
        def model_dump_json(self, by_alias):
            state.clear()
            return "1"

    state.update(a=Meddler(), b=2)
    assert "changed" in str(refusal(encode, snapshot(state)))


def test_strings_that_are_nearly_alike_are_not_confused():
    texts = ["\0" * size for size in range(60)]
    texts += ["a" * at + "b" + "a" * (size - at) for size in range(60) for at in range(size + 1)]
    event = snapshot([{text: text} for text in texts * 2])
    assert decode(encode(event)) == event


def test_a_finaliser_may_decode_during_a_decode():
    message, seen = encode(snapshot([{"k": [n]} for n in range(5000)])), []

    def on_collection(*_):
        seen.append(decode(encode(TEXT[1])))

    gc.callbacks.append(on_collection)
    try:
        assert len(decode(message)["snapshot"]) == 5000
    finally:
        gc.callbacks.remove(on_collection)
    assert seen and all(each == TEXT[1] for each in seen)


@pytest.mark.parametrize("name", ["langgraph-raw", "pydanticai0110-nulls", "pydanticai-tools"])
def test_a_recording_reads_alike_on_both_bindings_in_any_pieces(name):
    dice, results = random.Random(1), []
    for content_type, suffix in [("Text/Event-Stream; charset=utf-8", "sse"), (PROTOBUF, "bin")]:
        body = (ROOT / f"corpus/traces/{name}.{suffix}").read_bytes()
        cuts = [0, *sorted(dice.sample(range(len(body)), 3000)), len(body)]
        pieces = map(body.__getitem__, map(slice, cuts, cuts[1:]))
        results.append(frames(*read(content_type, *pieces)))
    assert results == [body, body]


@pytest.mark.parametrize(("content_type", "write"), [(SSE, sse), (PROTOBUF, frames)])
def test_an_end_inside_an_event_is_truncation(content_type, write):
    reader = Reader(content_type)
    assert reader.feed(write(*RUN)[:-3]) == RUN[:-1]
    refusal(reader.finish, kind=agui_wire.TruncatedError)


def test_the_events_before_a_fault_come_first_and_then_every_call_raises():
    reader = Reader(SSE)
    assert reader.feed(sse(STARTED, {"type": "STEP_STARTED", "stepName": 7}, FINISHED)) == [STARTED]
    assert refusal(reader.feed, sse(FINISHED)).path == "/stepName"
    assert "event 2" in str(refusal(reader.finish))


def test_a_reader_that_has_raised_is_freed():
    class Owner:
        def __init__(self):
            self.reader = Reader(SSE)

        def fail(self):
            with contextlib.suppress(Error):
                self.reader.feed(b"data: x\n\n")

    owner = Owner()
    owner.fail()
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None


def test_a_reader_skips_keep_alives_and_what_is_newer(caplog):
    keep_alive = {"type": "RAW", "event": {}, "source": "agui-wire.keep-alive"}
    newer = [{"type": f"NEWER_{number}"} for number in range(100)]
    assert read(SSE, sse(STARTED, keep_alive, *newer, FINISHED)) == [STARTED, FINISHED]
    assert "NEWER_0" in caplog.text and len(caplog.records) == 11


def test_sse_under_the_wrong_label_is_read():
    assert read(PROTOBUF, b"", sse(*RUN)) == read(None, sse(*RUN)) == RUN


def test_verify_expands_chunks_and_checks_the_order_and_the_end():
    chunk = {**TEXT[1], "type": "TEXT_MESSAGE_CHUNK"}
    assert read(SSE, sse(STARTED, chunk, FINISHED), verify=True) == RUN
    refusal(lambda: read(SSE, sse(STARTED, TEXT[1], FINISHED), verify=True))
    refusal(lambda: read(SSE, sse(STARTED), verify=True), kind=agui_wire.TruncatedError)


def test_a_page_does_not_pass_for_an_empty_stream():
    with pytest.raises(agui_wire.Error, match="text/html"):
        read("text/html", b"<p>Sign in</p>\n\n")
    assert read("text/plain", sse(*RUN)) == RUN
    assert read(agui_wire.SSE, b": nothing\n\n") == []
