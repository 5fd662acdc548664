"""Plan mode, a change of mode during a turn, and what "always" allows."""

import pytest

from omni_daemon.engines.events import Asked, Planning
from omni_protocol.errors import OmniError
from omni_protocol.requests.new import New
from omni_protocol.requests.set import ListGrants, RevokeGrants
from omni_protocol.settings import Answer, Settings
from tests.support.in_process import eventually

PLAN = Asked(id="a", summary="a plan", detail="# Plan", is_plan=True)
YES, ALWAYS = Answer(allow=True), Answer(allow=True, for_session=True)


def command(*rules):
    return Asked(id="a", summary="Bash", detail="", grant=", ".join(rules), rules=rules)


@pytest.fixture
def run(run):
    run.controls.update(("interrupt", "configure", "reload", "set_mode"))
    return run


async def in_modes(run, *modes):
    engine = await run.begin("go")
    for mode in modes:
        await run.set_mode(mode)
    return engine


async def test_a_mode_that_the_engine_lacks_is_refused(run):
    await run.turn("go")
    with pytest.raises(OmniError, match="cannot honour permission mode auto"):
        await run.set_mode("auto")


@pytest.mark.parametrize(("default", "mode"), [("edits", "edits"), ("auto", "edits")])
async def test_a_new_session_gets_at_most_the_default_mode(run, default, mode):
    run.configure(f'default_permissions = "{default}"')
    assert (await run.call(New(settings=Settings(engine="demo")))).session.permissions == mode


async def test_a_mode_changes_during_a_turn(run):
    engine = await in_modes(run, "edits")
    assert (engine.launch.permissions, engine.prompts) == ("edits", ["go"])


async def test_a_stricter_mode_stops_an_engine_that_cannot_change_it(run):
    run.controls.remove("set_mode")
    engine = await in_modes(run, "plan")
    await eventually(lambda: engine.prompts == ["go", "go"])
    assert (engine.launch.permissions, await run.texts()) == ("plan", ["go"])


async def test_a_running_tool_finishes_before_the_engine_is_stopped_for_a_mode(run):
    run.controls.remove("set_mode")
    engine = await run.begin("go")
    await engine.call_tool()
    assert (await run.set_mode("plan")).notices == ["The new mode holds from the turn's next step."]
    await engine.end_tool()
    await run.prompted("Continue from where you stopped.")
    assert (engine.launch.permissions, engine.memory[2]) == ("plan", "output")


async def test_a_mode_that_the_turn_never_took_on_is_set_when_it_ends(run):
    run.controls.remove("set_mode")
    engine = await in_modes(run, "edits")
    await engine.reply("done")
    await eventually(lambda: engine.launch.permissions == "edits")


async def test_approving_a_plan_returns_to_the_mode_before(run):
    engine = await in_modes(run, "all", "plan")
    await engine.emit(PLAN)
    assert (await run.decide(YES)).permissions == run.session.permissions == "all"


async def test_a_plan_can_be_edited_and_given_a_mode(run):
    await (await in_modes(run, "plan")).emit(PLAN)
    answer = await run.decide(Answer(allow=True, plan="# Better", permissions="edits"))
    assert (answer.plan, run.session.permissions) == ("# Better", "edits")


async def test_a_refused_plan_leaves_the_session_planning(run):
    await (await in_modes(run, "plan")).emit(PLAN)
    answer = await run.decide(Answer(allow=False, reason="Shorter.", permissions="all"))
    assert (answer, run.session.permissions) == (Answer(allow=False, reason="Shorter."), "plan")


async def test_an_engine_cannot_end_a_plan_mode_that_the_user_chose(run):
    await (await in_modes(run, "all", "plan")).emit(Planning(False))
    assert run.session.permissions == "plan"


async def test_the_mode_follows_a_model_that_plans_unasked(run):
    engine = await in_modes(run, "edits")
    await engine.emit(Planning(True))
    assert (run.session.permissions, run.session.after_plan) == ("plan", "edits")
    await engine.emit(Planning(False))
    assert run.session.permissions == "edits"


async def test_the_user_can_end_planning_that_the_model_began(run):
    engine = await run.begin("go")
    await engine.emit(Planning(True))
    await run.set_mode("ask")
    assert (run.session.permissions, engine.launch.resumes_planning) == ("ask", False)


async def test_a_plan_that_nobody_asked_for_does_not_wait_under_all(run):
    engine = await in_modes(run, "all")
    await engine.emit(Planning(True))
    await engine.emit(PLAN)
    assert await eventually(lambda: engine.answers) == [Answer(allow=True, permissions="all")]


async def test_only_a_plan_takes_a_mode(run):
    await (await run.begin("go")).emit(command("ls"))
    with pytest.raises(OmniError, match="is not a plan"):
        await run.decide(Answer(allow=True, permissions="all"))


@pytest.mark.parametrize(("rules", "is_asked"), [(("ls",), False), (("ls", "rm"), True)])
async def test_a_request_passes_only_if_all_its_rules_are_granted(run, rules, is_asked):
    engine = await run.begin("go")
    await engine.emit(command("ls", "npm test"))
    await run.decide(ALWAYS)
    await engine.emit(command(*rules))
    assert bool(run.live.turn.requests) is is_asked


async def test_no_grant_counts_while_planning(run):
    engine = await run.begin("go")
    await engine.emit(command("touch"))
    await run.decide(ALWAYS)
    await run.set_mode("plan")
    await engine.emit(command("touch"))
    assert [item.can_allow_for_session for item in run.live.turn.requests] == [False]


async def test_allowing_all_edits_shows_as_the_mode(run):
    edit = Asked(id="a", summary="Edit", detail="", grant="all edits", grants_mode="edits")
    await (await run.begin("go")).emit(edit)
    assert (await run.decide(ALWAYS)).permissions == run.session.permissions == "edits"


async def test_grants_can_be_revoked(run):
    engine = await run.begin("go")
    await engine.emit(command("ls"))
    await run.decide(ALWAYS)
    await engine.reply("done")
    await run.rest()
    assert await run.call(ListGrants(session=run.id)) == ["ls"]
    await run.call(RevokeGrants(session=run.id))
    assert (await run.begin("again")).grants == []
