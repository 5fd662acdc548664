"""Which key or login pays, and what omni says of it. Every key here is made up."""

import pytest

from tests.support.claude import CLAUDE, write_files
from tests.support.driver import drive, launch_for

KEY = "dummy-key-that-is-longer-than-twenty-characters"
LOGIN = {
    "accessToken": "dummy-login",
    "expiresAt": 4102444800000,
    "scopes": ["user:inference"],
    "subscriptionType": "max",
}


def answer(sealed, *verdicts):
    answers = {"customApiKeyResponses": {verdict: [KEY[-20:]] for verdict in verdicts}}
    login = {"claudeAiOauth": LOGIN}
    write_files(sealed.home, {".claude.json": answers, ".claude/.credentials.json": login})
    sealed.env["ANTHROPIC_API_KEY"] = KEY


@pytest.mark.parametrize("is_in_settings", [False, True])
async def test_a_rejected_key_is_not_billed(model, sealed, is_in_settings):
    answer(sealed, "rejected")
    if is_in_settings:
        env = {"ANTHROPIC_API_KEY": sealed.env.pop("ANTHROPIC_API_KEY")}
        write_files(sealed.home, {".claude/settings.json": {"env": env}})
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn("hello")
    assert {request.key for request in model.everything} == {"dummy-login"}


async def test_the_agents_commands_still_get_a_rejected_key(model, sealed):
    answer(sealed, "rejected")
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn("RUN printenv ANTHROPIC_API_KEY")
    assert model.last.items[-1].content.strip() == KEY and model.last.key == "dummy-login"


async def test_a_key_that_was_approved_as_well_is_billed(model, sealed):
    answer(sealed, "rejected", "approved")
    async with drive(CLAUDE, sealed) as driver:
        await driver.turn("hello")
    assert model.last.key == KEY


async def test_a_rejected_key_is_no_login(sealed):
    answer(sealed, "rejected")
    (sealed.home / ".claude/.credentials.json").unlink()
    assert (await CLAUDE.health(launch_for(CLAUDE, sealed))).logged_in is False


@pytest.mark.parametrize(
    ("verdicts", "settings", "account"),
    [
        ([], {}, "the API key in ANTHROPIC_API_KEY"),
        (["rejected"], {}, "your Claude Code login (you rejected ANTHROPIC_API_KEY there)"),
        (["rejected"], {"apiKeyHelper": "pass key"}, "the API key that apiKeyHelper prints"),
        ([], {"env": {"ANTHROPIC_API_KEY": ""}}, "your Claude Code login"),
        ([], {"env": {"ANTHROPIC_AUTH_TOKEN": "a"}}, "the token in ANTHROPIC_AUTH_TOKEN"),
        ([], {"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}, "your Amazon Bedrock account"),
    ],
)
def test_the_account_is_named(sealed, verdicts, settings, account):
    answer(sealed, *verdicts)
    write_files(sealed.home, {".claude/settings.json": settings})
    assert CLAUDE.account(launch_for(CLAUDE, sealed)) == account
