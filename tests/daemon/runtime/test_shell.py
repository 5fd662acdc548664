"""The user's own shell command joins the history, and no model is called for it."""

import pytest

from omni_daemon.features.caller import Caller
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.messages import split_shell
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.send import RunShell
from omni_protocol.settings import Settings
from tests.support.in_process import eventually

ENV = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "WHO": "me"}


async def start(run, command, **fields):
    request = RunShell(command=command, session=run.id, settings=Settings(engine="demo"), **fields)
    accepted = await run.call(request, ENV)
    run.id = accepted.session.id
    return accepted.message


async def output(run):
    await run.rest()
    return split_shell((await run.texts())[-1]).output


async def test_the_model_gets_both_streams_and_the_status_with_the_next_prompt(run):
    await start(run, "echo $WHO; echo no >&2; exit 3")
    await run.rest()
    engine = await run.begin("why?")
    assert split_shell(engine.memory[0]).output == "me\nno\n[exit status 3]"
    assert engine.prompts == ["why?"]


async def test_long_output_keeps_its_start_and_its_end(run):
    await start(run, "seq 100000")
    text = await output(run)
    assert (text[:4], text[-7:], len(text) < 31_000) == ("1\n2\n", "\n100000", True)


async def test_an_interrupt_keeps_the_output_so_far(run):
    key = await start(run, "echo one; sleep 600")
    await eventually(lambda: run.daemon.work_of(run.id).output.get(key))
    await run.call(Interrupt(session=run.id))
    assert await output(run) == "one\n[interrupted]"


async def test_a_command_is_stopped_at_its_time_limit(run):
    await start(run, "sleep 600", timeout=0.05)
    assert await output(run) == "[stopped after 0.05 s]"


async def test_a_command_is_refused_during_a_turn(run):
    await run.begin("go")
    with pytest.raises(OmniError) as refusal:
        await start(run, "true")
    assert refusal.value.problem.kind == "conflict"


@pytest.mark.parametrize("who", [{"is_http": True}, {"owner": "an engine"}])
async def test_only_a_person_may_run_a_command(run, tmp_path, who):
    caller = Caller("test", cwd=str(tmp_path), env=ENV, **who)
    with pytest.raises(OmniError, match="only a person may"):
        await dispatch(run.daemon, caller, RunShell(command="true", new=True))


async def test_a_prompt_that_begins_with_a_bang_is_text(run):
    assert (await run.begin("!true")).prompts == ["!true"]
