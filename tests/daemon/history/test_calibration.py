import pytest
from msgspec.structs import replace

from omni_daemon.history import plan
from omni_daemon.history.calibration import calibrated, uncalibrated
from omni_daemon.history.context import ChainEntry
from omni_daemon.history.rewrite import rewrite
from omni_daemon.history.tokens import total_tokens
from omni_protocol.messages import Cut, Message, Text, Thinking
from tests.support.messages import call, chained, outline, prompt, result

OPUS = "claude-opus-4-6"


def counted(*counts, engine="claude", model=OPUS):
    """Returns turns that are each estimated at 1,000 tokens, whose replies have these counts."""
    answer = {"parts": (Text("y" * 2000),), "engine": engine, "model": model}
    turns = ((prompt("x" * 2000), Message("assistant", **answer, request_tokens=n)) for n in counts)
    return [message for turn in turns for message in turn]


def ratio(entries, engine="claude", model=None):
    return calibrated(chained(*entries), engine, model).ratio


def test_the_ratio_follows_the_growth_of_requests_whatever_the_engine_adds():
    assert ratio(counted(20_000, 21_500, 23_000)) == 1.5


def test_counts_do_not_carry_to_another_vendor():
    assert ratio(counted(20_000, 21_500), "codex") == uncalibrated("codex", None).ratio


def test_counts_do_not_carry_to_a_model_with_another_tokenizer():
    assert ratio(counted(20_000, 21_500), model="claude-opus-5") == 1.25


def test_an_alias_counts_like_the_model_that_answered_to_it():
    assert ratio(counted(20_000, 21_500), model="opus") == 1.5


def test_a_local_model_is_calibrated_on_its_own_replies():
    assert ratio(counted(500, 2500, engine="chat", model="/x.gguf"), "chat", "local") == 2


@pytest.mark.parametrize("last", [21_500, 4096, 90_000])
def test_a_step_that_the_messages_cannot_explain_is_ignored(last):
    assert ratio(counted(20_000, 21_500, last)) == 1.5


def after(entries, text):
    """Returns the chain that the plan leaves."""
    rows = outline(*entries)
    done = rewrite(rows, plan.parse(text, rows), {}, lambda row: entries[row.key])
    return [ChainEntry(done.load(row), bool(row.intact), 0) for row in done.rows]


def working():
    """Each step thinks, and reads two files."""
    entries, count = [prompt("go")], 20_000
    for name, growth in zip("abcd", (1.1, 1.9, 1.3, 1.7), strict=True):
        parts = Thinking("port " * 400, "seal"), *call(name, name * 2).parts
        step = [
            Message("assistant", parts, engine="claude", model=OPUS, request_tokens=count),
            *(result(each, "x" * 2000) for each in (name, name * 2)),
        ]
        entries += step
        count += round(growth * total_tokens(step))
    return [*entries, *counted(count)[1:]]


@pytest.mark.parametrize(
    "text",
    [
        "replace go run\npick 0-",
        "replace port gate\npick 0-",
        "replace xx y\nreplace y z\npick 0-",
        "trim 0-",
        f"pick 0-3\ninsert {'word ' * 400}\npick 4-",
    ],
    ids=["a word", "in reasoning", "twice", "trim", "insert"],
)
def test_an_edit_does_not_change_how_the_model_counts(text):
    assert calibrated(after(working(), text), "claude", OPUS).ratio == ratio(working()) == 1.5


def test_a_step_that_has_lost_a_result_is_ignored():
    assert calibrated(after(working(), "pick 0-4\ndrop 5\npick 6-"), "claude", OPUS).ratio == 1.37


def test_no_step_spans_an_edit():
    entries = counted(20_000, 21_500, 22_000)
    chain = [*chained(*entries[:4], intact=False), *chained(*entries[4:])]
    assert calibrated(chain, "claude", OPUS).ratio == 1.5


def test_no_step_spans_a_cut():
    *earlier, answer = counted(20_000, 21_500)
    assert ratio([*earlier, Cut("", 1), answer]) == 1


def test_no_step_spans_a_change_of_model():
    *earlier, answer = counted(20_000, 21_500)
    assert ratio([*earlier, replace(answer, model="claude-haiku-4-5")]) == 1


@pytest.mark.parametrize(
    ("model", "expected"),
    [("claude-opus-4-20250514", 1), ("anthropic/claude-sonnet-4.5", 1), ("claude-opus-4-8", 1.25)],
)
def test_claudes_tokenizer_is_known_by_the_models_name(model, expected):
    assert uncalibrated("chat", model).ratio == expected
