"""The model's window, refused requests, and what depends on the model."""

import pytest

from omni_daemon.engines.base import Target
from omni_daemon.engines.claude.errors import Failure, turn_problem
from omni_protocol.errors import Problem
from omni_protocol.messages import Opaque, Thinking, ToolCall
from tests.support.claude import CLAUDE, PIXEL, exact_turn, reply, result, user
from tests.support.driver import drive, launch_for


async def test_the_window_is_claude_codes_own_for_whichever_model_it_runs(model, sealed):
    sealed.env["ANTHROPIC_MODEL"] = "claude-haiku-4-5"
    async with drive(CLAUDE, sealed) as driver:
        small = await driver.engine.window()
        assert await driver.engine.configure(launch_for(CLAUDE, sealed, model="claude-opus-4-8"))
        large = await driver.engine.window()
    assert (small.model, small.tokens, small.compacts_at) == ("claude-haiku-4-5", 200_000, 167_000)
    assert (large.model, large.tokens, large.compacts_at) == ("claude-opus-4-8", 10**6, 367_000)
    assert 10_000 < small.reserved < 40_000 and not model.requests


async def test_a_refusal_is_named_and_keeps_the_providers_words(model, sealed):
    refusals = [
        (400, "image dimensions exceed max allowed size: 8000 pixels", "attachment_refused"),
        (400, "`tool_use` ids were found without `tool_result` blocks", "shape_refused"),
        (400, "prompt is too long: 250000 tokens > 200000 maximum", "context_too_long"),
    ]
    async with drive(CLAUDE, sealed, [user("look", PIXEL), reply("ok")]) as driver:
        for status, words, kind in refusals:
            model.fail_next(status, words, times=50)
            ended = (await driver.turn("next"))[-1]
            model.recover()
            assert (ended.problem.kind, ended.sound) == (kind, True)
            assert words in ended.problem.message


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("400 messages.1.content.0: Invalid `signature` in `thinking` block", "reasoning_refused"),
        ("400 messages.0: text content blocks must be non-empty", "shape_refused"),
        ('400 first message must use the "user" role', "shape_refused"),
        ("400 messages.0.content.1.image.source: not valid base64", "attachment_refused"),
        ("400 Input is too long for requested model.", "context_too_long"),
        ("400 max_tokens must be positive", "provider"),
        ("500 the image service is down", "provider"),
    ],
)
def test_a_refusal_that_claude_code_has_no_name_for_goes_by_its_words(text, kind):
    assert turn_problem(Failure(codes=("unknown",), text=f"API Error: {text}")).kind == kind


def test_too_many_bytes_are_blamed_on_attachments_only_if_there_are_some():
    failures = (
        Failure(codes=("request_too_large", "image_error"), text="", has_attachments=has)
        for has in (True, False)
    )
    kinds = [turn_problem(failure).kind for failure in failures]
    assert kinds == ["attachment_refused", "context_too_long"]


async def test_a_refused_shape_is_remedied_by_sending_foreign_calls_as_text(model, sealed):
    call = ToolCall("c", "shell", {"cmd": "ls"})
    context = [
        reply(Opaque({"type": "odd"}), call, engine="codex"),
        result("c", "a.py"),
        reply("k"),
    ]
    remedy = CLAUDE.remedy(Problem("shape_refused", "no"), context, Target())
    plain = CLAUDE.adapt(context, Target(repairs=frozenset({remedy.name}))).messages
    async with drive(CLAUDE, sealed, plain) as driver:
        await exact_turn(driver, model, "next")
    assert {item.kind for item in model.last.items} == {"text"} and "a.py" in model.last.texts
    assert model.last.items[0].role == "user"
    assert CLAUDE.remedy(Problem("shape_refused", "no"), plain, Target()) is None


@pytest.mark.parametrize(
    ("target", "is_sent"),
    [
        (Target(), True),
        (Target(model="haiku"), True),
        (Target(model="opusplan"), True),
        (Target(model="us.anthropic.claude-haiku-4-5-20251001-v1:0"), True),
        (Target(model="opus", resolved_model="a-gateways-name"), True),
        (Target(model="opus[1m]"), False),
        (Target(model="claude-haiku-5-5"), False),
        (Target(model="haiku", resolved_model="claude-haiku-5-5"), False),
    ],
)
def test_reasoning_is_left_out_if_the_model_surely_is_another(target, is_sent):
    thought = Thinking("hm", "signed")
    context = [user("a"), reply(thought, "b", model="claude-haiku-4-5-20251001")]
    adapted = CLAUDE.adapt(context, target)
    assert (thought in adapted.messages[1].parts, not adapted.notes) == (is_sent, is_sent)


@pytest.mark.parametrize(("length", "is_kept"), [(128, True), (129, False)])
def test_a_tools_name_is_respelled_only_past_the_apis_limit(length, is_kept):
    context = [user("a"), reply(ToolCall("c", "n" * length, {})), result("c", "ok")]
    assert (CLAUDE.adapt(context, Target()).messages == context) == is_kept
