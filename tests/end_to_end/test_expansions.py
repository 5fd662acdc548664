"""What an engine adds to a prompt is a visible part of it, checked on the model's requests."""

import json

import pytest

from omni_protocol.requests.retry import Retry
from omni_protocol.requests.search import Search
from tests.end_to_end.test_export_contents import run_natively
from tests.support.claude import write_files
from tests.support.talk import Talk

BODY = "xyzBody " * 500
SKILL = f"---\nname: tidy\ndescription: Tidies.\n---\n{BODY}"
# Each kind has its engine, the file that holds the text, and the prompt that names it.
KINDS = {
    "file": ("claude", {"notes.txt": BODY}, "see @notes.txt"),
    "command": ("claude", {".claude/commands/tidy.md": BODY}, "/tidy up"),
    "skill": ("codex", {".agents/skills/tidy/SKILL.md": SKILL}, "use $tidy"),
}


def expanded(omni, kind):
    engine, files, prompt = KINDS[kind]
    write_files(omni.project, files)
    talk = Talk(omni, engine)
    talk.say(prompt)
    return talk


def copies(model, word="xyzBody"):
    """Counts the whole copies of the text in the last request."""
    return model.last.raw.count(word.encode()) // 500


def conversation(request):
    """Returns the request's messages up to the first reply, less what differs in every request."""
    sent = request.body.get("messages") or request.body["input"]
    opening = sent[: [each.get("role") for each in sent].index("assistant")]
    return [json.dumps(each.get("content")) for each in opening if each.get("role") == "user"]


@pytest.mark.parametrize("kind", ["file", "skill"])
def test_it_is_shown_counted_and_found_as_a_part_of_the_prompt(omni, kind):
    talk = expanded(omni, kind)
    prompt, _ = talk.shown().messages
    assert (prompt.text, prompt.synthetic) == (KINDS[kind][2], False)
    assert any(BODY.strip() in part.text for part in prompt.parts if part.name)
    assert talk.context()[0].tokens >= 500
    assert talk.daemon.call(Search(query="xyzBody")).hits[-1].index == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_engine_gets_it_in_the_same_form(omni, model, kind):
    talk = expanded(omni, kind)
    talk.say("more")
    live = conversation(model.last)
    talk.rerun(talk.id, 2, "other")
    assert conversation(model.last) == live
    assert copies(model) == 1


@pytest.mark.parametrize("kind", ["file", "skill"])
def test_it_outlasts_an_edit_and_its_reply_until_it_is_trimmed(omni, model, kind):
    talk = expanded(omni, kind)
    talk.edit("edit 0\ndrop 1\n", {0: "other words"})
    talk.say("more")
    assert copies(model) == 1
    talk.edit("trim 0\npick 1-2\n")
    talk.say("again")
    assert copies(model) == 0


@pytest.mark.parametrize("kind", ["file", "skill"])
def test_a_rerun_expands_the_prompt_afresh(omni, model, kind):
    talk = expanded(omni, kind)
    files = KINDS[kind][1].items()
    write_files(omni.project, {name: text.replace("xyzBody", "xyzFresh") for name, text in files})
    talk.rerun(talk.id, 0, None)
    assert (copies(model), copies(model, "xyzFresh")) == (0, 1)
    assert len(talk.context()[0].parts) == 2


@pytest.mark.parametrize(
    ("kind", "anchor"), [("file", 0), ("skill", 1)], ids=["in the prompt", "in the history"]
)
def test_another_engine_gets_it_as_text(omni, model, kind, anchor):
    talk = expanded(omni, kind)
    talk.rerun(talk.id, anchor, KINDS[kind][2], engine="chat")
    assert copies(model) == 1


def test_a_retry_sends_the_file_once(omni, model):
    write_files(omni.project, {"notes.txt": BODY})
    talk = Talk(omni, "claude")
    model.fail_next(400, times=20)
    talk.say("see @notes.txt", status="failed")
    model.recover()
    assert talk.context()[0].tokens >= 500
    talk.end(talk.daemon.call(Retry(session=talk.id, follow=True)))
    assert copies(model) == 1
    assert len(talk.context()[0].parts) == 2


def test_a_file_is_sent_again_after_its_turn_was_undone(omni, model):
    talk = expanded(omni, "file")
    omni("undo", talk.id)
    talk.say("see @notes.txt")
    assert copies(model) == 1


def test_a_file_named_twice_is_still_sent_once_its_first_turn_is_dropped(omni, model):
    talk = expanded(omni, "file")
    talk.say("again @notes.txt")
    assert (copies(model), talk.context()[2].tokens < 100) == (1, True)
    talk.edit("drop 0-1\npick 2-3\n")
    talk.say("more")
    assert copies(model) == 1


def test_redact_reaches_the_form_that_the_engine_gets(omni, model):
    write_files(omni.project, {"notes.txt": "the key is swordfish-1234"})
    omni("send", "-e", "claude", "see @notes.txt")
    (omni.project / "notes.txt").unlink()
    omni("redact", "--yes", stdin="swordfish-1234")
    omni("send", "more")
    assert b"the key is [redacted]" in model.last.raw
    assert b"swordfish" not in model.last.raw


@pytest.mark.parametrize("kind", ["command", "skill"])
def test_an_import_has_it_as_a_part_of_the_prompt(omni, model, kind):
    engine, files, prompt = KINDS[kind]
    write_files(omni.project, files)
    run_natively(omni.sealed, engine, prompt)
    omni("import", "--last")
    first, _ = omni.transcript().messages
    assert (first.text, first.tokens >= 500) == (prompt, True)
    omni("send", "more")
    assert copies(model) == 1
    omni.assert_request_is_context()
