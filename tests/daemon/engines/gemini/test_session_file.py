"""Reading Gemini's session files, and finding them."""

import json
from hashlib import sha256

import pytest

from omni_daemon.engines.gemini.adapter import GeminiAdapter
from omni_daemon.engines.gemini.paths import Follower
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

GEMINI = GeminiAdapter()
HEADER = {"sessionId": "s1", "projectHash": "h", "startTime": "2026-01-01T00:00:00.000Z"}
NEW_YEAR = 1767225600
OPENING = "<session_context>\nThis is the Gemini CLI.\n- **Workspace Directories:**\n  - /work\n"


def user(record_id, *content, **fields):
    parts = [{"text": each} if isinstance(each, str) else each for each in content]
    return {"id": record_id, "type": "user", "content": parts, **fields}


def reply(record_id, text, **fields):
    return {"id": record_id, "type": "gemini", "content": text, "model": "gemini-3", **fields}


def response(call_id, **body):
    return {"functionResponse": {"id": f"ls__{call_id}", "name": "ls", "response": body}}


def call(call_id, **fields):
    return {"id": f"ls__{call_id}", "name": "ls", "args": {"path": "."}, **fields}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in (HEADER, *records)).encode()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "session").write_bytes(data)
        return GEMINI.read(tmp_path / "session")

    return read


def texts(messages):
    return [message.text for message in messages]


TOOL_TURN = [
    user("env", OPENING),
    user("u1", "look", "<hook_context>x</hook_context>", timestamp="2026-01-01T00:00:05Z"),
    reply("g1", ""),
    reply(
        "g1",
        "Looking.",
        thoughts=[{"subject": "Plan", "description": "List it."}],
        toolCalls=[call("a"), call("b", result=[response("b", output="b.txt")])],
    ),
    user(
        "r1",
        response("a", error="denied"),
        response("b", output="b.txt"),
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
    ),
    reply("g2", "Done."),
]


def test_a_session_becomes_messages_with_its_title_directory_and_times(read):
    conversation = read(lines(*TOOL_TURN, {"$set": {"summary": "Looking around"}}))
    prompt, looking, denied, listed, done = conversation.entries
    assert (prompt.parts, prompt.literal, prompt.time) == ((Text("look"),), True, NEW_YEAR + 5)
    assert looking.parts == (
        Thinking("**Plan**\nList it."),
        Text("Looking."),
        ToolCall("a", "ls", {"path": "."}),
        ToolCall("b", "ls", {"path": "."}),
        Opaque({"hook_context": "x"}, about=prompt.id),
    )
    assert denied.result == ToolResult("a", (Text("denied"),), is_error=True)
    assert listed.result.content == (Text("b.txt"), Attachment("image/png", "AAAA"))
    assert (done.engine, done.model) == ("gemini", "gemini-3")
    assert (conversation.title, conversation.cwd) == ("Looking around", "/work")
    assert (conversation.source_id, conversation.model) == ("s1", "gemini-3")
    assert not conversation.skipped


def test_ids_stay_as_a_session_grows_and_differ_between_sessions(read):
    early, late = (
        [message.id for message in read(lines(*records)).entries]
        for records in (TOOL_TURN[:4], TOOL_TURN)
    )
    assert len(early) == 3 and set(early) < set(late)
    other = read(lines(*TOOL_TURN).replace(b'"s1"', b'"s2"'))
    assert not {message.id for message in other.entries} & set(late)


@pytest.mark.parametrize(
    "save",
    [
        lambda records: b"\xef\xbb\xbf" + lines(*records).replace(b"\n", b"\r\n"),
        lambda records: b"\n" + lines(*records).rstrip(),
        lambda records: lines({"$set": {"messages": records}}),
        lambda records: json.dumps(HEADER | {"messages": records}).encode(),
        lambda records: json.dumps(HEADER | {"messages": records}, indent=2).encode("utf-8-sig"),
        lambda records: json.dumps(
            HEADER | {"lastUpdated": "", "messages": records}, indent=200, sort_keys=True
        ).encode(),
    ],
)
def test_every_way_of_saving_it_reads_the_same(read, save):
    assert read(save(TOOL_TURN)) == read(lines(*TOOL_TURN))


