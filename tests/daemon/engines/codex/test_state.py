"""What a new thread of the real Codex gets back from the history."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from omni_daemon.engines.base import Target
from omni_daemon.engines.codex.client import open_server
from omni_daemon.engines.events import Delta, Jobs
from tests.support.codex import (
    CODEX,
    assert_model_got_context,
    assistant,
    configure,
    user,
    wait_until,
)
from tests.support.driver import drive, launch_for
from tests.support.hooks import adding, install
from tests.support.omni import eventually

WAIT = " THEN TOOL collaboration.wait_agent"
TASK = {"task_name": "count", "fork_turns": "none", "message": "Count."}
SPAWN = f"TOOL collaboration.spawn_agent {json.dumps(TASK)}{WAIT}"
FOLLOW_UP = f'TOOL collaboration.followup_task {{"target": "count", "message": "More."}}{WAIT}'


@pytest.fixture
def start_hook(sealed):
    install(sealed, "codex", {"SessionStart": adding("SessionStart")}, matcher="startup")


def assert_continues(later, earlier):
    assert later.body["input"][: len(earlier.body["input"])] == earlier.body["input"]
    for name in ("prompt_cache_key", "instructions", "tools"):
        assert later.body.get(name) == earlier.body.get(name)


def is_to_subagent(request):
    return any(item.get("recipient") == "/root/count" for item in request.body["input"])


async def until_subagents_end(driver):
    while [each.running for each in driver.events if isinstance(each, Jobs)][-1]:
        await driver.until(Jobs)


@pytest.mark.slow
async def test_a_restart_and_an_undo_keep_the_prefix_and_the_key(model, sealed):
    configure(sealed, change=('name = "rehearsal"', 'name = "OpenAI"'))
    history = [user("<environment_context> is a tag"), assistant("So it is.")]
    async with drive(CODEX, sealed, history, permissions="read-only") as driver:
        await driver.turn("THINK RUN echo one")
        await driver.turn("two")
    source, context = model.last, driver.context
    async with drive(CODEX, sealed, context, permissions="read-only") as driver:
        await driver.turn("undone")
        assert_continues(model.last, source)
        assert model.last.raw.count(b"<permissions instructions>") == 1
        assert await driver.engine.reload(context)
        await driver.turn("three")
    assert_continues(model.last, source)
    assert "undone" not in model.last.texts


async def test_a_start_hook_runs_once_and_its_text_stays_in_place(model, sealed, start_hook):
    async with drive(CODEX, sealed) as driver:
        await driver.turn("one")
        async with drive(CODEX, sealed, driver.context) as fork:
            await fork.turn("two")
    assert_continues(model.last, model.requests[0])
    assert model.last.raw.count(b"xyzSessionStart") == 1
    assert "A hook added this: xyzSessionStart" in CODEX.adapt(fork.context, Target()).notes


async def test_the_users_own_codex_never_sees_the_thread(model, sealed, start_hook):
    launch = launch_for(CODEX, sealed)
    async with drive(CODEX, sealed) as driver:
        await driver.turn("a secret")
        async with open_server(CODEX.command(launch.config, launch.env), launch) as own:
            assert (await own.call("thread/list"))["data"] == []
        assert list(CODEX.session_files(sealed.env)) == []
        files = [path for path in sealed.home.rglob("*") if path.is_file()]
        assert all(path.is_symlink() for path in files if b"a secret" in path.read_bytes())
    assert list(sealed.home.rglob("rollout-*")) == []


async def test_the_users_sessions_are_not_indexed_for_each_engine(sealed):
    launch = launch_for(CODEX, sealed)
    async with open_server(CODEX.command(launch.config, launch.env), launch) as own:
        thread = (await own.call("thread/start"))["thread"]["id"]
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "a"}]}
        await own.call("thread/inject_items", threadId=thread, items=[item])
    async with drive(CODEX, sealed) as driver:
        await driver.turn("hello")
        (index,) = sealed.root.glob("scratch/**/state_*.sqlite")
        with closing(sqlite3.connect(index)) as db:
            assert db.execute("SELECT title FROM threads").fetchall() == [("hello",)]


async def test_a_history_without_its_first_reply_gets_the_instructions_anew(model, sealed):
    instructions = sealed.project / "AGENTS.md"
    instructions.write_text("Use tabs.")
    async with drive(CODEX, sealed) as driver:
        await driver.turn("one")
        assert await driver.engine.configure(launch_for(CODEX, sealed, permissions="all"))
        await driver.turn("two")
        driver.context = driver.context[2:]
        assert await driver.engine.reload(driver.context)
        await driver.turn("three")
        assert_model_got_context(model, driver)
    assert model.last.raw.count(b"Use tabs.") == 1
    assert model.last.body["prompt_cache_key"] == model.requests[0].body["prompt_cache_key"]


@pytest.mark.slow
async def test_a_new_thread_has_the_present_settings_and_not_those_of_its_past(model, sealed):
    configure(
        sealed, 'sandbox_mode = "read-only"', "[sandbox_workspace_write]\nexclude_slash_tmp = true"
    )
    async with drive(CODEX, sealed, permissions="all", thinking="xhigh", system="Old.") as driver:
        await driver.turn("one")
    async with drive(CODEX, sealed, driver.context, system="Old.") as asking:
        await asking.turn("RUN touch written", allow=False)
    assert not (sealed.project / "written").exists()
    async with drive(CODEX, sealed, driver.context, permissions="all", system="New.") as changed:
        await changed.turn("two")
    assert "New." in model.last.system and "Old." not in model.last.system
    (moved := sealed.root / "moved").mkdir()
    settings = {"permissions": "edits", "system": "Old.", "cwd": str(moved)}
    async with drive(CODEX, sealed, driver.context, **settings) as changed:
        await changed.turn(f"RUN touch here {sealed.home}/outside", allow=False)
    assert (moved / "here").exists() and not (sealed.home / "outside").exists()
    assert model.last.body["reasoning"]["effort"] != "xhigh"


async def test_a_restart_after_a_compaction_keeps_the_prefix(model, sealed):
    async with drive(CODEX, sealed, permissions="all") as driver:
        await driver.turn("USAGE 250000 ;; RUN echo within a turn")
    source = model.last
    async with drive(CODEX, sealed, driver.context, permissions="all") as driver:
        await driver.turn("next")
    assert_continues(model.last, source)


async def test_a_finished_subagent_goes_on_in_a_fork_and_after_an_undo(model, sealed):
    def last_task():
        return list(filter(is_to_subagent, model.requests))[-1]

    async with drive(CODEX, sealed) as source:
        await source.turn(SPAWN)
        await until_subagents_end(source)
        context, first = list(source.context), last_task()
        async with drive(CODEX, sealed, context) as fork:
            await fork.turn(FOLLOW_UP)
            assert_continues(second := last_task(), first)
            assert len(second.body["input"]) > len(first.body["input"])
            await until_subagents_end(fork)
            later = list(fork.context)
            await fork.turn("undone")
            assert await fork.engine.reload(later)
            await fork.turn(FOLLOW_UP)
            assert_continues(third := last_task(), second)
            assert third is not second
    assert list(sealed.home.rglob("rollout-*")) == []


async def test_a_subagent_of_the_older_kind_goes_on_after_an_undo(model, sealed):
    def call(name, **arguments):
        return f"text(await tools.multi_agent_v1__{name}({json.dumps(arguments)}));"

    async with drive(CODEX, sealed, model="gpt-5.6-luna") as driver:
        await driver.turn(
            'TOOL exec const agent = await tools.multi_agent_v1__spawn_agent({message: "plum"});'
            "text(agent); await tools.multi_agent_v1__wait_agent({targets: [agent.agent_id]})"
        )
        agent = re.search(r'agent_id":"([\w-]+)', driver.context[2].text)[1]
        context = driver.context[:3]
        assert await driver.engine.reload(context)
        steps = call("resume_agent", id=agent) + call("send_input", target=agent, message="pear")
        await driver.send(f"TOOL exec {steps}")
        expected = ["plum", "echo: plum", "pear"]
        await wait_until(lambda: expected in [each.texts for each in model.requests])


def test_rm_erases_what_a_subagent_did(omni):
    omni("send", "-e", "codex", SPAWN)
    assert list(omni.sealed.root.rglob("engine-subagents/*/*.jsonl"))
    omni("rm", ".", "--yes")
    eventually(lambda: not list(omni.sealed.root.rglob("*.jsonl")))


async def test_a_subagent_can_inherit_the_conversation(model, sealed):
    history = [user("The word is plum."), assistant("Yes.")]
    async with drive(CODEX, sealed, history) as driver:
        await driver.send(SPAWN.replace('"none"', '"all"').replace(WAIT, " THEN HANG"))
        await driver.until(Delta)
        await wait_until(lambda: any(map(is_to_subagent, model.requests)))
    task = next(filter(is_to_subagent, model.requests))
    assert "The word is plum." in task.texts


async def test_a_goal_outlives_its_engine_and_waits_for_a_prompt(model, sealed):
    create = 'TOOL exec text(await tools.goals__create_goal({objective: "Paint the shed"}))'
    async with drive(CODEX, sealed) as driver:
        await driver.send(f"{create} THEN HANG")
        await driver.until(Delta)
        await driver.interrupt()
    asked = len(model.requests)
    async with drive(CODEX, sealed, driver.context) as driver:
        await driver.send("TOOL exec text(await tools.goals__get_goal({})) THEN HANG")
        await driver.until(Delta)
        assert "Paint the shed" in driver.context[-1].text
    assert len(model.requests) == asked + 2


async def test_with_memories_on_codex_stores_no_thread(model, sealed):
    configure(sealed, change=("features = {", "features = { memories = true,"))
    async with drive(CODEX, sealed, permissions="all") as driver:
        await driver.turn("RUN echo one")
        await driver.turn("/compact")
        await driver.turn("two")
        assert_model_got_context(model, driver)
        assert list(sealed.root.rglob("rollout-*")) == []
