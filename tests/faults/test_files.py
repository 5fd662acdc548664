"""Damaged session files and exports."""

import json
import random

import pytest

from omni_daemon.engines import registry
from omni_daemon.engines.base import Target
from omni_daemon.engines.opencode import writer
from omni_protocol.messages import Attachment, Message, Text, Thinking, ToolCall, ToolResult
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.import_ import Import
from omni_protocol.requests.show import Show
from tests.support.driver import launch_for
from tests.support.mangling import mangled

FILES = 100
IMAGE = Attachment("image/png", "iVBORw0KGgo=")
HISTORY = [
    Message("user", (IMAGE, Text("look"))),
    Message("assistant", (Thinking("hm", "signed"), Text("so"), ToolCall("c1", "Bash", {"a": 1}))),
    Message("tool", (ToolResult("c1", (Text("out"), IMAGE)),)),
    Message("assistant", (Text("done"),)),
]


def sound_file(omni, form):
    if form == "opencode":  # It hands over to a database, so this is an export.
        history = registry.adapter_for(form).adapt(HISTORY, Target()).messages
        records = writer.records(history, session_id="ses_1", cwd="/", agent="build", model="a/b")
        return [json.dumps({"info": {"id": "ses_1"}, "messages": records}).encode()]
    if form in registry.VENDORS:
        adapter = registry.adapter_for(form)
        (omni.sealed.bin / "pi").touch(0o755)  # It is looked for, but never run.
        handed = adapter.hand_over(
            launch_for(adapter, omni.sealed), adapter.adapt(HISTORY, Target()).messages
        )
        return handed.file.read_bytes().splitlines(keepends=True)
    (source := omni.project / "source").write_bytes(b"".join(sound_file(omni, "claude")))
    omni("import", source)
    omni("edit-history", "--plan", "-", stdin="trim 0\npick 1-3")
    return [json.dumps(json.loads(omni("export", "--format", form))).encode()]


@pytest.mark.parametrize("form", [*registry.VENDORS, "omni", "openai", "anthropic"])
def test_a_damaged_file_is_refused_or_becomes_a_session_that_works(omni, form):
    lines, dice, paths = sound_file(omni, form), random.Random(form), []
    for number in range(FILES):
        copy, at = list(lines), dice.randrange(len(lines))
        copy[at] = mangled(copy[at], dice)
        (path := omni.project / f"{number}.json").write_bytes(b"".join(copy))
        paths.append(str(path))
    daemon = omni.connect()
    results = daemon.call(Import(files=tuple(paths), again=True)).files
    assert [each for each in results if each.problem and each.problem.kind == "internal"] == []
    sessions = [each.session for each in results if each.session]
    assert len(sessions) > FILES // 10
    for session in sessions:
        daemon.call(Show(session=session))
        context = daemon.call(GetContext(session=session)).messages
        parts = [part for message in context for part in message.parts]
        calls = [part.id for part in parts if isinstance(part, ToolCall)]
        assert sorted(calls) == sorted(p.call_id for p in parts if isinstance(p, ToolResult))
