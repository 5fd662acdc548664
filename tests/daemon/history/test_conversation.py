import pytest

from omni_daemon.history.conversation import stable_id, title_from
from tests.support.messages import prompt, reply


def test_the_title_is_the_first_line_of_the_first_prompt_that_a_user_wrote():
    skipped = [reply("Hi"), prompt("/model"), prompt("Summary", synthetic=True), prompt(" ")]
    assert title_from([*skipped, prompt("Fix it\nplease")]) == "Fix it"


@pytest.mark.parametrize(
    "texts",
    [
        ["Implement the following plan:\n\n# Cache the parser\n\n## Context\nIt is slow."],
        ["Implement the following plan:\r\n\r\n# Plan: Cache the parser"],
        ["Implement the following plan: Cache the parser"],
        ["PLEASE IMPLEMENT THIS PLAN:\n# Implementation Plan\n\n**Goal**\n---\nCache the parser"],
        ["A previous agent produced the plan below to accomplish it.\n\n## Cache the parser"],
        ["# Context from my IDE setup:\n## Open tabs:\n## My request for Codex:\nCache the parser"],
        ["<ide_opened_file>The user opened\na.py</ide_opened_file>\nCache the parser"],
        ["[Image #1] Cache the parser"],
        ["Hi Claude!\nCache the parser"],
        ["[Request interrupted by user for tool use]", "Cache the parser"],
        ["hi", "Operation stopped by hook: no", "ok, go on", "Cache the parser"],
        ["This session is being continued from a previous conversation.\nSo", "Cache the parser"],
    ],
)
def test_the_title_passes_over_words_that_many_sessions_begin_with(texts):
    assert title_from(map(prompt, texts)) == "Cache the parser"


@pytest.mark.parametrize(
    "text", ["/srv/app.py is slow", "<div>Hello</div> is red", "#12 is back", "test the parser"]
)
def test_a_prompt_that_only_looks_like_boilerplate_is_the_title(text):
    assert title_from([prompt(text), prompt("Later")]) == text


def test_a_line_that_introduces_something_is_joined_to_it():
    assert title_from([prompt("Fix this:\n```py\nKeyError: 3\n```")]) == "Fix this: KeyError: 3"


def test_a_session_of_only_commands_and_small_talk_still_has_a_title():
    assert title_from([prompt("hi"), prompt("/review 12")]) == "/review 12"


def test_a_stable_id_is_the_one_that_earlier_imports_stored():
    assert stable_id("claude", "line-1") == "mae8d356a2d9db235"
