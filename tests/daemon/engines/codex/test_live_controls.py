"""What the real Codex keeps through an interrupt, a reload and a change of settings."""

import json
import os

import pytest
import trio

from omni_daemon.engines.base import Target
from omni_daemon.engines.codex import settings
from omni_daemon.engines.events import Delta, Ended, Jobs, Noted, Renewed
from omni_daemon.mock_model import script
from tests.support.codex import (
    CODEX,
    PLAIN_TOOLS,
    assert_model_got_context,
    assistant,
    configure,
    user,
    wait_until,
    without_ids,
)
from tests.support.driver import drive, launch_for, of_type
from tests.support.omni import PATIENCE, for_each_below

SERVER = "echo listening; exec sleep 601"


def is_running(command):
    return command.split() in for_each_below(os.getpid(), lambda each: each.cmdline())


def thread_of(request):
    return request.headers["thread-id"]


async def start_server(driver, name=None):
    arguments = json.dumps({"cmd": SERVER, "yield_time_ms": 250})
    code = f"TOOL exec text(await tools.exec_command({arguments}))"
    events = await driver.turn(f"TOOL exec_command {arguments}" if name == PLAIN_TOOLS else code)
    (job,) = of_type(Jobs, events)[-1].running
    return job


async def reload(driver, context):
    driver.context = list(CODEX.adapt(context, Target()).messages)
    assert await driver.engine.reload(tuple(driver.context))


@pytest.mark.parametrize("name", [None, PLAIN_TOOLS])
async def test_an_interrupt_ends_only_the_foreground_command(model, sealed, name):
    async with drive(CODEX, sealed, model=name, permissions="all") as driver:
        job = await start_server(driver, name)
        await driver.send("RUN exec sleep 602")
        await wait_until(lambda: is_running("sleep 602"))
        events = await driver.interrupt()
        assert events[-1].sound and not of_type(Jobs, events)
        await wait_until(lambda: not is_running("sleep 602"))
        assert is_running("sleep 601")
        assert await driver.engine.job_output(job.id) == "listening\n"

        await reload(driver, driver.context)
        await driver.turn("next")
        assert_model_got_context(model, driver)
    assert thread_of(model.last) == thread_of(model.requests[0])


@pytest.mark.parametrize("prompt", ["HANG", "THINK HANG"])
async def test_a_cut_off_reply_is_where_a_rebuilt_thread_has_it(model, sealed, prompt):
    async with drive(CODEX, sealed) as driver:
        await driver.send(prompt)
        while (await driver.until(Delta))[-1].text != "w2 ":
            pass
        await driver.interrupt()
        partial = [] if driver.context[-1].role == "assistant" else [assistant("w0 w1 w2 ")]
        await reload(driver, driver.context + partial)
        await driver.turn("next")
        assert model.last.texts == [prompt, "w0 w1 w2 ", "next"]
    live = model.last
    assert not model.refusals
    assert thread_of(live) == thread_of(model.requests[0])
    async with drive(CODEX, sealed, driver.context[:-2]) as rebuilt:
        await rebuilt.turn("next")
    assert without_ids(model.last) == without_ids(live)


async def test_a_retry_keeps_the_thread_and_does_not_repeat_the_prompt(model, sealed):
    prompt = user("FAIL 429")
    async with drive(CODEX, sealed) as driver:
        for _ in range(2):
            assert (await driver.turn(prompt))[-1].sound
            assert model.last.texts == ["FAIL 429"]
            await reload(driver, [])
        assert thread_of(model.last) == thread_of(model.requests[0])

        await driver.turn("another")
        assert model.last.texts == ["another"]


async def test_a_refused_login_needs_a_new_process(model, sealed):
    async with drive(CODEX, sealed) as driver:
        await driver.turn("FAIL 401")
        assert not await driver.engine.reload(driver.context)


async def test_a_job_outlives_its_thread_which_ends_with_it(model, sealed):
    async def loaded_threads():
        return (await driver.engine._server.call("thread/loaded/list"))["data"]

    async with drive(CODEX, sealed, permissions="all") as driver:
        job = await start_server(driver)
        await reload(driver, [user("edited"), assistant("Yes.")])
        assert (await driver.until(Renewed))[-1].out_of_reach == (job,)
        await driver.turn("next")
        assert_model_got_context(model, driver)
        assert is_running("sleep 601")

        assert await driver.engine.stop_job(job.id)
        assert (await driver.until(Jobs))[-1] == Jobs(())
        await wait_until(lambda: not is_running("sleep 601"))
        with trio.fail_after(PATIENCE):
            while await loaded_threads() != [thread_of(model.last)]:
                await trio.sleep(0.02)


async def test_a_jobs_output_has_what_only_its_script_showed(model, sealed):
    async with drive(CODEX, sealed, permissions="all") as driver:
        (job,) = of_type(Jobs, await driver.turn(f"JOB {SERVER}"))[-1].running
        assert await driver.engine.job_output(job.id) == "listening\n"


async def test_a_marker_that_codex_keeps_anyway_leads_to_a_new_thread(model, sealed, monkeypatch):
    parameters = settings.thread_parameters

    def with_marker(*arguments):
        found = parameters(*arguments)
        del found["config"]["agents"]
        return found

    monkeypatch.setattr(settings, "thread_parameters", with_marker)
    async with drive(CODEX, sealed) as driver:
        await driver.send("HANG")
        await driver.until(Delta)
        await driver.interrupt()
        await reload(driver, driver.context)
        await driver.turn("next")
    assert b"turn_aborted" not in model.last.raw


