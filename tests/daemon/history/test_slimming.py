import sys

import pytest
from msgspec.structs import replace

from omni_daemon.engines.tool_work import work_of
from omni_daemon.history import plan, slim_timing
from omni_daemon.history.budget import Recipient
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.masks import ref_of, with_masks
from omni_daemon.history.outline import context_tokens
from omni_daemon.history.plan_text import Layout, render
from omni_daemon.history.rewrite import rewrite
from omni_daemon.history.slim_pass import Slimmer
from omni_daemon.history.slimming import slim_of
from omni_daemon.history.tokens import NEUTRAL, total_tokens
from omni_protocol.errors import OmniError
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Cut,
    Message,
    Note,
    Opaque,
    Slim,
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
    return [at for at, each in enumerate(messages) if note and each.id in named(note.slim)]


def named(slim):
    return {*slim.masked, *slim.edits}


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
        "content": f"[masked by omni: 100 lines, ref {ref_of(history[3].id)}]",
    }
    assert context[4].text == "[masked by omni: done]"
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
    once = with_masks(history, ids)
    assert ["Use tabs." in each.text for each in once[1:4:2]] == [True, False]
    assert "\nfirst " in once[5].text and once[5].text.endswith(" last") and once[5].result.is_error
    assert "Read output, image/png" in once[6].text
    assert with_masks(once, ids) == once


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


def test_a_slim_of_what_a_summary_covers_says_why_it_does_nothing():
    history = [*step("Read", file_path="a"), Compaction((prompt("summary"),)), *recent()]
    (notice,) = applied("slim", history, range(2))[0].notices
    assert "gets no tool output of these messages" in notice


def test_a_plan_says_which_sizes_are_those_of_masked_originals():
    result, _ = applied("slim", [*step("Read", file_path="a"), *recent()])
    text = render([*result.rows, *outline(prompt("more"))], "v", Layout())
    assert "not of their masks ----\n# Turn" in text and "behind" not in text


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


def test_old_steps_without_words_are_folded_into_the_result_before_them():
    history = [
        prompt("go"),
        *step("Bash", "started job 7", command="serve"),
        *step("Grep", f"{LONG}\n<system-reminder>Tabs.</system-reminder>", pattern="x", path="src"),
        *step("Edit", "The file has been updated.", file_path="a", old_string=LONG),
        *step("Bash", "no such file", is_error=True, command=f"cat {LONG}", description="Show"),
        *step("Bash", "job 8", command=f"cat {LONG}"),
        *step("Edit", "updated", file_path="a", old_string="x"),
    ]
    grep, edit, failed, again = (ref_of(each.id) for each in history[3:11:2])
    history += recent()
    context = context_of(*history, note := slim_of(history, work_of))
    start = f"cat {LONG}"[:40]
    assert [part.text for part in context[2].result.content] == [
        "started job 7",
        f"[masked by omni: then Grep x src, ref {grep}]\n<system-reminder>Tabs.</system-reminder>\n"
        f"[masked by omni: then Edit a, ref {edit}]\n"
        f"[masked by omni: then Bash {start}…, failed, ref {failed}]\nno such file\n"
        f"[masked by omni: then Bash {start}…, ref {again}]\njob 8",
    ]
    assert context[3:] == history[11:] and note.slim.tokens == total_tokens(context)
    assert slim_of(context, work_of) is None


def test_a_step_is_not_folded_if_the_model_or_its_engine_needs_more_than_a_line():
    def with_part(part):
        call, result = step("Bash", command=str(part))
        return [replace(call, parts=(part, *call.parts)), result]

    staying = [
        *step("Bash", command="after the prompt"),
        *with_part(Text("Now this.")),
        *with_part(Opaque({"state": {"planning": True}})),
        *step("mcp__tracker__open"),
        *step("Read", file_path="a", offset=2),
        *step("Read", "File unchanged since last read.", file_path="a", offset=2),
    ]
    going = [*step("Read", file_path="a", offset=1), *with_part(Opaque({"state": {"labels": []}}))]
    history = [prompt("go"), *staying[:2], *going, *staying[2:], *recent()]
    assert set(slim_of(history, work_of).slim.folded) == {each.id for each in going}