def test_what_is_left_out_is_counted(read):
    data = lines(
        user("u1", "/stats"),
        {"id": "i1", "type": "info", "content": "Update available"},
        user("u2", "/etc/hosts, half \ud83d"),
        reply("g1", "draft"),
        user("u3", "cancelled"),
        {"$patch": {"updates": [{"id": "g1", "content": [{"text": "yes"}]}], "removeIds": ["u3"]}},
        user("u4", "rewound"),
        reply("g2", "too"),
        {"$rewindTo": "u4"},
        user("r1", response("nobody", output="")),
        {"novel": 1},
    )
    conversation = read(data + b'{"id": "torn", "type": "us')
    assert texts(conversation.entries) == ["/etc/hosts, half \ufffd", "yes"]
    assert conversation.skipped == {
        "command": 1,
        "status line": 1,
        "cancelled or rewound message": 3,
        "tool result without a call": 1,
        "unknown record": 1,
        "damaged line": 1,
    }


def test_messages_are_imported_as_they_were_before_gemini_shortened_and_merged_them(read):
    masked = [response("a", error="denied"), response("b", output="<tool_output_masked>")]
    updates = [user("env", OPENING, "look"), {"id": "r1", "content": masked}]
    patch = {"updates": updates, "removeIds": ["u1"], "orderIds": ["env", "g1", "r1", "g2"]}
    assert read(lines(*TOOL_TURN, {"$patch": patch})) == read(lines(*TOOL_TURN))


def test_each_compression_keeps_the_transcript_and_the_ids_of_what_it_carries_over(read):
    def compression(n, removed):
        return [
            user(f"summary{n}", f"summary {n}"),
            reply(f"thanks{n}", "Got it. Thanks for the additional context!"),
            user(f"u2-{n}", "two"),
            reply(f"g2-{n}", "second"),
            {"$patch": {"removeIds": removed}},
        ]

    turns = [user("u1", "one"), reply("g1", "first"), user("u2", "two"), reply("g2", "second")]
    once = compression(1, ["u1", "g1", "u2", "g2"])
    twice = compression(2, ["summary1", "thanks1", "u2-1", "g2-1"])
    *before, first, second, after = read(lines(*turns, *once, *twice, user("u3", "three"))).entries
    assert texts([*before, after]) == ["one", "first", "two", "second", "three"]
    for n, compaction in enumerate([first, second], 1):
        assert isinstance(compaction, Compaction)
        summary, _, *kept = compaction.replacement
        assert (summary.text, summary.synthetic, kept) == (f"summary {n}", True, before[2:])


def test_other_files_are_not_claimed_and_a_damaged_one_is_named(read):
    assert read(b"") is None
    assert read(json.dumps({"sessionId": "x", "text": '"projectHash": 1'}).encode()) is None
    with pytest.raises(OmniError, match="damaged Gemini session"):
        read(json.dumps(HEADER | {"messages": TOOL_TURN}, indent=2).encode()[:-30])


def test_session_files_are_found_by_directory_without_copies_or_caches(tmp_path):
    env, root = {"HOME": "/nowhere", "GEMINI_CLI_HOME": str(tmp_path)}, tmp_path / ".gemini/tmp"
    old = sha256(b"/work").hexdigest()
    wanted = ["work/chats/session-1.jsonl", f"{old}/chats/session-2.json"]
    unwanted = ["session-1.json", "session-omni-3.jsonl", "s1/agent.jsonl"]
    others = ["other/chats/session-4.jsonl", *(f"work/chats/{name}" for name in unwanted)]
    for name in (*wanted, *others):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(lines(user("u1", "hi")))
    (root / "work/.project_root").write_text("/work")
    assert list(GEMINI.session_files(env, "/work")) == [root / name for name in wanted]
    assert len(list(GEMINI.session_files(env))) == 3
    assert GEMINI.read(root / wanted[0]).cwd == "/work"


def test_a_live_file_is_followed_through_half_a_line_and_a_deletion(tmp_path):
    path = tmp_path / "live"
    path.write_bytes(b"one\ntw")
    follower = Follower(path)
    assert follower.new_lines() == [b"one"]
    with path.open("ab") as file:
        file.write(b"o\n")
    path.unlink()
    path.write_bytes(b"three\n")
    assert follower.new_lines() == [b"two", b"three"]
    follower.close()
