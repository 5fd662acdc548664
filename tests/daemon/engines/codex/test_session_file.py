"""Reading Codex's session files, and writing one for its own interface."""

import json

import pytest
import trio
from msgspec.structs import replace

from omni_daemon.engines.codex.client import open_server
from omni_daemon.engines.codex.compaction import zstd
from omni_daemon.engines.codex.reader import SUMMARY_OPENING
from omni_daemon.mock_model.items import flatten
from omni_protocol.messages import Compaction, Message, Note, ToolCall
from tests.support.codex import (
    CODEX,
    IMAGE,
    MCP_SERVER,
    assert_model_got_context,
    assistant,
    configure,
    result,
    user,
)
from tests.support.driver import drive, launch_for
from tests.support.terminal import ENGINE_SCREEN, Terminal

TIME = "2026-02-03T04:05:06.000Z"


def said(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def record(kind, payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def item(payload):
    return record("response_item", payload)


def header(**fields):
    return record("session_meta", {"id": "one", "timestamp": TIME, "cwd": "/app"} | fields)


def save(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path


def messages(conversation):
    return [entry for entry in conversation.entries if isinstance(entry, Message)]


def context_of(conversation):
    context = []
    for entry in conversation.entries:
        if isinstance(entry, Compaction):
            context = list(entry.replacement)
        elif isinstance(entry, Message):
            context.append(entry)
    return context


LEGACY = [
    header(),
    item(said("user", "<environment_context>…</environment_context>")),
    record("turn_context", {"model": "gpt-5"}),
    item(said("user", "half \ud83d")),
    record("event_msg", {"type": "user_message", "message": "half"}),
    item({"type": "function_call", "call_id": "a", "name": "shell", "arguments": '{"n": 1}'}),
    item({"type": "function_call", "call_id": "b", "name": "shell", "arguments": "{oops"}),
    item({"type": "function_call_output", "call_id": "a", "output": "A"}),
    item({"type": "function_call_output", "call_id": "b", "output": {"content": "B"}}),
    item({"type": "function_call_output", "call_id": "nobody", "output": "C"}),
    item({"type": "ghost_snapshot"}),
    item({"type": "message", "role": "user"}),
    item(said("user", "<user_shell_command>ls</user_shell_command>")),
    item(said("assistant", "In short.")),
    record("compacted", {"message": SUMMARY_OPENING + "In short."}),
    item(said("user", "a mistake")),
    item(said("assistant", "Oh.")),
    record("event_msg", {"type": "thread_rolled_back", "num_turns": 1}),
    record("event_msg", {"type": "turn_aborted"}),
    record("event_msg", {"type": "thread_name_updated", "thread_name": "Shells"}),
]


def test_a_legacy_rollout_gives_its_live_history_and_counts_the_rest(tmp_path):
    conversation = CODEX.read(save(tmp_path / "old.jsonl", *LEGACY))
    prompt, reply, first, second, command, compaction, note = conversation.entries
    assert (prompt.text, prompt.literal, prompt.synthetic) == ("half \ufffd", True, False)
    assert prompt.time == 1770091506
    assert reply.calls == [ToolCall("a", "shell", {"n": 1}), ToolCall("b", "shell", "{oops")]
    assert (reply.model, first.text, second.text, command.synthetic) == ("gpt-5", "A", "B", True)
    assert compaction.replacement[0] == prompt
    assert compaction.replacement[1].text == SUMMARY_OPENING + "In short."
    assert isinstance(note, Note)
    assert (conversation.title, conversation.cwd, conversation.source_id) == (
        "Shells",
        "/app",
        "one",
    )
    assert conversation.skipped == {
        "instructions from Codex": 1,
        "tool result without a call": 1,
        "ghost_snapshot item": 1,
        "damaged line": 1,
        "message that was rolled back": 2,
    }


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("windows.jsonl", lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")),
        ("spaced.jsonl", lambda data: b"\n" + data.replace(b"\n", b"\n\n")),
        ("torn.jsonl", lambda data: data + b'{"timestamp": "2026-02-03T04:0'),
        ("packed.jsonl.zst", zstd.compress),
    ],
)
def test_how_a_file_was_saved_changes_no_message_or_id(tmp_path, name, change):
    clean = save(tmp_path / "clean.jsonl", *LEGACY)
    (tmp_path / name).write_bytes(change(clean.read_bytes()))
    assert CODEX.read(tmp_path / name).entries == CODEX.read(clean).entries


def test_the_flat_form_is_read_and_other_files_are_not(tmp_path):
    lines = [{"id": "flat", "timestamp": TIME}, {"record_type": "state"}, said("user", "Hi")]
    conversation = CODEX.read(save(tmp_path / "flat.jsonl", *lines, said("assistant", "Hello")))
    assert [message.text for message in conversation.entries] == ["Hi", "Hello"]
    assert not conversation.skipped
    for other in ([], [[1]], [{"type": "user", "id": "x", "timestamp": TIME}], [{"id": "x"}]):
        assert CODEX.read(save(tmp_path / "other.jsonl", *other)) is None


@pytest.mark.parametrize("base", ["gone", "one"])
def test_a_missing_or_circular_base_is_a_warning(tmp_path, base):
    first = header(history_base={"thread_id": base, "end_ordinal_exclusive": 12})
    conversation = CODEX.read(save(tmp_path / "rollout-one.jsonl", first, item(said("user", "Hi"))))
    assert len(conversation.entries) == 1 and "first 12 records" in conversation.warnings[0]


def test_session_files_leave_out_subagents_and_other_directories(tmp_path):
    own = save(tmp_path / "sessions/2026/rollout-1.jsonl", header())
    archived = save(tmp_path / "archived_sessions/rollout-2.jsonl", header(id="two", cwd="/b"))
    save(own.with_name("rollout-3.jsonl"), header(id="three", source={"subagent": "review"}))
    env = {"CODEX_HOME": str(tmp_path)}
    assert list(CODEX.session_files(env)) == [own, archived]
    assert list(CODEX.session_files(env, "/b")) == [archived]


async def test_what_codex_saved_is_read_as_its_model_saw_it(model, sealed):
    configure(sealed, 'sandbox_mode = "danger-full-access"')
    launch = launch_for(CODEX, sealed)
    ended, endings = trio.open_memory_channel(1)

    async def handle(incoming):
        if incoming.method == "turn/completed":
            await ended.send(incoming.params["turn"]["id"])

    async def turn(text):
        await server.call("turn/start", threadId=thread, input=[{"type": "text", "text": text}])
        return await endings.receive()

    async with open_server(CODEX.command(launch.config, launch.env), launch) as server:
        server.handle = handle
        thread = (await server.call("thread/start"))["thread"]["id"]
        await turn("first")
        await server.call("thread/compact/start", threadId=thread)
        await endings.receive()
        await turn('THINK TOOL exec text("a".repeat(9e4), 1)')
        await server.call("thread/revert", threadId=thread, beforeTurnId=await turn("dropped"))
        await server.call("thread/name/set", threadId=thread, name="Counting")
        await turn("<environment_context> typed by hand")
        await turn("last")

    (path,) = CODEX.session_files(sealed.env, str(sealed.project))
    conversation = CODEX.read(path)
    context = context_of(conversation)
    assert [each.text for each in conversation.entries[:2]] == ["first", "echo: first"]
    assert conversation.entries[2].replacement[0] == conversation.entries[0]
    assert (conversation.title, conversation.model) == ("Counting", model.last.model)
    typed = context.pop(-4)
    assert typed.text == "<environment_context> typed by hand" and not typed.synthetic
    assert flatten(context[:-1]) == model.last.items
    assert context[-1].request_tokens == model.last.tokens
    async with drive(CODEX, sealed, context) as driver:
        await driver.turn("carry on")
        assert_model_got_context(model, driver)


HISTORY = [
    user("<environment_context> is my topic", IMAGE),
    assistant("First reply.", ToolCall("toolu_1", "Bash", {"command": "ls"}), engine="claude"),
    result("toolu_1", "z" * 200_000, is_error=True),
    assistant("Second reply.", model="opus"),
    assistant("Third reply."),
    user("A summary.", synthetic=True),
]


def test_a_handover_reads_back_as_it_was_written(sealed):
    handover = CODEX.hand_over(launch_for(CODEX, sealed, system="Be kind."), HISTORY)
    conversation = CODEX.read(handover.file)
    assert (conversation.system, conversation.skipped) == ("Be kind.", {})
    assert [flatten([each]) for each in conversation.entries] == [flatten([m]) for m in HISTORY]
    for read, written in zip(conversation.entries, HISTORY, strict=True):
        assert replace(read, parts=()) == replace(written, parts=())
    assert conversation.entries[2].result.is_error

    thread = conversation.source_id
    reverted = header(id=thread, history_base={"thread_id": thread, "end_ordinal_exclusive": 5})
    save(handover.file.with_stem(f"{handover.file.stem}_2"), reverted, item(said("user", "Anew")))
    assert [each.text for each in CODEX.read(handover.file).entries] == [HISTORY[0].text, "Anew"]


@pytest.mark.slow
def test_codex_resumes_a_handover_with_no_more_permission(model, sealed):
    configure(
        sealed,
        'sandbox_mode = "danger-full-access"',
        f"[mcp_servers.own]\ncommand = {json.dumps(MCP_SERVER.command)}\n"
        f"args = {json.dumps(MCP_SERVER.args)}\n"
        f'[projects."{sealed.project}"]\ntrust_level = "trusted"',
    )
    (sealed.home / ".codex/rules").mkdir()
    rule = 'prefix_rule(pattern=["touch"], decision="allow")'
    (sealed.home / ".codex/rules/default.rules").write_text(rule)
    history = [user("First prompt.", IMAGE), *HISTORY[1:]]
    settings = {"model": "gpt-6-sol", "thinking": "low", "system": "Be kind."}
    launch = launch_for(CODEX, sealed, permissions="read-only", **settings)
    handover = CODEX.hand_over(launch, history)

    command = [*handover.command, "RUN touch made"]
    with Terminal(command, sealed.env, sealed.project, **ENGINE_SCREEN) as screen:
        screen.see("result:")
        # Codex folds the middle of each turn: here two replies and the call between them.
        for words in ("First prompt.", "3 previous messages", "Third reply.", "A summary."):
            screen.see(words)
        screen.see("Read-only file system")
    assert not list(sealed.project.iterdir())
    request = model.last
    assert (request.model, request.body["reasoning"]["effort"]) == ("gpt-6-sol", "low")
    assert "Be kind." in request.system
    read = messages(CODEX.read(handover.file))
    assert [each.id for each in read[: len(history)]] == [each.id for each in history]
    assert flatten(read[: len(history) + 3]) == request.items
