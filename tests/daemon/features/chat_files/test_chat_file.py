import json
import os
import random
import stat

import pytest
from msgspec.structs import replace

from omni_daemon.features.chat_files import safe_write
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Attachment,
    Message,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    new_message_id,
)

OPENAI = """\
{
  "seed": 123456789012345678901234567890,
  "messages": [
    {
      "role": "system",
      "content": "Be brief."
    },
    {
      "role": "user",
      "content": "caf\\u00e9?",
      "weight": 1.10,
      "odd": [1e999, -0, NaN]
    },
    {
      "role": "assistant",
      "content": "Looking.",
      "refusal": null,
      "reasoning_details": [{"signature": "s"}],
      "tool_calls": [
        {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{\\"n\\":1.0}"}}
      ]
    },
    {"role": "tool", "tool_call_id": "a", "name": "f", "content": "half \\ud83d"},

    {"role": "developer", "content": [{"type": "text", "text": "In French."}]},
    {"role": "assistant", "content": "Oui."}
  ]
}
"""
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "s"}
LINKED = {"type": "image", "source": {"type": "url", "url": "https://example.invalid/a.png"}}
CACHED = {"cache_control": {"type": "ephemeral"}}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "f", "input": {"n": 2**70}}


def result(call_id, content, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


ANTHROPIC = {
    "system": [text("Be brief.")],
    "messages": [
        {"role": "user", "content": [LINKED, text("Look.", **CACHED)]},
        {"role": "assistant", "content": [THOUGHT, use("a"), use("b")], "id": "msg_1"},
        {
            "role": "user",
            "content": [result("a", [text("A")], **CACHED), result("b", "B"), text("And?")],
        },
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, text("Ok.")]},
    ],
}


def user(words):
    return Message("user", (Text(words),))


def reworded(message, words, role=None):
    """As an editor would: what is neither text nor a call is not carried over."""
    if message.result and not role:
        parts = (replace(message.result, content=(Text(words),)),)
    else:
        parts = (Text(words), *([] if role else message.calls))
    return replace(message, id=new_message_id(), parts=parts, role=role or message.role)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chat.json"


@pytest.fixture
def backups(tmp_path):
    return tmp_path / "backups"


def saved(path, content):
    if not isinstance(content, str | bytes):
        content = json.dumps(content, indent=2)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return ChatFile.read(path)


def edit(file, backups, index, words, role=None):
    messages = list(file.messages)
    old = messages[index]
    messages[index] = reworded(old, words, role)
    file.write(messages, backups, {messages[index].id: old.id})
    return json.loads(file.path.read_bytes())["messages"]


def test_a_file_reads_as_messages_whose_ids_outlast_its_growth(path, backups):
    file = saved(path, OPENAI)
    assert file.system == "Be brief.\n\nIn French."
    assert [(message.role, message.text, message.literal) for message in file.messages] == [
        ("user", "café?", True),
        ("assistant", "Looking.", False),
        ("tool", "half \ufffd", False),
        ("assistant", "Oui.", False),
    ]
    assert file.messages[1].calls == [ToolCall("a", "f", {"n": 1.0})]
    assert file.write(file.messages, backups) is None
    file.write([*file.messages, user("more")], backups)
    grown = ChatFile.read(path).conversation().entries
    assert [message.id for message in grown[:-1]] == [message.id for message in file.messages]


def test_an_edit_changes_only_its_own_words_and_later_signatures(path, backups):
    edit(saved(path, OPENAI), backups, 0, "thé?")
    signed = '      "reasoning_details": [{"signature": "s"}],\n'
    assert path.read_text() == OPENAI.replace("caf\\u00e9", "th\\u00e9").replace(signed, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "layout", [{"indent": 4}, {"indent": "\t"}, {}, {"separators": (",", ":")}], ids=str
)
def test_new_messages_take_the_files_layout(path, backups, layout, encoding):
    def spelled(*words):
        document = {"messages": [{"role": "user", "content": each} for each in words], "n": 1}
        lines = json.dumps(document, ensure_ascii=False, **layout)
        return lines.replace("\n", "\r\n").encode(encoding)

    file = saved(path, spelled("é"))
    file.write([*file.messages, user("ü")], backups)
    assert path.read_bytes() == spelled("é", "ü")


