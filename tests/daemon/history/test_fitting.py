import random

import pytest
from msgspec.structs import replace

from omni_daemon.history.fitting import after_cut, cut_to_fit
from omni_daemon.history.tokens import total_tokens
from omni_protocol.messages import Cut, Text, Thinking
from tests.support.messages import call, prompt, reply, result


def turn(tokens):
    return [prompt("x" * 2 * tokens), reply("y" * 2 * tokens)]


def test_a_history_that_fills_the_window_exactly_is_not_cut():
    assert cut_to_fit(turn(1000), 1000, None) is None


def test_the_next_prompt_counts_towards_the_window():
    assert cut_to_fit([*turn(500), *turn(500)], 1000, prompt("more")) is not None


def test_a_cut_keeps_whole_turns_and_leaves_room_to_grow():
    history = [message for _ in range(11) for message in turn(100)]
    assert cut_to_fit(history, 1000, None) == Cut(history[-12].id, 1000, task=(history[0].id,))


def test_a_last_turn_that_fits_with_no_room_to_grow_is_kept_untrimmed():
    history = [*turn(500), *turn(900)]
    assert after_cut(history, cut_to_fit(history, 1000, None))[-2:] == history[2:]


def test_a_turn_that_is_too_large_has_its_output_trimmed_no_more_than_needed():
    history = [prompt("read"), call("c"), result("c", "x" * 100_000)]
    assert cut_to_fit(history, 5000, None) == Cut(history[0].id, 5000, trim_to=8000)


def test_if_no_trim_is_enough_only_the_two_ends_of_the_task_are_sent():
    history = [prompt(f"start {'x' * 10_000} end"), reply("y" * 10_000)]
    task, notice = after_cut(history, cut_to_fit(history, 1000, prompt("next")))
    assert (task.text[:5], task.text[-3:], notice.synthetic) == ("start", "end", True)


def test_a_turn_of_too_many_steps_keeps_its_prompt_and_its_last_steps():
    steps = [step for n in range(50) for step in (call(f"c{n}"), result(f"c{n}", "ok"))]
    history = [prompt("the task"), reply("yes"), prompt("go on"), *steps]
    kept = after_cut(history, cut_to_fit(history, 1000, None))
    assert (kept[:2], kept[-10:]) == ([history[0], history[2]], steps[-10:])


def test_a_cut_keeps_the_summary_that_a_context_begins_with():
    summary = replace(prompt("so far"), synthetic=True)
    history = [summary, *(message for _ in range(11) for message in turn(100))]
    assert after_cut(history, cut_to_fit(history, 1000, None))[:2] == history[:2]


def test_a_second_cut_leaves_one_notice():
    history = [prompt("a"), prompt("b"), reply("c"), prompt("d")]
    once = after_cut(history, Cut(history[3].id, 9, task=(history[0].id, history[1].id)))
    twice = after_cut(once, Cut(history[1].id, 9, task=(history[0].id,)))
    assert [message.synthetic for message in twice] == [False, True, False, False]


@pytest.mark.parametrize("seed", range(20))
def test_cut_after_cut_always_fits_and_keeps_the_task_once(seed):
    dice, context = random.Random(seed), [prompt("the task"), reply("yes")]
    for number in range(30):
        question = prompt("q" * dice.choice([4, 400]))
        if cut := cut_to_fit(context, 1000, question):
            context = after_cut(context, cut)
        assert total_tokens([*context, question]) <= 1000
        assert context[0].text == "the task"
        assert len({message.id for message in context}) == len(context)
        output = result(f"c{number}", "x" * dice.choice([4, 900, 9000]))
        context += [question, call(f"c{number}"), output, reply("y" * dice.choice([4, 5000]))]


def test_a_cut_that_starts_after_the_history_lets_nothing_through():
    assert after_cut(turn(10), Cut("later", 1000)) == []


def test_reasoning_does_not_survive_a_cut():
    answer = reply("b", Thinking("hm", "signed"))
    assert after_cut([answer], Cut(answer.id, 1000))[0].parts == (Text("b"),)
