import json
import os
import shutil
import time
from pathlib import Path

import pytest

from omni_daemon.engines import registry
from omni_daemon.engines.registry import adapter_for
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange import importer
from omni_daemon.features.exchange.open import with_arguments
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.import_ import Import
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.native import LeaveNative, OfferNative, TakeNative
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.rm import CheckRemoval, Remove
from omni_protocol.requests.search import Search
from omni_protocol.requests.show import Show
from tests.support.transcripts import ClaudeFile

# Writing a copy for Claude Code runs nothing, but its program must exist.
ENGINE = f"[engines.claude]\ncommand = [{json.dumps(shutil.which('false'))}]"


class Desk:
    """A user with Claude Code's files in their home folder."""

    def __init__(self, run, folder):
        self.run, self.cwd = run, folder / "project"
        self.cwd.mkdir()
        self.env = {"HOME": str(folder / "home")}
        run.configure(ENGINE)

    async def call(self, request, **fields):
        caller = Caller("test", cwd=str(self.cwd), env=self.env, **fields)
        return await dispatch(self.run.daemon, caller, request)

    def file(self, *texts):
        return ClaudeFile(self.env, self.cwd, *texts)

    async def edit(self, session, plan):
        await self.call(ApplyPlan(target=Target(session), plan=plan))

    async def leave(self, session):
        return ClaudeFile.at((await self.call(LeaveNative(session=session))).file, self.cwd)

    async def rescue(self, plan="pick 2-3"):
        """Returns the session, the original and the copy."""
        original = self.file("broken", "b", "one", "1")
        os.utime(original.path, (0, time.time() - 60))
        session = (await self.call(TakeNative())).session
        await self.edit(session, plan)
        return session, original, await self.leave(session)

    async def texts(self, session):
        shown = await self.call(Show(session=session, last=None))
        return [message.text for message in shown.messages]

    async def sessions(self):
        return {each.id: each for each in (await self.call(ListSessions())).sessions}


@pytest.fixture
def desk(run, tmp_path, monkeypatch):
    fake = registry.adapter_for("demo")
    monkeypatch.setattr(registry, "adapter_for", lambda k: fake if k == "demo" else adapter_for(k))
    return Desk(run, tmp_path)


@pytest.fixture
def workers(monkeypatch):
    """Gains an item for each worker process that an import starts."""
    started, start = [], importer.open_worker
    monkeypatch.setattr(importer, "open_worker", lambda db: started.append(db) or start(db))
    return started


async def test_turns_on_the_copy_come_back_once_and_those_on_the_original_are_a_fork(desk, workers):
    session, original, copy = await desk.rescue()
    copy.chat("two", "2")
    assert await desk.texts(session) == ["one", "1", "two", "2"]
    workers.clear()
    assert await desk.texts(session) == ["one", "1", "two", "2"] and not workers

    original.chat("astray", "a")
    files = (await desk.call(Import(all=True))).files
    [fork] = [each.session for each in files if each.outcome == "forked"]
    assert await desk.texts(fork) == ["broken", "b", "one", "1", "astray", "a"]
    assert (await desk.sessions())[fork].parent.session == session
    assert fork in (await desk.call(Show(session=session, last=None))).notes[-1].text

    original.chat("further", "f")
    await desk.call(Import(all=True))
    assert (await desk.texts(fork))[4:] == ["astray", "a", "further", "f"]
    assert await desk.texts(session) == ["one", "1", "two", "2"]
    assert len(await desk.sessions()) == 2


async def test_turns_on_a_copy_are_a_fork_if_the_session_has_changed_since(desk):
    session, _, copy = await desk.rescue()
    await desk.edit(session, "drop 1\npick 0")
    copy.chat("two", "2")
    [fork] = (await desk.sessions()).keys() - {session}
    assert await desk.texts(fork) == ["one", "1", "two", "2"]
    assert await desk.texts(session) == ["one"]


async def test_an_original_that_was_merged_before_is_forked_whole(desk):
    original = desk.file("broken", "b", "one", "1")
    session = (await desk.call(TakeNative())).session
    await desk.edit(session, "pick 2-3")
    original.chat("merged", "m")
    await desk.call(Import(last=True))
    await desk.leave(session)
    original.chat("astray", "a")
    fork = (await desk.call(Import(files=(str(original.path),)))).files[0].session
    assert await desk.texts(fork) == ["broken", "b", "one", "1", "merged", "m", "astray", "a"]
    assert await desk.texts(session) == ["one", "1", "merged", "m"]


async def test_quitting_the_original_late_makes_no_fork_and_loses_no_turn(desk):
    session, original, copy = await desk.rescue()
    copy.chat("two", "2")
    os.utime(copy.path, (0, time.time() - 30))
    original.write({"type": "last-prompt", "sessionId": original.id})
    assert (await desk.call(TakeNative())).session == session
    assert desk.run.daemon.record(session).session.message_count == 4


