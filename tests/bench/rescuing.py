"""`edit-history --native` on each of a folder's Claude Code sessions, and `auto_import`'s cost."""

import json
import re
import subprocess
import time
import uuid
from contextlib import closing
from statistics import median

from omni_daemon.engines.claude.paths import project_folder
from omni_daemon.mock_model import flatten
from tests.bench.place import installed
from tests.bench.usage import SESSIONS, claude_sessions, write_sessions
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni

_CWD = re.compile(r'"cwd": ?"(?:[^"\\]|\\.)*"')


def _seconds(action, *arguments):
    began = time.monotonic()
    action(*arguments)
    return time.monotonic() - began


def _real(items):
    """Claude Code makes up a reply when it resumes a turn that was cut short."""
    return [each for each in items if each.content != "No response requested."]


def rescue(omni, text):
    """Prints the time, once the real program has gone on from the result."""
    folder = project_folder(omni.env, str(omni.project))
    folder.mkdir(parents=True, exist_ok=True)
    text = _CWD.sub(f'"cwd":{json.dumps(str(omni.project))}', text)
    (original := folder / f"{uuid.uuid4()}.jsonl").write_text(text)
    began = time.monotonic()
    said = omni("edit-history", "--native", "--trim-over", "2000")
    seconds = time.monotonic() - began
    resume = [omni.sealed.bin / "claude", "-c", "--print", "Go on."]
    subprocess.run(resume, env=omni.sealed.env, cwd=omni.project, input=b"", capture_output=True)
    # The scripted model refuses a real signature at first, and Claude Code tries without it.
    assert omni.model.last.status == 200 and original.read_text() == text
    got, context = omni.model.last.items, omni.transcript(command="context").messages
    assert _real(got) == _real(flatten(context[:-1]))
    print(f"  {len(text) / 1e6:.1f} MB in {seconds:.2f} s: {said}")


def listing(omni, texts):
    write_sessions(omni.sealed.home, texts)
    omni("import", "--all")
    for setting in ("false", "true"):
        omni.configure(top=f"auto_import = {setting}")
        seconds = median(_seconds(omni, "ls") for _ in range(9))
        print(f"  ls with {SESSIONS} more files and auto_import = {setting}: {seconds:.3f} s")


def main(folder):
    texts = list(claude_sessions(folder))
    print("Rescuing, with the daemon running")
    with ControlledModel() as model, seal(model.url) as sealed:  # noqa: SIM117
        with closing(Omni(sealed, model, installed() / "omni")) as omni:
            omni("daemon", "start")
            for text in texts:
                rescue(omni, text)
            listing(omni, texts)
