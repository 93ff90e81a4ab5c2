"""The agents of examples/python with the middleware, and the JavaScript clients."""

import importlib
import json
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, RUN, report, serving

from agui_wire import EXACT_PROTOBUF, PROTOBUF, SSE, EventEncoder


@pytest.fixture(scope="module", params=["pydantic_app", "langgraph_app"])
def url(request):
    sys.path.append(str(ROOT / "examples/python"))
    with serving(getattr(importlib.import_module("with_protobuf"), request.param)) as url:
        yield url


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """Our JavaScript package, built in a copy, since its own tests may be building it meanwhile."""
    folder = tmp_path_factory.mktemp("package") / "js"
    shutil.copytree(ROOT / "js", folder, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (folder / "node_modules").symlink_to(ROOT / "js/node_modules")
    subprocess.run(["npm", "run", "--silent", "build"], cwd=folder, check=True)
    return folder


def test_it_conforms_with_protobuf(url):
    checks = report("conform", "--require-protobuf", url)["checks"]
    # What these agents never send is skipped, and so is the pace of a run that is too quick.
    checks = [check for check in checks if not check["id"].endswith("/not-buffered")]
    skipped = {check["id"] for check in checks if check["outcome"] != "passed"}
    assert {id for id in skipped if not id.startswith("events/")} == {"thread/tool-result"}
    # A wildcard gets SSE on purpose, and LangGraph behaves as was usual before 1.0.
    older = {"sse/version", "protobuf/version", "input/unknown-part", "events/interrupts"}
    warned = {check["id"] for check in checks if check.get("warning")}
    assert warned - older == {"negotiation/wildcard", "negotiation/application-wildcard"}


def numbered(seen):
    """Each run has new ids and a new ticket, so those are numbered in their order."""
    numbers = {}
    varying = r"[0-9a-f]{8}-[0-9a-f-]{27}|pyd_ai_\w+|ticket \d+"
    return re.sub(
        varying, lambda it: str(numbers.setdefault(it[0], len(numbers))), json.dumps(seen)
    )


def test_both_clients_end_with_the_same_messages_and_state_on_both_bindings(package, url):
    command = ["node", ROOT / "python/tests/clients.mjs", package, url]
    runs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert [run.pop("mediaType") for run in runs] == [SSE, PROTOBUF, SSE, EXACT_PROTOBUF]
    assert len(runs[0]["messages"]) >= 2 and runs[0]["messages"][1]["toolCalls"]
    first, *others = (json.loads(numbered(run)) for run in runs)
    assert others == [first] * 3


def test_the_javascript_decoder_takes_no_body_for_an_empty_one(package):
    body = b"".join(map(EventEncoder(EXACT_PROTOBUF).encode, [*RUN, {"type": "NEWER"}]))
    command = ["node", ROOT / "python/tests/decoder.mjs", package]
    ran = subprocess.run(command, input=body, check=True, stdout=subprocess.PIPE)
    assert json.loads(ran.stdout) == [*RUN, {"type": "NEWER"}]
