"""Plan mode, auto mode and the rules for "always", on the real CLI."""

import re

import pytest
from msgspec.structs import replace

from omni_daemon.engines.events import Asked, Ended, Planning, Withdrawn
from omni_protocol.errors import OmniError
from tests.support.claude import CLAUDE, exact_turn, results, tool, write_files
from tests.support.driver import drive, launch_for, of_type

WRITES = "WRITE a.txt x ;; RUN touch b.txt"


async def ask(driver, prompt):
    await driver.send(prompt)
    return (await driver.until(Asked))[-1]


async def answer(driver, asked, allow, **fields):
    await driver.answer(asked, allow, **fields)
    return await driver.until(Ended)


async def test_planning_writes_nothing_until_its_plan_is_approved(model, sealed):
    async with drive(CLAUDE, sealed, permissions="plan") as driver:
        driver.engine.grants = ["Bash(touch *)"]
        events = await exact_turn(driver, model, f"{WRITES} ;; RUN ls")
        assert [result.is_error for result in results(events)] == [True, True, False]
        assert "safeguards" not in model.last.body
        file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", model.last.raw.decode())[0]
        plan = await ask(driver, f"WRITE {file} # Paint it THEN TOOL ExitPlanMode")
        assert (plan.is_plan, plan.summary, plan.detail) == (True, "Plan: Paint it", "# Paint it")
        await answer(driver, plan, False, reason="in blue")
        assert "in blue" in model.last.items[-1].content
        assert not list(sealed.project.iterdir())

        plan = await ask(driver, f"TOOL ExitPlanMode THEN {WRITES} ;; RUN python3 -c 1")
        await answer(driver, plan, True, plan="Paint it blue", permissions="all")
    assert b"Paint it blue" in model.last.raw
    assert sorted(file.name for file in sealed.project.iterdir()) == ["a.txt", "b.txt"]
    assert [each.is_on for each in of_type(Planning, driver.events)] == [True, False]


async def test_planning_that_the_model_began_ends_when_the_user_says_so(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await exact_turn(driver, model, f"{tool('EnterPlanMode')} THEN {WRITES}")
    assert "safeguards" not in model.last.body
    assert not list(sealed.project.iterdir())
    settings = {"permissions": "all", "resumes_planning": False}
    async with drive(CLAUDE, sealed, driver.context, **settings) as driver:
        await exact_turn(driver, model, WRITES)
    assert b"Exited Plan Mode" in model.last.raw
    assert of_type(Planning, driver.events) == [Planning(False)]
    assert len(list(sealed.project.iterdir())) == 2


async def test_a_change_of_mode_holds_for_the_open_request_and_the_next_call(model, sealed):
    launch = launch_for(CLAUDE, sealed)
    async with drive(CLAUDE, sealed) as driver:
        for mode, is_written in (("plan", False), ("edits", True)):
            asked = await ask(driver, f"WRITE {mode}1 x THEN WRITE {mode}2 x")
            assert await driver.engine.set_mode(replace(launch, permissions=mode))
            assert Withdrawn(asked.id) in await driver.until(Ended)
            assert [(sealed.project / f"{mode}{n}").exists() for n in "12"] == [is_written] * 2
            assert await driver.engine.configure(launch)

        # The scripted model has no reviewer, so a person must decide, and only for this once.
        assert await driver.engine.configure(replace(launch, permissions="auto"))
        asked = await ask(driver, "WRITE auto x THEN RUN python3 -c 1")
        assert (asked.summary, asked.grant) == ("Bash: python3 -c 1", None)
        assert "safeguards" in model.last.body


async def test_auto_mode_is_refused_where_it_is_turned_off(model, sealed):
    settings = {"permissions": {"disableAutoMode": "disable"}}
    write_files(sealed.home, {".claude/settings.json": settings})
    with pytest.raises(OmniError, match="no auto mode"):
        async with drive(CLAUDE, sealed, permissions="auto"):
            pass


async def test_always_allows_what_claude_codes_own_rule_covers_and_no_more(model, sealed):
    outside = sealed.root / "outside.txt"
    async with drive(CLAUDE, sealed) as driver:
        asked = await ask(driver, "RUN npm test THEN RUN npm test -- -x")
        assert (asked.grant, asked.rules) == ("Bash(npm test *)", ("Bash(npm test *)",))
        driver.engine.grants = asked.rules
        await answer(driver, asked, True, for_session=True)

        for command in (f"npm test > {outside}", "npm test $(python3 -c 1)"):
            wider = await ask(driver, f"RUN {command}")
            assert wider.grant != asked.grant and wider.rules != asked.rules
            await answer(driver, wider, False)

        exact = await ask(driver, "RUN python3 -c 'print(1)' THEN RUN python3 -c 'print(1)'")
        driver.engine.grants = exact.rules
        await answer(driver, exact, True, for_session=True)

        edit = await ask(driver, "WRITE a.txt x THEN WRITE b.txt x")
        assert edit.grants_mode == "edits"
        await answer(driver, edit, True, for_session=True, permissions="edits")
        assert (await ask(driver, "RUN npm test")).grant == asked.grant  # It was taken back.
    assert not list(sealed.root.rglob("settings.local.json"))