def test_a_second_slim_folds_what_holds_folds_and_knows_the_size_that_it_leaves():
    first = [prompt("go"), *recent(1), *step("Read", file_path="a"), *step("Bash", "7", command="")]
    first += recent()
    entries = [*first, slim_of(first, work_of), *step("Read", file_path="a"), *recent()]
    note = slim_of(context_of(*entries), work_of)
    context = context_of(*entries, note)
    assert context[2].text.count("then ") == 12 and "]\n7\n[" in context[2].text
    assert note.slim.tokens == total_tokens(context)


def test_a_folded_step_comes_back_if_it_is_edited_or_a_cut_begins_with_it():
    history = [prompt("go"), *recent(3), prompt("more"), *recent()]
    _, entries = applied("slim", history)
    assert len(context_of(*entries)) == len(history) - 4
    result, edited = applied("pick 0-3\nedit 4\npick 5-27", entries, new_texts={4: "mine"})
    context = context_of(*edited)
    assert context[4].text.startswith("mine\n\n[masked by omni: then Bash recent 2")
    assert context_tokens(result.rows) == total_tokens(context)
    cut = Cut(first=history[5].id, window=sys.maxsize)
    assert context_of(*entries, cut)[0].id == history[5].id


def test_a_slim_that_was_stored_with_masks_alone_gives_the_words_that_it_always_gave():
    history = [*step("Read", file_path="a"), *step("Edit", file_path="a", old_string=LONG)]
    stored = Note("slim", "", slim=Slim(masked=tuple(each.id for each in history), tokens=0))
    _, read, edit, answer = context_of(*history, stored)
    assert read.text == f"[masked by omni: Read output, 100 lines, ref {ref_of(read.id)}]"
    assert answer.text == f"[masked by omni: Edit output, 100 lines, ref {ref_of(answer.id)}]"
    mask = f"{LONG[:40]}[masked by omni: 100 lines, ref {ref_of(edit.id)}]"
    assert edit.calls[0].input["old_string"] == mask


def test_a_warm_cache_is_given_up_once_the_old_outputs_have_cost_as_much():
    def pays(after, requests=20, in_turn=False, **cache):
        cache = slim_timing.Cache(requests=requests, **cache)
        return slim_timing.pays(50_000, after, cache, in_turn=in_turn)

    assert slim_timing.pays(50_000, 45_000, None) and not slim_timing.pays(50_000, 49_000, None)
    assert pays(45_000, uncached=50_000) and pays(45_000, 300) and not pays(45_000)
    assert pays(25_000) and not pays(25_000, requests=5)
    for dearer in ({"has_unmask": False}, {"seconds": 3600}, {"own_prompt": 40_000}):
        assert not pays(25_000, **dearer)
    assert pays(15_000, in_turn=True) and not pays(25_000, in_turn=True)


def test_the_cache_is_lost_to_time_to_another_engine_and_from_an_edit_on():
    def cache(chain, engine="claude", now=399):
        messages = derive(chain, engine, sys.maxsize).messages
        return slim_timing.cache_of(chain, messages, engine, NEUTRAL, now)

    early = reply("early", engine="claude", time=100)
    late = reply("late", engine="claude", time=100, request_tokens=9000)
    history = [prompt("go"), early, prompt("more"), late]
    chain = chained(*history)
    own_prompt, uncached = 9000 - total_tokens(history[:3]), total_tokens([late])
    assert cache(chain) == slim_timing.Cache(
        uncached=uncached, own_prompt=own_prompt, requests=2, has_unmask=False
    )
    assert cache(chain, now=401) is cache(chain, "codex") is None
    edited = [*chain[:2], *(ChainEntry(item.entry, False, 0) for item in chain[2:])]
    assert cache(edited).uncached == total_tokens(history[1:])
    slim = Note("slim", "", slim=Slim(masked=(), tokens=0))
    assert cache(chained(*history, slim)) is None
    assert cache(chained(*history[:2], slim, *history[2:])).requests == 1
    told = reply("", Opaque({"state": {"cache_seconds": 3600}}))
    assert [slim_timing.cache_seconds(each) for each in ([early], [told, early])] == [300, 3600]
