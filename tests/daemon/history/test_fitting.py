from omni_daemon.history.fitting import after_cut, cut_to_fit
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
    assert cut_to_fit(history, 1000, None) == Cut(history[-14].id, 1000)


def test_a_last_turn_that_fits_with_no_room_to_grow_is_kept_untrimmed():
    history = [*turn(500), *turn(900)]
    assert cut_to_fit(history, 1000, None) == Cut(history[2].id, 1000)


def test_a_turn_that_is_too_large_has_its_output_trimmed_no_more_than_needed():
    history = [prompt("read"), call("c"), result("c", "x" * 100_000)]
    assert cut_to_fit(history, 5000, None) == Cut(history[0].id, 5000, trim_to=8000)


def test_if_no_trim_is_enough_only_the_prompt_is_sent():
    question = prompt("next")
    assert cut_to_fit(turn(5000), 1000, question) == Cut(question.id, 1000)


def test_a_cut_that_starts_after_the_history_lets_nothing_through():
    assert after_cut(turn(10), Cut("later", 1000)) == []


def test_reasoning_does_not_survive_a_cut():
    answer = reply("b", Thinking("hm", "signed"))
    assert after_cut([answer], Cut(answer.id, 1000))[0].parts == (Text("b"),)
