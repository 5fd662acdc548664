import sys

import pytest
from msgspec.structs import replace

from omni_daemon.engines.tool_work import work_of
from omni_daemon.history import plan, slim_timing
from omni_daemon.history.budget import Recipient
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.masks import ref_of, slimmed
from omni_daemon.history.outline import context_tokens
from omni_daemon.history.rewrite import rewrite
from omni_daemon.history.slim_pass import Slimmer
from omni_daemon.history.slimming import slim_of
from omni_daemon.history.tokens import total_tokens
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Message,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    new_message_id,
)
from tests.support.messages import chained, outline, prompt, reply, texts

LONG = "a line\n" * 100


def step(name, output=LONG, is_error=False, **given):
    call = ToolCall(new_message_id(), name, given)
    result = ToolResult(call.id, (Text(output),), is_error)
    return [Message("assistant", (call,), engine="claude"), Message("tool", (result,))]


def recent(count=10):
    return [each for n in range(count) for each in step("Bash", command=f"recent {n}")]


def masked(*messages):
    note = slim_of(messages, work_of)
    return [at for at, each in enumerate(messages) if note and each.id in note.slim.masked]


def context_of(*entries):
    return derive(chained(*entries), "claude", sys.maxsize).messages


def applied(text, entries, scope=None, new_texts=None):
    rows = outline(*entries)
    parsed, slimmer = plan.parse(text, rows, scope), Slimmer(describe=work_of)
    result = rewrite(rows, parsed, new_texts or {}, lambda row: entries[row.key], None, slimmer)
    return result, [result.load(row) for row in result.rows]


def test_words_and_recent_work_stay_and_each_mask_says_what_it_was():
    said = reply(LONG, Thinking("hm", "signed"), engine="claude")
    write = step("Write", "ok", file_path="/long" * 50, content=LONG)
    history = [prompt(LONG), *step("Read", file_path="a"), *write, said, *recent()]
    context = context_of(*history, slim_of(history, work_of))
    assert (
        context[2].text == f"[masked by omni: Read output, 100 lines, ref {ref_of(history[2].id)}]"
    )
    assert context[3].calls[0].input == {
        "file_path": "/long" * 50,
        "content": f"{LONG[:40]}[masked by omni: 100 lines, ref {ref_of(history[3].id)}]",
    }
    assert context[5] == replace(said, parts=(Text(LONG),))
    assert context[:2] + context[6:] == history[:2] + history[6:]
    assert slim_of(context, work_of) is None


def test_the_recent_work_is_limited_in_size_but_the_last_step_stays():
    huge = [step("Bash", LONG * 40, command=name) for name in "ab"]
    assert masked(prompt("go"), *huge[0], *huge[1], prompt("more")) == [2]
    assert masked(prompt("go"), *huge[1], prompt("more"), prompt("other things")) == [2]


def test_superseded_reads_and_repeats_go_even_if_they_are_recent():
    history = [
        *step("Read", file_path="a", offset=5),
        *step("Bash", command="make", description="First"),
        *step("Read", file_path="b"),
        *step("Edit", file_path="c", old_string=LONG, new_string="x"),
        *step("Read", file_path="a"),
        *step("Bash", command="make", description="Again"),
        *step("Read", "File unchanged since last read.", file_path="b"),
        *step("Edit", file_path="c", old_string=LONG, new_string="y"),
    ]
    assert masked(*history) == [1, 3]


def test_the_plan_the_users_answers_and_open_errors_stay():
    history = [
        *step("ExitPlanMode", plan=f"old {LONG}"),
        *step("ExitPlanMode", plan=LONG),
        *step("AskUserQuestion"),
        *step("Bash", is_error=True, command="fixed"),
        *step("Bash", is_error=True, command="open"),
        *step("exec_command", f"Process exited with code 2\n{LONG}", cmd="open"),
        *step("Bash", "passed", command="fixed"),
    ]
    assert masked(*history, *recent()) == [0, 1, 7]


def test_a_mask_keeps_the_ends_of_an_error_and_what_the_engine_appended():
    appended = "\n<system-reminder>Use tabs.</system-reminder>"
    history = [*step("Read", LONG + appended), *step("Read", LONG + appended)]
    history += step("Bash", f"first {LONG} last", is_error=True)
    picture = ToolResult(history[0].calls[0].id, (Attachment("image/png", "AAAA"),))
    history.append(Message("tool", (picture,)))
    ids = {each.id for each in history}
    once = slimmed(history, ids)
    assert ["Use tabs." in each.text for each in once[1:4:2]] == [True, False]
    assert "\nfirst " in once[5].text and once[5].text.endswith(" last") and once[5].result.is_error
    assert "Read output, image/png" in once[6].text
    assert slimmed(once, ids) == once