def test_one_of_several_results_is_edited_in_place(path, backups):
    file = saved(path, ANTHROPIC)
    assert [m.role for m in file.messages] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
        "assistant",
    ]
    assert edit(file, backups, 2, "short") == [
        *ANTHROPIC["messages"][:2],
        {
            "role": "user",
            "content": [result("a", [text("short")], **CACHED), result("b", "B"), text("And?")],
        },
        {"role": "assistant", "content": [text("Ok.")]},
    ]


def test_an_edit_keeps_the_blocks_that_omni_cannot_show(path, backups):
    file = saved(path, ANTHROPIC)
    assert "items: 1" in file.warnings()[0]
    first, second, *_ = edit(file, backups, 0, "See.")
    assert first["content"] == [LINKED, text("See.", **CACHED)]
    assert second == {"role": "assistant", "content": [use("a"), use("b")], "id": "msg_1"}


def test_a_new_role_sheds_the_fields_of_the_old_one(path, backups):
    records = edit(saved(path, OPENAI), backups, 1, "Mine.", role="user")
    assert records[2] == {"role": "user", "content": "Mine."}


def test_system_messages_stay_when_all_around_them_goes(path, backups):
    saved(path, OPENAI).write([user("anew")], backups)
    roles = [record["role"] for record in json.loads(path.read_text())["messages"]]
    assert roles == ["system", "developer", "user"]


@pytest.mark.parametrize(
    ("content", "roles"),
    [
        (OPENAI, ["assistant", "tool", "tool", "user", "assistant"]),
        (ANTHROPIC, ["assistant", "user", "assistant"]),
    ],
    ids=["openai", "anthropic"],
)
def test_a_reply_with_calls_is_written_in_the_files_form(path, backups, content, roles):
    file = saved(path, content)
    before = json.dumps(json.loads(path.read_text())["messages"])
    calls = (ToolCall("a", "shell", {"x": 1}), ToolCall("odd|id", "shell", {}))
    reply = [
        Message("assistant", (Thinking("hm", "other"), *calls), engine="claude"),
        Message("tool", (ToolResult("a", (Attachment("image/png", "AAAA"),)),)),
        Message("tool", (ToolResult("odd|id", (Text("two"),)),)),
        Message("assistant", (Text("Done."),)),
    ]
    file.write([*file.messages, *reply], backups)
    records = json.loads(path.read_text())["messages"]
    assert json.dumps(records[: -len(roles)]) == before
    assert [record["role"] for record in records[-len(roles) :]] == roles
    calling, first, second, *_ = ChatFile.read(path).messages[len(file.messages) :]
    ids = [part.id for part in calling.parts]
    assert ids == [first.result.call_id, second.result.call_id]
    assert not {"a", "odd|id"} & set(ids)
    assert "AAAA" in path.read_text()


def test_calls_without_ids_are_paired_by_order(path):
    calls = [{"function": {"name": name, "arguments": {"n": 1}}} for name in "fg"]
    results = [{"role": "tool", "content": name} for name in "fg"]
    calling, *answers = saved(path, [{"role": "assistant", "tool_calls": calls}, *results]).messages
    assert len({call.id for call in calling.calls}) == 2
    assert [call.id for call in calling.calls] == [answer.result.call_id for answer in answers]


def test_an_absent_file_is_created_private(path, backups):
    file = ChatFile.read(path)
    assert (file.exists, file.messages) == (False, [])
    assert file.write([user("hi")], backups) is None
    assert path.read_text() == json.dumps([{"role": "user", "content": "hi"}], indent=2) + "\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(OmniError, match="does not exist"):
        ChatFile.read(path.parent / "missing" / "chat.json").require_writable()


