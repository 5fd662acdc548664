"""What a large import costs."""

import json
import random
import sysconfig
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import psutil

from omni_daemon.mock_model.network import leave_network
from omni_protocol.events import Delta
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.send import Send
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni, until
from tests.support.transcripts import ClaudeFile

MB = 1_000_000
TOTAL = 1000 * MB
LARGEST_FILE = 50 * MB
DELTA_SECONDS = 0.1
WHEN = "2025-03-01T00:00:00.000Z"


def turns(dice):
    """A prompt, a tool's output and a reply, cut from the standard library's source."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(path.read_text("utf-8") for path in files)
    while True:
        sizes = (200, min(int(dice.lognormvariate(7.5, 1.2)), 100_000), 600)
        yield [source[(start := dice.randrange(len(source))) : start + size] for size in sizes]


def write_claude(sealed, exchanges):
    file = ClaudeFile(sealed.env, sealed.project)
    for number, (prompt, output, reply) in enumerate(exchanges):
        file.say("user", f"Look: {prompt}")
        file.call(f"c{number}")
        file.result(f"c{number}", output)
        file.say("assistant", f"So: {reply}")
        yield file.path


def write_codex(sealed, exchanges):
    thread = str(uuid.uuid4())
    path = sealed.home / f".codex/sessions/rollout-2025-03-01T00-00-00-{thread}.jsonl"
    header = {"id": thread, "timestamp": WHEN, "cwd": str(sealed.project)}
    append(path, [{"type": "session_meta", "payload": header}])
    for number, (prompt, output, reply) in enumerate(exchanges):
        items = [
            {"role": "user", "content": [{"type": "input_text", "text": f"Look: {prompt}"}]},
            {"type": "function_call", "call_id": f"c{number}", "name": "shell", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{number}", "output": output},
            {"role": "assistant", "content": [{"type": "output_text", "text": f"So: {reply}"}]},
        ]
        line = {"timestamp": WHEN, "type": "response_item"}
        yield append(path, [line | {"payload": {"type": "message"} | item} for item in items])


def write_gemini(sealed, exchanges):
    session = str(uuid.uuid4())
    path = sealed.home / f".gemini/tmp/project/chats/session-2025-03-01T00-00-{session[:8]}.jsonl"
    append(path, [{"sessionId": session, "projectHash": "0", "startTime": WHEN}])
    for number, (prompt, output, reply) in enumerate(exchanges):
        call = {"id": f"c{number}", "name": "run_shell_command"}
        result = [{"functionResponse": call | {"response": {"output": output}}}]
        records = [
            {"type": "user", "content": [{"text": f"Look: {prompt}"}]},
            {"type": "gemini", "content": "", "toolCalls": [call | {"args": {}, "result": result}]},
            {"type": "gemini", "content": f"So: {reply}"},
        ]
        yield append(path, [{"id": str(uuid.uuid4()), "timestamp": WHEN} | r for r in records])


def append(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path


def write_transcripts(sealed, total):
    """Returns the size of each file and how many messages there are. Each engine has a huge one."""
    dice, sizes, messages = random.Random(1), [], 0
    exchanges = turns(dice)
    largest = min(LARGEST_FILE, total // 20)
    while sum(sizes) < total:
        number = len(sizes)
        wanted = largest if number < 3 else min(dice.lognormvariate(12.5, 1.4), largest)
        for path in (write_claude, write_codex, write_gemini)[number % 3](sealed, exchanges):
            messages += 4
            if (size := path.stat().st_size) >= wanted:
                break
        sizes.append(size)
    return sizes, messages


@contextmanager
def streaming(omni):
    """Gives a list that fills with the arrival times of another session's deltas."""
    daemon, arrivals, done = omni.connect(), [], threading.Event()
    session = daemon.call(Send(text="SLOW 100000", new=True, follow=True)).session.id

    def listen():
        while not done.is_set():
            until(daemon, Delta)
            arrivals.append(time.monotonic())

    until(daemon, Delta)
    (listener := threading.Thread(target=listen)).start()
    yield arrivals
    done.set()
    listener.join()
    daemon.call(Interrupt(session=session))


def measure(omni, name, *words):
    """Memory is that of the client, the daemon and its children, with shared pages counted once."""
    with streaming(omni) as arrivals, open(omni.sealed.root / "output", "w") as output:
        began, peak, daemon = time.monotonic(), 0, psutil.Process(omni.pid)
        client = omni.start(*words, stdout=output, stderr=output)
        while client.poll() is None:
            with suppress(psutil.Error):
                everyone = (psutil.Process(client.pid), daemon, *daemon.children(recursive=True))
                peak = max(peak, sum(process.memory_full_info().pss for process in everyone))
            time.sleep(0.05)
        seconds = time.monotonic() - began
    assert client.returncode == 0
    delays = sorted(max(b - a - DELTA_SECONDS, 0) * 1000 for a, b in pairwise(arrivals)) or [0]
    late = f"{delays[len(delays) * 99 // 100]:.0f} ms | {delays[-1]:.0f} ms"
    print(f"| {name} | {seconds:.1f} s | {peak / MB:.0f} MB | {late} |", flush=True)


def main():
    leave_network()
    with ControlledModel() as model, seal(model.url) as sealed:
        omni = Omni(sealed, model)
        try:
            sizes, messages = write_transcripts(sealed, TOTAL)
            held = f"{len(sizes):,} files, {messages:,} messages"
            print(f"\n### Import of {sum(sizes) / MB:,.0f} MB: {held}\n")
            print("| Command | Time | Peak memory | Delay of a stream, p99 | Worst |")
            print("|---|---|---|---|---|")
            measure(omni, "`import --all`", "import", "--all")
            imported = [each for each in omni.json("ls") if each["engine"] != "chat"]
            assert sum(each["message_count"] for each in imported) == messages
            measure(omni, "`import --all` again", "import", "--all")
            largest = max(imported, key=lambda each: each["message_count"])
            name = f"`export` of {largest['message_count']:,} messages"
            measure(omni, name, "export", largest["id"], "-o", "export.json")
        finally:
            omni.close()
