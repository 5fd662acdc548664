"""Claude Code's own session files: reading them, finding them and writing one for `omni open`."""

import json
import tracemalloc
from itertools import pairwise

import trio

from omni_daemon.mock_model import THOUGHT, flatten, sign
from omni_protocol.messages import Compaction, Message, Note, Thinking, ToolCall
from tests.support.claude import CLAUDE, PIXEL, reply, result, user
from tests.support.driver import launch_for


def line(uuid, parent, kind, content, reply_id=None, **fields):
    message = {"role": kind, "content": content}
    if kind == "assistant":
        message |= {"id": reply_id or f"msg_{uuid}", "model": "claude-opus-5-6"}
    common = {"sessionId": "s1", "cwd": "/work", "timestamp": "2026-01-01T00:00:00.000Z"}
    return {
        "type": kind,
        "uuid": uuid,
        "parentUuid": parent,
        "message": message,
        **common,
        **fields,
    }


def chat(*texts):
    """Each text is also its line's uuid."""
    return [
        line(text, parent, ("user", "assistant")[number % 2], text)
        for number, (parent, text) in enumerate(pairwise((None, *texts)))
    ]


def call(call_id):
    return [{"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": call_id}}]


def output(call_id, text):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]


def boundary(uuid, after, **metadata):
    links = {"uuid": uuid, "parentUuid": None, "logicalParentUuid": after}
    return {"type": "system", "subtype": "compact_boundary", "compactMetadata": metadata, **links}


def encoded(lines):
    return "".join(json.dumps(each) + "\n" for each in lines).encode()


def read(tmp_path, content):
    path = tmp_path / "session.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else encoded(content))
    return CLAUDE.read(path)


def texts(entries):
    return [entry.text for entry in entries if isinstance(entry, Message)]


def test_the_live_branch_keeps_every_parallel_result(tmp_path):
    lines = [
        *chat("ask", "answer", "regret", "regretted"),
        line("again", "answer", "user", "again"),
        line("c1", "again", "assistant", call("one"), "msg_both"),
        line("r1", "c1", "user", output("one", "first")),
        line("c2", "c1", "assistant", call("two"), "msg_both"),
        line("c3", "c2", "assistant", call("three"), "msg_both"),
        line("r3", "c3", "user", output("three", "third")),
        line("r2", "c2", "user", output("two", "second")),
        line("sub", None, "user", "a subagent's task", isSidechain=True),
        line("end", "r2", "assistant", "done"),
        {"type": "ai-title", "aiTitle": "Guessed"},
        {"type": "custom-title", "customTitle": "Chosen"},
    ]
    found = read(tmp_path, lines)
    assert texts(found.entries) == [
        "ask",
        "answer",
        "again",
        "",
        "first",
        "third",
        "second",
        "done",
    ]
    assert [each.id for each in found.entries[3].calls] == ["one", "two", "three"]
    assert found.skipped == {"line of an abandoned branch": 2, "line of a subagent": 1}
    assert (found.source_id, found.title, found.cwd) == ("s1", "Chosen", "/work")
    assert (found.engine, found.model, found.warnings) == ("claude", "claude-opus-5-6", [])
    assert {message.time for message in found.entries} == {1767225600}
    assert len({message.id for message in found.entries}) == len(found.entries)
    assert (
        read(tmp_path, [*lines, line("more", "end", "user", "more")]).entries[:-1] == found.entries
    )


def test_typed_lines_are_told_from_the_engines_own(tmp_path):
    queued = {"type": "queued_command", "prompt": "typed meanwhile", "commandMode": "prompt"}
    lines = [
        line("1", None, "user", "/typed @this"),
        line("2", "1", "user", "<command-message>skill</command-message>"),
        line("3", "2", "user", "A skill's text", isMeta=True),
        line("4", "3", "user", "A job ended", origin={"kind": "task-notification"}),
        {"type": "attachment", "uuid": "5", "parentUuid": "4", "attachment": queued},
        line("6", "5", "assistant", "API Error: 500", isApiErrorMessage=True),
    ]
    *messages, note = read(tmp_path, lines).entries
    typed = ["/typed @this", "skill", "typed meanwhile"]
    assert [m.own_text for m in messages if not m.synthetic] == typed
    assert messages[1].parts[-1].text == "A skill's text"
    assert [message.literal for message in messages] == [True] * 4
    assert note == Note("error", "API Error: 500")


def test_a_command_that_claude_ran_itself_becomes_notes_in_plain_words(tmp_path):
    lines = [
        *chat("one", "ONE"),
        line("1", "ONE", "user", "<local-command-caveat>Ignore.</local-command-caveat>"),
        line("2", "1", "user", "<command-name>/model</command-name>"),
        line("3", "2", "user", "<local-command-stdout>Kept</local-command-stdout>"),
    ]
    _, reply, *notes = read(tmp_path, lines).entries
    assert (reply.text, notes) == ("ONE", [Note("command", "/model"), Note("command", "Kept")])


def test_a_compaction_keeps_the_past_and_names_what_stays(tmp_path):
    for metadata, kept in (
        ({"preservedMessages": {"uuids": ["two", "TWO"]}}, 2),
        ({"preservedSegment": {"headUuid": "TWO", "tailUuid": "TWO"}}, 1),
        ({}, 0),
    ):
        lines = [
            *chat("one", "ONE", "two", "TWO"),
            boundary("b", "TWO", **metadata),
            line("s", "b", "user", "summary", isCompactSummary=True),
            line("three", "s", "user", "three"),
        ]
        *past, compaction, last = read(tmp_path, lines).entries
        assert texts([*past, last]) == ["one", "ONE", "two", "TWO", "three"]
        summary, *rest = compaction.replacement
        assert (summary.text, summary.synthetic, rest) == ("summary", True, past[4 - kept :])

    cut_off = read(tmp_path, [*chat("one", "ONE"), boundary("b", "ONE")])
    assert not any(isinstance(entry, Compaction) for entry in cut_off.entries)


