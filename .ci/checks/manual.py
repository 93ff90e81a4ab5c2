"""Checks the manual: its snippets, its links and its length.

Usage: manual.py PROGRAM PAGE...

Each shell snippet that calls the program must succeed, and each Rust snippet must be a doctest.
Every relative link must resolve, in these pages and in the repository's other Markdown files.

A snippet runs in a folder of its own, which has the files that the manual speaks of. Its ports are
replaced by free ones, and an agent or a gateway is started for it unless it starts its own.
"""

import contextlib
import http.server
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`[^`]*`")
# The target of `[text](target)`, or of a definition `[text]: target`.
LINK = re.compile(r"(?:\]\(|^\[[^]]+\]: +)([^\s)]+)", re.MULTILINE)
HEADING = re.compile(r"^#+ +(.*)", re.MULTILINE)

# The pages must have fewer words than this in all, as `wc -w` counts them.
WORD_LIMIT = 15_000

# The servers listen on free ports, the official codec has its known failures, and timing is brief.
PRELUDE = r"""
set -euo pipefail
agui-wire() {
  case $* in
    serve*) "$PROGRAM" "$@" --listen "$AGENT_PORT" ;;
    gateway*) "$PROGRAM" "$@" --listen "$GATEWAY_PORT" ;;
    parity*known-failures*) "$PROGRAM" "$@" ;;
    parity*) "$PROGRAM" parity --known-failures "$OFFICIAL/known-failures.txt" "${@:2}" ;;
    bench*) "$PROGRAM" bench run.sse --time 1ms "${@:2}" ;;
    *) "$PROGRAM" "$@" ;;
  esac
}
curl() { command curl --fail-with-body --noproxy '*' "$@"; }
await() { until (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; do kill -0 $!; sleep 0.05; done; }
TOKEN=demo
OFFICIAL=$ROOT/interop/adapters/typescript
ln -s "$ROOT/corpus" .
cp corpus/traces/pydanticai-tools.sse run.sse
cp corpus/traces/pydanticai-tools.bin run.bin
echo '{"threadId":"t","runId":"r","messages":[]}' >request.json
printf '#!/bin/sh\nexec node "%s"\n' "$OFFICIAL/adapter.mjs" >adapter
echo 'import os; os.execv("adapter", ["adapter"])' >adapter.py
printf '#!/bin/sh\nexec "%s" run "$@"\n' "$PROGRAM" >client
chmod +x adapter client
"""

REWRITES = [
    (r"^cargo run --release --(?= )", "agui-wire"),
    # .ci/run and its other checks run these.
    (r"^cargo (test|install).*", ""),
    (r"--random \d+", "--random 100 --seed 1"),
    (r"\[…\]", "[]"),
    (r"\bURL\b", "http://127.0.0.1:8000/"),
]

SERVERS = [
    ("gateway", "8080", "--upstream http://127.0.0.1:8000 --resumable --single-user"),
    ("serve", "8000", "run.sse"),
]


class Receiver(http.server.BaseHTTPRequestHandler):
    """Takes whatever a webhook delivers."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


def run(snippet: str, program: Path, receiver_port: int) -> str | None:
    """What a snippet printed, if it failed."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        ports = {"8000": one.getsockname()[1], "8080": two.getsockname()[1], "9000": receiver_port}
    for command, port, arguments in SERVERS:
        if f":{port}" in snippet and f"agui-wire {command}" not in snippet:
            snippet = f"agui-wire {command} {arguments} &\n{snippet}"
        snippet = re.sub(rf"agui-wire {command} .*&.*", rf"\g<0>\nawait {ports[port]}", snippet)
    # A port that is not in the table fails here, so no snippet reaches a stranger's server.
    snippet = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[port[0]]), snippet)
    variables = {
        "PROGRAM": str(program),
        "ROOT": str(ROOT),
        "AGENT_PORT": str(ports["8000"]),
        "GATEWAY_PORT": str(ports["8080"]),
    }
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        shell = subprocess.Popen(
            ["bash", "-c", PRELUDE + snippet],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(timeout=300)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        if shell.wait() == 0:
            return None
        output.seek(0)
        return f"{snippet}\n{output.read()[-2000:].decode(errors='replace')}"


def doctested_pages() -> set[Path]:
    return {
        (file.parent / path).resolve()
        for file in (ROOT / "src").rglob("*.rs")
        for path in re.findall(r'doc = include_str!\("(.*?)"\)', file.read_text("utf-8"))
    }


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page: Path) -> Iterator[str]:
    """The anchors that GitHub gives a page's headings. A repeated one gets a number."""
    seen: Counter[str] = Counter()
    for heading in HEADING.findall(prose(page)):
        text = re.sub(r"\]\(.*?\)", "", heading)
        anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page: Path) -> Iterator[str]:
    for link in LINK.findall(CODE_SPAN.sub("code", prose(page))):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists():
            yield f"{page}: the link {link} names no file"
        elif url.fragment and target.suffix == ".md" and url.fragment not in anchors(target):
            yield f"{page}: the link {link} names no heading"


def markdown_files() -> set[Path]:
    names = subprocess.check_output(["git", "ls-files", "*.md"], cwd=ROOT, text=True)
    return {ROOT / name for name in names.splitlines()}


def main(program: Path, *pages: Path) -> None:
    receiver = http.server.HTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    doctested, faults, ran = doctested_pages(), [], 0
    for page in pages:
        for label, snippet in FENCE.findall(page.read_text("utf-8")):
            if label == "" or label.startswith(("rs", "rust")):
                if label not in ("rust", "rust,no_run") or page not in doctested:
                    faults.append(f"{page}: no doctest compiles this:\n{snippet}")
            elif label in ("sh", "bash", "shell", "console"):
                for pattern, replacement in REWRITES:
                    snippet = re.sub(pattern, replacement, snippet, flags=re.MULTILINE)
                if re.search(r"\b(agui-wire|curl) ", snippet):
                    ran += 1
                    if output := run(snippet, program, receiver.server_port):
                        faults.append(f"{page}: this failed:\n{output}")
    for page in sorted(markdown_files().union(pages)):
        faults += broken_links(page)
    words = sum(len(page.read_text("utf-8").split()) for page in pages)
    if words >= WORD_LIMIT:
        faults.append(f"the manual has {words} words, and must have fewer than {WORD_LIMIT}")
    print(f"ran {ran} shell snippets, in a manual of {words} words")
    if faults or not ran:
        sys.exit("\n\n".join(faults))


main(*(Path(argument).resolve() for argument in sys.argv[1:]))
