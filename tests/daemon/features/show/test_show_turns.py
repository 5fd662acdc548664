"""Ranges and turns."""

import pytest

from omni_daemon.history.tokens import tokens_of
from omni_protocol.errors import OmniError
from omni_protocol.messages import Clear, Message, ToolCall
from omni_protocol.requests.new import New
from omni_protocol.requests.show import ListTurns, Show
from omni_protocol.settings import Settings
from tests.support.messages import prompt, reply, result, texts


@pytest.fixture
async def history(run, tmp_path):
    """Its turns are 0-1, 2-6 and 7."""
    write = ToolCall("a", "Write", {"file_path": f"{tmp_path}/src/a.py", "content": "x"})
    messages = [
        *(prompt("one"), reply("1")),
        prompt("Implement the following plan:\n\n# Two"),
        Message("assistant", (write, ToolCall("b", "Read", {"file_path": "b.py"}))),
        *(result("a"), result("b", "word " * 100), prompt("a hook says", synthetic=True)),
        prompt("three"),
    ]
    run.id = (await run.call(New(settings=Settings(engine="demo")))).session.id
    entries = [*messages[:2], Clear(), *messages[2:]]
    await run.daemon.update(run.id, lambda writer: list(map(writer.append, entries)))
    return messages


@pytest.mark.parametrize("written, start, end", [("1-2", 1, 3), ("5-", 5, 8), ("0-0", 0, 1)])
async def test_a_range_has_both_its_ends(run, history, written, start, end):
    shown = await run.call(Show(session=run.id, message=written))
    assert texts(shown.messages) == texts(history[start:end])


async def test_a_range_past_the_end_is_refused(run, history):
    with pytest.raises(OmniError, match="no message 8"):
        await run.call(Show(session=run.id, message="4-8"))


async def test_a_turn_has_its_prompt_calls_and_files(run, history):
    turns = (await run.call(ListTurns(session=run.id))).turns
    assert [(t.first, t.last, t.prompt, t.calls, t.files, t.behind) for t in turns] == [
        (0, 1, "one", 0, [], "clear"),
        (2, 6, "Two", 2, ["src/a.py"], None),
        (7, 7, "three", 0, [], None),
    ]


async def test_a_turns_tokens_are_split_by_who_wrote_them(run, history):
    [turn] = (await run.call(ListTurns(session=run.id, messages="3"))).turns
    sizes = list(map(tokens_of, history))
    split = turn.prompt_tokens, turn.reply_tokens, turn.tool_tokens
    assert split == (sizes[2] + sizes[6], sizes[3], sizes[4] + sizes[5])


@pytest.mark.parametrize(
    "fields, numbers",
    [
        ({"last": 2}, [2, 3]),
        ({"last": 1, "before": 7}, [2]),
        ({"before": 2}, [1]),
        ({"before": 0}, []),
        ({"last": 0}, []),
        ({"messages": "1-2"}, [1, 2]),
        ({"messages": "4-5", "before": 4}, [2]),
    ],
)
async def test_a_page_of_turns_keeps_their_numbers(run, history, fields, numbers):
    turns = (await run.call(ListTurns(session=run.id, **fields))).turns
    assert [turn.number for turn in turns] == numbers