def test_link_and_mode_are_kept_and_backups_are_private_and_few(path, backups, monkeypatch):
    monkeypatch.setattr(safe_write, "BACKUPS_PER_FILE", 2)
    saved(path, [])
    path.chmod(0o664)
    link = path.with_name("link.json")
    link.symlink_to(path.name)
    copies = []
    for words in "abc":
        before = path.read_bytes()
        copies.append(ChatFile.read(link).write([user(words)], backups))
        assert copies[-1].read_bytes() == before
    assert link.is_symlink()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, copies[-1])] == [0o664, 0o600]
    assert sorted(backups.iterdir()) == copies[1:]


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_changed_meanwhile_is_left_alone(path, backups, existed):
    file = saved(path, OPENAI) if existed else ChatFile.read(path)
    path.write_text("[]")
    with pytest.raises(OmniError) as caught:
        file.write([user("hi")], backups)
    assert (caught.value.problem.kind, path.read_text()) == ("conflict", "[]")


def test_a_failed_write_leaves_the_file_and_no_litter(path, backups, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    file = saved(path, OPENAI)
    monkeypatch.setattr(os, "utime", full)
    with pytest.raises(OmniError, match="No space"):
        file.write([user("hi")], backups)
    assert path.read_text() == OPENAI
    assert set(path.parent.iterdir()) == {path, backups}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('[\n{"role": "user",}]', "line 2, column"),
        (b'[\n"caf\xe9"]', "line 2: the text is not UTF-8"),
        ('{"turns": []}', "no list of messages"),
        ("[\n[]]", "line 2, messages[0]"),
        ([{"role": "bot", "content": ""}], 'its role is "bot"'),
        ([{"role": "user", "text": "hi"}], 'no "content"'),
        ([{"role": "user", "content": 7}], "neither a string nor a list"),
        ([{"role": "user", "content": [text(None)]}], 'content[0] has no "text"'),
        ([{"role": "tool", "content": "x"}], "tool_call_id"),
        ([{"role": "assistant", "content": [use("a")]}, {"role": "tool"}], "mixes"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(path, content, words):
    with pytest.raises(OmniError) as caught:
        saved(path, content)
    problem = caught.value.problem
    assert problem.message.startswith(str(path))
    assert words in problem.message
    assert problem.hint


def test_a_huge_file_or_a_pipe_is_refused_unread(path):
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(OmniError, match="is over"):
        ChatFile.read(path)
    os.mkfifo(pipe := path.with_name("pipe"))
    with pytest.raises(OmniError, match="not a regular file"):
        ChatFile.read(pipe)


def gist(messages):
    return [(message.role, message.text, message.calls) for message in messages]


@pytest.mark.parametrize("content", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
def test_random_edits_read_back_as_they_were_made(path, backups, content):
    chance = random.Random(1)
    for _ in range(60):
        file = saved(path, content)
        messages, replaces = [], {}
        for old in file.messages:
            new = reworded(old, chance.choice(['"\\', "]},\r\n", "\u2028😀"]))
            replaces[new.id] = old.id
            messages += chance.choice([[old], [old], [new], [], [old, user("new")]])
        if chance.random() < 0.3:
            chance.shuffle(messages)
        file.write(messages, backups, replaces)
        after = ChatFile.read(path)
        assert (gist(after.messages), after.system) == (gist(messages), file.system)
        for index, message in enumerate(after.messages):
            if any(isinstance(part, Thinking) for part in message.parts):
                assert gist(after.messages[:index]) == gist(file.messages[:index])


def mangled(value, chance):
    if chance.random() < 0.03:
        return chance.choice([None, 1, "", "text", "tool", [], {}, [None], [[]], {"type": []}])
    if isinstance(value, dict):
        return {key: mangled(item, chance) for key, item in value.items() if chance.random() > 0.02}
    return [mangled(item, chance) for item in value] if isinstance(value, list) else value


def test_a_mangled_file_is_refused_or_can_be_rewritten(path, backups):
    chance, read = random.Random(2), 0
    for _ in range(200):
        document = mangled(chance.choice([json.loads(OPENAI), ANTHROPIC]), chance)
        try:
            file = saved(path, json.dumps(document))
        except OmniError:
            continue
        read += 1
        new = [chance.choice([old, reworded(old, "new")]) for old in file.messages]
        file.write(new, backups, {n.id: old.id for n, old in zip(new, file.messages, strict=True)})
        assert [m.text for m in ChatFile.read(path).messages if m.text] == [
            m.text for m in new if m.text
        ]
    assert 25 < read < 200