def test_an_encrypted_summary_and_later_reasoning_outlive_a_slim():
    summary = Message("user", (Opaque({"encrypted": "x"}),), engine="claude", synthetic=True)
    history = [*step("Read", file_path="a"), *recent()]
    later = reply("later", Thinking("hm", "signed"), engine="claude")
    context = context_of(Compaction((summary,)), *history, slim_of(history, work_of), later)
    assert (context[0], context[-1]) == (summary, later)


def test_a_history_that_is_too_large_is_slimmed_before_it_is_cut():
    turns = [[prompt(f"task {n}"), *step("Bash", command=str(n)), reply("done")] for n in range(60)]
    history = [each for turn in turns for each in turn]

    def fitted(window):
        return derive(chained(*history), "claude", window, None, Recipient(describe_call=work_of))

    roomy, tight = fitted(total_tokens(history) // 2), fitted(total_tokens(history) // 5)
    assert roomy.new_slim and not roomy.new_cut and len(roomy.messages) == len(history)
    assert roomy.messages == context_of(*history, roomy.new_slim)
    assert tight.new_slim and tight.new_cut and tight.messages[0].text == "task 0"
    assert not fitted(sys.maxsize).new_slim


def test_the_plans_slim_adds_one_entry_and_keeps_to_its_range():
    history = [prompt("go"), *step("Read", file_path="a"), *step("Read", file_path="b"), *recent()]
    result, entries = applied("slim", history)
    assert (result.summary, result.shared) == ("masked 2 tool outputs", len(history))
    assert context_tokens(result.rows) == total_tokens(context_of(*entries))
    assert [*applied("slim", history, range(3))[0].masked] == [2]
    assert not applied("slim", entries)[0].changed


def test_a_slim_comes_before_a_prompt_that_a_retry_would_send():
    history = [*step("Read", file_path="a"), *recent(), prompt("unanswered")]
    assert [row.kind for row in applied("slim", history)[0].rows[-2:]] == ["slim", "user"]


def test_a_later_plan_leaves_masked_all_but_what_it_edits():
    history = [each for name in "abcd" for each in step("Read", name + LONG, file_path=name)]
    _, entries = applied("slim", [*history, *recent()])
    text = 'replace "aa line" "x"\npick 0-2\ntrim 3\npick 4\nedit 5\ndrop 6-7\npick 8-27'
    result, entries = applied(text, entries, new_texts={5: LONG})
    context = context_of(*entries)
    assert [text.startswith("[masked") for text in texts(context[1:6:2])] == [True, True, False]
    assert context_tokens(result.rows) == total_tokens(context)


@pytest.mark.parametrize("text", ["slim 3", "slim\nreplay 0\npick 1"])
def test_a_slim_line_with_an_index_or_a_replay_is_refused(text):
    with pytest.raises(OmniError, match="line 1: slim"):
        applied(text, [prompt("go"), reply("done")])


def test_a_warm_cache_is_given_up_only_for_a_large_gain():
    def pays(after, uncached, is_first=False):
        return slim_timing.pays(50_000, after, uncached=uncached, is_first=is_first)

    assert pays(45_000, None) and pays(45_000, 50_000) and not pays(49_000, None)
    assert pays(10_000, 0) and not pays(45_000, 0)
    assert pays(25_000, 0) and not pays(25_000, 0, is_first=True)


def test_the_cache_is_lost_to_time_to_another_engine_and_from_an_edit_on():
    early, late = (reply(text, engine="claude", time=100) for text in ("early", "late"))
    chain = chained(prompt("go"), early, prompt("more"), late)
    assert slim_timing.uncached_tokens(chain, "claude", since=99) == 0
    assert slim_timing.uncached_tokens(chain, "claude", since=101) is None
    assert slim_timing.uncached_tokens(chain, "codex", since=99) is None
    edited = [*chain[:2], *(ChainEntry(item.entry, False, 0) for item in chain[2:])]
    assert slim_timing.uncached_tokens(edited, "claude", 99) == total_tokens([prompt("more"), late])
    told = reply("", Opaque({"state": {"cache_seconds": 3600}}))
    assert [slim_timing.cache_seconds(each) for each in ([early], [told, early])] == [300, 3600]