async def test_a_retired_engine_keeps_its_job(model, sealed):
    async with drive(CODEX, sealed, permissions="all") as driver:
        job = await start_server(driver)
        assert await driver.engine.retire()
        assert is_running("sleep 601")
        assert await driver.engine.stop_job(job.id)
        assert await driver.until(Jobs) == [Jobs(())]


SPAWN = "TOOL collaboration.spawn_agent " + json.dumps(
    {"task_name": "count", "fork_turns": "none", "message": "Count."}
)


@pytest.fixture
def subagent_does(monkeypatch):
    """Its task is encrypted, so the scripted model finds no line in it."""
    progress = script._progress

    def set_line(line):
        monkeypatch.setattr(
            script,
            "_progress",
            lambda items: found if (found := progress(items))[0] else (line, []),
        )

    return set_line


async def test_a_subagent_is_a_job_that_stops_with_its_command(model, sealed, subagent_does):
    subagent_does("RUN exec sleep 603")
    async with drive(CODEX, sealed, permissions="all") as driver:
        (job,) = of_type(Jobs, await driver.turn(SPAWN))[-1].running
        assert (job.kind, job.description) == ("agent", "/root/count")
        await wait_until(lambda: is_running("sleep 603"))
        assert await driver.engine.stop_job(job.id)
        while (await driver.until(Jobs))[-1].running:
            pass
        await wait_until(lambda: not is_running("sleep 603"))


async def test_a_report_between_turns_joins_the_context(model, sealed):
    """The older kind of sub-agent writes to its parent's history at once."""
    spawn = 'TOOL exec text(await tools.multi_agent_v1__spawn_agent({message: "HANG"}))'
    async with drive(CODEX, sealed, model="gpt-5.6-luna") as driver:
        await driver.turn(spawn)
        await wait_until(lambda: len(model.requests) == 3)
        model.release()
        await driver.until(Ended)
        assert "released" in driver.context[-1].text
        await driver.turn("next")
        assert_model_got_context(model, driver)


async def test_an_answer_that_codex_holds_back_is_noted(model, sealed, subagent_does):
    subagent_does("HANG")
    async with drive(CODEX, sealed) as driver:
        await driver.turn(SPAWN)
        await wait_until(lambda: len(model.requests) == 3)
        model.release()
        assert (await driver.until(Noted))[-1].text.endswith("w0 w1 w2 released")


async def test_a_changed_mode_is_as_in_a_new_thread(model, sealed):
    extra = sealed.root / "extra"
    extra.mkdir()
    rules = f'[sandbox_workspace_write]\nwritable_roots = ["{extra}"]\nexclude_slash_tmp = true'
    path = configure(sealed, end=rules)
    before = path.read_text()
    async with drive(CODEX, sealed, permissions="all") as driver:
        for mode, allowed in (("edits", {"project", "extra"}), ("ask", set()), ("all", None)):
            assert await driver.engine.configure(launch_for(CODEX, sealed, permissions=mode))
            await driver.turn(f"RUN touch {mode} {extra}/{mode} {sealed.home}/{mode}", allow=False)
            written = {each.parent.name for each in sealed.root.glob(f"*/{mode}")}
            assert written == ({"project", "extra", "home"} if allowed is None else allowed)
            assert_model_got_context(model, driver)
        assert not await driver.engine.configure(launch_for(CODEX, sealed, permissions="read-only"))
    assert path.read_text() == before


async def test_the_users_own_rules_come_back_with_ask(model, sealed):
    configure(sealed, 'sandbox_mode = "read-only"')
    async with drive(CODEX, sealed) as driver:
        for mode in ("all", "ask"):
            assert await driver.engine.configure(launch_for(CODEX, sealed, permissions=mode))
            await driver.turn(f"RUN touch {mode}")
    assert [each.name for each in sealed.project.iterdir()] == ["all"]


async def test_a_change_of_effort_keeps_the_prefix_and_the_cache_key(model, sealed):
    configure(sealed, change=('name = "rehearsal"', 'name = "OpenAI"'))
    async with drive(CODEX, sealed) as driver:
        await driver.turn("one")
        assert await driver.engine.configure(launch_for(CODEX, sealed, thinking="high"))
        await driver.turn("two")
    before, after = (request.body for request in model.requests)
    assert after["input"][: len(before["input"])] == before["input"]
    assert after["input"][-1] == {"type": "configuration_update", "reasoning": {"effort": "high"}}
    assert all(after[name] == before[name] for name in ("prompt_cache_key", "reasoning"))


async def test_model_and_effort_change_and_return_to_their_defaults(model, sealed):
    async def request_with(**changes):
        assert await driver.engine.configure(launch_for(CODEX, sealed, **changes))
        await driver.turn("hello")
        assert_model_got_context(model, driver)
        assert driver.context[-1].model == model.last.model
        return model.last.model, model.last.body["reasoning"]["effort"]

    async with drive(CODEX, sealed) as driver:
        usual = await request_with()
        assert await request_with(model="gpt-6-sol", thinking="high") == ("gpt-6-sol", "high")
        assert await request_with() == usual
        # Codex would compact the history first.
        assert not await driver.engine.configure(launch_for(CODEX, sealed, model=PLAIN_TOOLS))
    assert all(request.purpose == "conversation" for request in model.everything)
