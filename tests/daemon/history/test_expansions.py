import pytest

from omni_daemon.features.send.submit import make_prompt
from omni_daemon.history.expansions import still_wanted, to_send_again
from omni_protocol.messages import Expansion, Message, Text

FILE = Text("hello", "src/a.txt", Expansion(engine="claude", before=True, record={}))
COMMAND = Text("Greet Ada", "/greet Ada", Expansion(engine="claude", record={}))
MENTIONING = Message("user", (FILE, Text("see @src/a.txt")))
COMMANDING = Message("user", (Text("/greet Ada"), COMMAND))


@pytest.mark.parametrize(
    ("prompt", "text", "wanted"),
    [
        (MENTIONING, "explain @src/a.txt.", [FILE]),
        (MENTIONING, "see @src/data.txt", []),
        (COMMANDING, "/greet Ada\n", [COMMAND]),
        (COMMANDING, "/greet Ada and Bob", []),
    ],
)
def test_new_words_keep_only_what_they_still_ask_for(prompt, text, wanted):
    assert still_wanted(prompt, text) == wanted


def test_another_engine_is_given_it_as_data():
    sent = to_send_again(MENTIONING, "codex")
    assert (sent.parts[0], sent.literal) == (Text("hello", "src/a.txt"), True)


def test_a_literal_prompt_keeps_it_since_no_engine_will_expand_that():
    imported = Message("user", MENTIONING.parts, literal=True)
    assert to_send_again(imported, "claude").parts[0] == Text("hello", "src/a.txt")


def test_a_client_cannot_give_a_prompt_an_engines_record():
    assert make_prompt("hi", [FILE], literal=False).parts[0].expansion is None
