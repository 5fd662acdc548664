"""A new Claude Code does not overwrite what the user changed after the model saw a file."""

import time

import pytest
from msgspec.structs import replace

from omni_daemon.history.changes import edited, trimmed
from omni_daemon.history.pairing import paired
from omni_protocol.messages import Message, Text, ToolCall, ToolResult
from tests.support.claude import CLAUDE, exact_turn, reply, results, tool, user, wire, write_files
from tests.support.driver import drive

REFUSED = "File has been modified since read"


def append_to(*files):
    time.sleep(0.02)  # A file's time is only as fine as the kernel's tick.
    for file in files:
        file.write_text(file.read_text() + "mine\n")


async def overwrite(driver, model, files):
    """Returns the names of the files that Claude Code refused to overwrite."""
    events = await exact_turn(driver, model, " ;; ".join(f"WRITE {file} new" for file in files))
    answers = zip(files, results(events), strict=True)
    return [file.name for file, answer in answers if REFUSED in answer.content[0].text]


async def test_only_a_file_that_changed_since_the_model_saw_it_is_refused(model, sealed):
    names = ["read", "edited", "mentioned", "read-only-by-it", "edited-only-by-it"]
    write_files(sealed.project, dict.fromkeys(names, "one\n"))
    read, changed, _, also_read, also_changed = files = [sealed.project / name for name in names]
    calls = [tool("Read", file_path=str(file)) for file in (read, also_read)]
    calls += [
        tool("Edit", file_path=str(file), old_string="one", new_string="two")
        for file in (changed, also_changed)
    ]
    async with drive(CLAUDE, sealed, permissions="edits") as driver:
        await driver.turn("see @mentioned")
        await driver.turn(" ;; ".join(calls))
    prefix = wire(model.last)
    append_to(*files[:3])
    async with drive(CLAUDE, sealed, driver.context, permissions="edits") as driver:
        assert await overwrite(driver, model, files) == names[:3]
    assert wire(model.last)[: len(prefix)] == prefix


@pytest.mark.parametrize("is_imported_later", [False, True])
async def test_a_changed_result_or_a_foreign_call_guards_its_file(model, sealed, is_imported_later):
    names = ["trimmed", "edited", "dropped", "gemini", "codex"]
    write_files(sealed.project, dict.fromkeys(names, "one\n"))
    files = [sealed.project / name for name in names]
    if is_imported_later:
        append_to(*files)

    def exchange(engine, name, arguments):
        engine = None if is_imported_later else engine
        call = ToolCall(f"call_{len(context)}", name, arguments)
        answer = ToolResult(call.id, (Text("1\tone\n" * 500),))
        context.extend([reply(call, engine=engine), Message("tool", (answer,), engine=engine)])

    context = [user("look")]
    exchange("claude", "Read", {"file_path": str(files[0])})
    context[-1] = trimmed(context[-1], 20)
    exchange("claude", "Read", {"file_path": str(files[1])})
    context[-1] = edited(context[-1], "other words", "tool")
    exchange("claude", "Read", {"file_path": str(files[2])})
    context[-1] = replace(context[-1], role="user", parts=(Text("never mind"),))
    exchange("gemini", "read_file", {"file_path": "gemini"})
    exchange("codex", "apply_patch", "*** Begin Patch\n*** Add File: codex\n+one\n*** End Patch")
    if not is_imported_later:
        append_to(*files)
    async with drive(CLAUDE, sealed, paired(context)[0], permissions="edits") as driver:
        assert await overwrite(driver, model, files) == names
