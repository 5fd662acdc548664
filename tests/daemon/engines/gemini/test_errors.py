"""What Google's refusals mean, and what the user is told about logging in."""

import pytest

from omni_daemon.engines.acp.errors import problem_of
from omni_daemon.engines.base import Launch
from omni_daemon.engines.gemini import account, errors
from omni_daemon.system.config import EngineConfig
from omni_protocol.errors import Problem
from omni_protocol.framing import ForeignFault
from tests.support.messages import call, result
from tests.support.samples import PIXEL

UNPAIRED = "Please ensure that the number of function response parts is equal to the number of"
TOO_LARGE = "Request payload size exceeds the limit: 20971520 bytes."


def kind(words, sent=()):
    problem = problem_of(ForeignFault(code=400, message=words), "gemini", "hint")
    return errors.classified(problem, sent, "hint").kind


def hint(home, **env):
    env = {"HOME": str(home), **env}
    return account.login_hint(Launch(name="gemini", config=EngineConfig(), cwd=str(home), env=env))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Corrupted thought signature.", "reasoning_refused"),
        ("Function call is missing a thought_signature in functionCall", "reasoning_refused"),
        ("Unsupported MIME type: image/gif", "attachment_refused"),
        ("Unable to process input image. Please retry", "attachment_refused"),
        ("The document has no pages.", "attachment_refused"),
        (
            "The input token count is 9 but model only supports up to 8",
            "context_too_long",
        ),
        (TOO_LARGE, "context_too_long"),
        (UNPAIRED, "shape_refused"),
        (
            "No longer supported for Gemini Code Assist for individuals.",
            "not_logged_in",
        ),
        ("API key not valid. Please pass a valid API key.", "not_logged_in"),
        ("An internal error has occurred.", "provider"),
    ],
)
def test_a_refusal_has_the_kind_that_leads_to_its_repair(words, expected):
    assert kind(words) == expected


@pytest.mark.parametrize("words", [UNPAIRED, TOO_LARGE])
def test_attachments_are_blamed_only_where_there_are_some(words):
    assert kind(words, [call("c"), result("c", "seen", PIXEL)]) == "attachment_refused"


def test_converting_is_a_remedy_only_for_a_type_that_a_reload_would_not_send():
    sent = [call("c"), result("c", "seen", PIXEL)]
    gif, png = (f"Unsupported MIME type: image/{each}" for each in ("gif", "png"))
    assert errors.remedy(Problem("attachment_refused", gif), sent)
    assert not errors.remedy(Problem("attachment_refused", png), sent)


def test_the_hint_names_the_api_key_and_no_login(tmp_path):
    assert "GEMINI_API_KEY" in hint(tmp_path)
    assert "log in" not in hint(tmp_path)


def test_with_a_google_login_the_hint_says_how_to_change_to_a_key(tmp_path):
    words = hint(tmp_path, GOOGLE_GENAI_USE_GCA="true")
    assert all(part in words for part in ("no longer works", "GEMINI_API_KEY", "/auth"))
