"""What a person types becomes the labels that the model gets, or the content of a form."""

import pytest

from omni_daemon.engines.common import forms
from omni_daemon.engines.events import Asked
from omni_daemon.runtime.turn import answers
from omni_protocol.errors import OmniError
from omni_protocol.settings import Answer, Question
from omni_protocol.views import InboxItem

COLOURS = Question("Which?", ("Red", "Green, dark", "Blue"), multiple=True)
FORM = {
    "properties": {
        "port": {"type": "integer"},
        "sure": {"type": "boolean"},
        "tags": {"type": "array", "items": {"anyOf": [{"const": "a", "title": "Alpha"}]}},
        "host": {"type": "string", "default": "localhost"},
        "note": {"type": "string"},
    },
    "required": ["port", "sure"],
}


def completed(questions, *replies):
    item = InboxItem(id="p1", kind="question", session="s", summary="", questions=questions)
    asked, answer = Asked(id="a", summary="", detail=""), Answer(allow=True, replies=replies)
    return answers.completed(item, asked, answer, after_plan="ask", modes=())


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ("1,3", ("Red", "Blue")),
        (" 3 1 1", ("Blue", "Red")),
        ("red, 3", ("Red", "Blue")),
        ("Green, dark", ("Green, dark",)),
        ("1, or mauve", ("1, or mauve",)),
    ],
)
def test_several_choices_become_their_labels(typed, labels):
    answer = completed((COLOURS,), typed)
    assert (answer.choices, answer.replies) == ((labels,), (", ".join(labels),))


def test_a_label_that_is_a_number_is_not_taken_for_a_position():
    assert completed((Question("How many?", ("2", "1")),), "1").replies == ("1",)


def test_a_form_gets_typed_values_and_defaults():
    answer = completed(forms.questions(FORM), "80", "2", "1", "", "")
    assert forms.content(FORM, answer) == {
        "port": 80,
        "sure": False,
        "tags": ["a"],
        "host": "localhost",
    }


@pytest.mark.parametrize(
    ("port", "sure", "needs"),
    [("", "1", "an answer"), ("8.5", "1", "a whole number"), ("80", "maybe", "one of true")],
)
def test_a_reply_that_does_not_fit_its_field_is_refused(port, sure, needs):
    with pytest.raises(OmniError, match=f"needs {needs}"):
        completed(forms.questions(FORM), port, sure, "", "", "")


@pytest.mark.parametrize("words", ["add tests", None])
@pytest.mark.parametrize("plan", ["Paint it blue", "Paint it\n"])
def test_a_refusal_tells_the_model_of_an_edit_of_its_plan(words, plan):
    item = InboxItem(id="p1", kind="plan", session="s", summary="", detail="Paint it")
    asked = Asked(id="a", summary="", detail="Paint it", is_plan=True)
    answer = Answer(allow=False, reason=words, plan=plan)
    reason = answers.completed(item, asked, answer, after_plan="ask", modes=()).reason
    if "blue" in plan:
        assert reason.startswith(words or "I have edited") and reason.endswith(plan)
    else:
        assert reason == words
