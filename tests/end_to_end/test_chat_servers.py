"""Any history on any kind of chat server, with nothing set but its address."""

import json

import pytest
from msgspec.structs import replace

from omni_daemon.mock_model import CHAT_SERVERS, THOUGHT
from omni_protocol.messages import Thinking
from omni_protocol.requests.import_ import Import
from omni_protocol.settings import Settings
from tests.support.engines import seal
from tests.support.model import ControlledModel
from tests.support.omni import running_omni
from tests.support.samples import PIXEL
from tests.support.talk import Talk
from tests.support.transcripts import ClaudeFile


@pytest.fixture(scope="module")
def shared():
    with ControlledModel() as model, seal(model.url) as place, running_omni(place, model) as omni:
        yield omni


def talk_to(omni, server, fill=None):
    """`fill` writes the session's history into a `ClaudeFile`."""
    omni.model.chat_server = CHAT_SERVERS[server]
    table = f'kind = "chat"\nmodel = "rehearsal"\nbase_url = "{omni.model.url}/v1"'
    omni.configure(tables=f'[engines."{server}"]\n{table}')
    talk = Talk(omni, server)
    if fill:
        file = ClaudeFile(omni.env, omni.project)
        fill(file)
        request = Import(files=(str(file.path),), settings=Settings(engine=server))
        talk.id = talk.daemon.call(request).files[0].session
    return talk


def with_tools(file):
    file.say("user", "List them.")
    file.call("toolu_01" + "k" * 22)
    file.result("toolu_01" + "k" * 22, "kiwi.txt")


def repairs(talk):
    return [note.text for note in talk.shown().notes if note.kind == "repair"]


@pytest.mark.parametrize("server", CHAT_SERVERS)
def test_a_tool_history_reaches_the_model(shared, server):
    talk = talk_to(shared, server, with_tools)
    talk.say("next")
    seen = json.dumps([item.content for item in shared.model.last.items])
    assert "command" in seen and "kiwi.txt" in seen


def test_calls_stay_real_turns_where_the_template_has_tools(shared):
    talk = talk_to(shared, "llama.cpp", with_tools)
    talk.say("next")
    assert [item.kind for item in shared.model.last.items] == ["text", "call", "result", "text"]


@pytest.mark.parametrize("plan", ["pick 0\npick 2-3", "pick 1-3", "pick 0-1\npick 3", "pick 0-2"])
def test_an_edited_history_is_repaired_once_for_a_strict_template(shared, plan):
    talk = talk_to(shared, "gemma", lambda file: file.chat("one", "two", "three", "four"))
    talk.edit(plan)
    talk.say("five")
    refused = len(shared.model.refusals)
    talk.say("six")
    assert (len(repairs(talk)), len(shared.model.refusals)) == (1, refused)


def test_ollama_never_has_to_cut(shared):
    long = [f"turn {number} " + "some words " * 180 for number in range(20)]
    talk = talk_to(shared, "ollama", lambda file: file.chat(*long))
    talk.say("next")
    assert not shared.model.last.tokens_cut
    assert "4,096" in next(note.text for note in talk.shown().notes if note.kind == "cut")


def test_a_model_without_sight_gets_the_words_and_the_user_a_note(shared):
    talk = talk_to(shared, "no-images")
    talk.say("look", attachments=(PIXEL,))
    talk.say("and this", attachments=(replace(PIXEL, name="second.png"),))
    assert ["no images" in note for note in repairs(talk)] == [True]
    assert any("second.png is left out" in note.text for note in talk.shown().notes)


def test_mistrals_chunks_are_read_as_reasoning_and_text(shared):
    talk = talk_to(shared, "mistral")
    assert talk.say("THINK FAST 2").reply == "w0 w1 "
    assert talk.shown().messages[-1].parts[0] == Thinking(THOUGHT)