async def test_a_copy_that_is_rewound_to_its_start_stays_with_its_session(desk):
    session, _, copy = await desk.rescue()
    copy.chat("afresh", "a", parentUuid=None)
    assert await desk.texts(session) == ["afresh", "a"]
    assert list(await desk.sessions()) == [session]


@pytest.mark.parametrize(("arguments", "is_fresh"), [({}, True), ({"file_path": "/a"}, False)])
async def test_a_copy_that_ends_in_a_result_is_dated_now_for_the_picker(desk, arguments, is_fresh):
    original = desk.file("one")
    original.say("assistant", [{"type": "tool_use", "id": "c", "name": "T", "input": arguments}])
    original.result("c", "huge")
    copy = await desk.leave((await desk.call(TakeNative())).session)
    *_, result, ending = map(json.loads, copy.path.read_text().splitlines())
    assert (result["timestamp"] == ending["timestamp"]) == is_fresh


async def test_a_change_of_model_in_the_engine_lasts_through_the_next_rescue(desk):
    session, _, copy = await desk.rescue()
    copy.say("user", "two")
    reply = {"role": "assistant", "id": "r", "model": "claude-haiku-5", "content": "2"}
    copy.add(type="assistant", message=reply)
    left = await desk.call(LeaveNative(session=session))
    assert left.resume_newest[1:] == ["-c"]
    assert '"model":"claude-opus' not in Path(left.file).read_text().splitlines()[-2]
    other = await desk.call(LeaveNative(session=session, model="sonnet"))
    assert other.resume_newest[1:] == ["-c", "--model=sonnet"]


async def test_a_copy_of_an_old_revision_leaves_the_latest_copy_in_place(desk):
    session, _, latest = await desk.rescue()
    await desk.leave(f"{session}@0")
    latest.chat("two", "2")
    assert await desk.texts(session) == ["one", "1", "two", "2"]


async def test_rm_and_redact_name_the_copy_and_a_removed_session_can_be_rescued_again(desk):
    session, _, copy = await desk.rescue()
    copy.chat("the key is hunter2-hunter2", "noted")
    redacted = await desk.call(Redact(secret="hunter2-hunter2"))
    assert any(str(copy.path) in line for line in redacted.out_of_reach)
    assert str(copy.path) in (await desk.call(CheckRemoval(session=session))).notices[0]
    await desk.call(Remove(session=session))
    copy.chat("later", "l")
    assert not await desk.sessions()
    assert (await desk.texts((await desk.call(TakeNative())).session))[-2:] == ["later", "l"]


async def test_auto_import_reads_only_what_has_changed(desk, workers):
    file = desk.file("one", "1")
    assert not await desk.sessions()
    desk.run.configure("auto_import = true")
    assert not (await desk.call(ListSessions(), is_http=True)).sessions
    damaged = Path(desk.env["HOME"], ".gemini/tmp/a/chats/session-1.json")
    damaged.parent.mkdir(parents=True)
    damaged.write_text('{"projectHash": "a", "messages": [')
    [session] = await desk.sessions()

    file.chat("two", "zebra")
    assert [hit.session for hit in (await desk.call(Search(query="zebra"))).hits] == [session]
    workers.clear()
    assert list(await desk.sessions()) == [session] and not workers
    outcomes = [each.outcome for each in (await desk.call(Import(all=True))).files]
    assert sorted(outcomes) == ["failed", "unchanged"]


async def test_a_directory_s_sessions_are_offered_once_and_not_imported(desk):
    assert not (await desk.call(OfferNative())).sessions
    os.utime(desk.file("older words", "1").path, (0, 0))
    desk.file("newer words", "1")
    offered = (await desk.call(OfferNative())).sessions
    assert [each.title for each in offered] == ["newer words", "older words"]
    assert not (await desk.call(OfferNative())).sessions and not await desk.sessions()
    assert (await desk.call(TakeNative(file=offered[1].file))).title == "older words"


async def test_what_cannot_be_taken_or_left_is_refused_with_a_next_step(desk, run):
    with pytest.raises(OmniError, match="have no session in"):
        await desk.call(TakeNative())
    desk.file("one", "1")
    with pytest.raises(OmniError, match="codex has no session in"):
        await desk.call(TakeNative(engine="codex"))
    await run.turn("hello")
    with pytest.raises(OmniError, match="no interface of its own") as refused:
        await desk.call(LeaveNative(session=run.id))
    assert "-e" in refused.value.problem.hint
    await run.begin("busy")
    with pytest.raises(OmniError) as refused:
        await desk.call(LeaveNative(session=run.id, engine="claude"))
    assert refused.value.problem.kind == "conflict"


def test_the_user_s_argument_replaces_only_a_flag_that_cannot_repeat():
    command = ["codex", "--model=a", "--sandbox=b", "-c", "x=1"]
    joined = with_arguments(command, ["-m", "z", "-c", "y=2"], "codex")
    assert joined == ["codex", "--sandbox=b", "-c", "x=1", "-m", "z", "-c", "y=2"]