def test_a_broken_or_circular_chain_loses_nothing(tmp_path):
    lines = chat("one", "ONE", "two", "TWO")
    lines[2]["parentUuid"] = "gone"
    found = read(tmp_path, lines)
    assert texts(found.entries) == ["one", "ONE", "two", "TWO"]
    assert "1 place" in found.warnings[0]
    assert "2 earlier" in found.warnings[0]

    lines[2]["parentUuid"] = "TWO"
    assert texts(read(tmp_path, lines).entries) == ["one", "ONE", "two", "TWO"]


def test_a_file_without_links_is_read_in_order(tmp_path):
    bare = [{"type": each["type"], "message": each["message"]} for each in chat("a", "b", "a")]
    found = read(tmp_path, bare)
    assert texts(found.entries) == ["a", "b", "a"]
    assert len({message.id for message in found.entries}) == 3


def test_damage_costs_only_what_is_damaged(tmp_path):
    clean = encoded(chat("caf\u00e9 \u2028", "half \ud83d"))
    expected = read(tmp_path, clean).entries
    assert texts(expected) == ["caf\u00e9 \u2028", "half \ufffd"]
    for saved in (b"\xef\xbb\xbf" + clean, clean.replace(b"\n", b"\r\n\r\n"), clean.rstrip()):
        found = read(tmp_path, saved)
        assert (found.entries, found.skipped) == (expected, {})
    torn = read(tmp_path, clean + b'42\n{"type":"user","message":"?"}\n{"type":"user","mess')
    assert (torn.entries, torn.skipped) == (expected, {"damaged line": 3})


def test_records_that_share_a_line_are_all_read(tmp_path):
    lines = [{"parentUuid": None} | each for each in chat("caf\u00e9", "ONE", "two", "TWO")]
    one, two, three, four = (json.dumps(each, ensure_ascii=False).encode() for each in lines)
    found = read(tmp_path, one + two + b"\n\0\0" + three + b"\n" + four[:40] + four + b"\n")
    assert texts(found.entries) == ["caf\u00e9", "ONE", "two", "TWO"]
    assert found.skipped == {"damaged line": 1}


def test_a_reply_has_the_count_of_its_request(tmp_path):
    prompt, answer = chat("one", "ONE")
    answer["message"]["usage"] = {"input_tokens": 3, "cache_read_input_tokens": 40}
    counts = [entry.request_tokens for entry in read(tmp_path, [prompt, answer]).entries]
    assert counts == [None, 43]


def test_other_files_are_not_taken_for_sessions(tmp_path):
    codex = [{"type": "response_item", "payload": {"type": "message", "role": "user"}}]
    gemini = [{"sessionId": "s", "projectHash": "p"}, {"id": "1", "type": "user", "content": "hi"}]
    chat_file = json.dumps([{"role": "user", "content": "message"}], indent=2).encode()
    for content in (codex, gemini, chat_file, b"", b"\x89PNG\0"):
        assert read(tmp_path, content) is None


def test_memory_follows_what_is_kept(tmp_path):
    bulk = {"type": "api-request-blob", "message": {"role": "user", "content": "x" * 100_000}}
    path = tmp_path / "big.jsonl"
    path.write_bytes(encoded([*chat("one", "ONE"), *[bulk] * 200]))
    tracemalloc.start()
    try:
        assert texts(CLAUDE.read(path).entries) == ["one", "ONE"]
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()


async def test_a_history_handed_over_is_resumed_and_comes_back_with_the_new_turn(model, sealed):
    thought = Thinking(THOUGHT, sign("anthropic", THOUGHT))
    context = [
        user("look", PIXEL),
        reply(
            thought,
            "Running.",
            ToolCall("c", "shell", {}),
            engine="claude",
            model="claude-opus-5-6",
        ),
        result("c", "output"),
        user("omni wrote this", synthetic=True),
        reply("done", engine="codex", model="gpt-5"),
    ]
    launch = launch_for(CLAUDE, sealed, permissions="read-only", system="PRIVATE RULES")
    handover = CLAUDE.hand_over(launch, context)
    assert CLAUDE.read(handover.file).entries == context
    assert "PRIVATE" not in " ".join(handover.command)

    place = {"cwd": sealed.project, "env": sealed.env, "capture_stdout": True}
    await trio.run_process([*handover.command, "--print"], stdin=b"next", **place)
    assert model.last.items == flatten([*context, user("next")])
    assert "PRIVATE RULES" in model.last.system
    assert not {"Bash", "Write", "Edit"} & set(model.last.tools)
    back = CLAUDE.read(handover.file).entries
    assert (back[:5], texts(back[5:])) == (context, ["next", "echo: next"])


async def test_the_clis_own_sessions_are_found_by_directory(model, sealed):
    # The first two share a folder, and the name of the last one is cut.
    folders = [sealed.project / name for name in ("a b \U0001f600", "a/b/--", "long" * 60)]
    for folder in folders:
        folder.mkdir(parents=True)
        command = [sealed.bin / "claude", "--print"]
        await trio.run_process(command, stdin=b"RUN echo hi", cwd=folder, env=sealed.env)
    assert len(list(CLAUDE.session_files(sealed.env))) == 3
    for folder in folders:
        (path,) = CLAUDE.session_files(sealed.env, str(folder))
        found = CLAUDE.read(path)
        assert (found.cwd, found.source_id, found.skipped) == (str(folder), path.stem, {})
        assert texts(found.entries) == ["RUN echo hi", "", "hi", "result: hi"]
