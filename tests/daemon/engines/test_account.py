"""Who pays on Codex, Gemini and chat servers."""

import json

import pytest

from omni_daemon.engines.registry import adapter_for
from omni_daemon.system.config import EngineConfig
from tests.support.codex import CODEX, configure
from tests.support.driver import drive, launch_for

GEMINI, CHAT = adapter_for("gemini"), adapter_for("chat")


def test_codex_names_its_providers_variable(sealed):
    assert CODEX.account(launch_for(CODEX, sealed)) == "the API key in OPENAI_API_KEY"


async def test_codex_keeps_to_its_login_when_a_key_is_exported(model, sealed):
    configure(sealed, change=('env_key = "OPENAI_API_KEY"', "requires_openai_auth = true"))
    (sealed.home / ".codex/auth.json").write_text('{"OPENAI_API_KEY": "dummy-login"}')
    sealed.env["CODEX_API_KEY"] = "dummy-exported"
    async with drive(CODEX, sealed) as driver:
        await driver.turn("hello")
    assert model.last.key == "dummy-login"
    assert "your Codex login" in CODEX.account(launch_for(CODEX, sealed))


@pytest.mark.parametrize(
    ("chosen", "variables", "expected"),
    [
        (None, {}, "the API key in GEMINI_API_KEY"),
        ("oauth-personal", {}, "your Google login"),
        (None, {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, "your Vertex AI project"),
    ],
)
def test_an_exported_gemini_key_pays_only_if_nothing_is_chosen(sealed, chosen, variables, expected):
    settings = {"security": {"auth": {"selectedType": chosen}}}
    (sealed.home / ".gemini/settings.json").write_text(json.dumps(settings))
    assert GEMINI.account(launch_for(GEMINI, sealed, env=sealed.env | variables)) == expected


@pytest.mark.slow
async def test_gemini_uses_vertex_when_a_variable_chooses_it(model, sealed):
    path = sealed.home / ".gemini/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"security": {}}))
    sealed.env |= {
        "GOOGLE_GENAI_USE_VERTEXAI": "true",
        "GOOGLE_API_KEY": "dummy-vertex",
        "GOOGLE_VERTEX_BASE_URL": model.url,
    }
    async with drive(GEMINI, sealed, model="gemini-3.8-flash") as driver:
        *_, ended = await driver.turn("hello")
    # The scripted server has no route for Vertex, and it would answer a request with the other key.
    assert "404" in ended.problem.message and not model.requests


@pytest.mark.parametrize(
    ("given", "expected"), [("OPENAI_API_KEY", "the API key in OPENAI_API_KEY"), ("sk_abc", None)]
)
def test_a_chat_server_names_a_variable_and_never_a_key(sealed, given, expected):
    config = EngineConfig(kind="chat", api_key_env=given)
    assert CHAT.account(launch_for(CHAT, sealed, config=config)) == expected
