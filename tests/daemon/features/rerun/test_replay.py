"""The rules of a replay, whether `rerun` or a plan starts it."""

import pytest

from omni_daemon.engines.events import Ended
from omni_daemon.features.approvals.proposals import propose
from omni_daemon.features.caller import Caller
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Text
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, CheckPlan, Target
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.pause import Pause, Unpause
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.rerun import CheckRerun, Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.rewind import Rewind
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.send import RunShell
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.views import Replay
from tests.support.in_process import eventually

OLD = ["a", "re: a", "b", "re: b", "c", "re: c"]


@pytest.fixture
async def abc(run):
    for text in "abc":
        await run.turn(text)
    return run


def forget_prompts(run):
    """A replay repeats them, and `prompted` must not take the old for the new."""
    for engine in run.engines:
        engine.prompts.clear()


async def texts(run):
    return [m.text for m in (await run.call(Show(session=run.id, last=None))).messages]


async def queue(run):
    return [(each.text, each.held) for each in await run.call(GetQueue(session=run.id))]


async def plan(run, text, **fields):
    forget_prompts(run)
    return await run.call(ApplyPlan(target=Target(run.id), plan=text, **fields))


async def rerun(run, message, text=None, **fields):
    forget_prompts(run)
    accepted = await run.call(
        Rerun(session=run.id, message=message, text=text, replay=True, **fields)
    )
    run.id = accepted.session.id


async def finish(run, prompt, reply=None, problem=None):
    """Ends the prompt's turn, and returns all that its engine had been given."""
    engine = await run.prompted(prompt)
    turn, given = run.live.turn, list(engine.memory)
    engine.prompts.clear()
    await (engine.emit(Ended(problem)) if problem else engine.reply(reply or f"new: {prompt}"))
    await turn.wait()
    return given


async def fail(run, prompt):
    await finish(run, prompt, problem=Problem("provider", "It broke."))


async def test_later_prompts_follow_the_new_text_and_its_new_replies(abc):
    await rerun(abc, "0", "A")
    await finish(abc, "A")
    await finish(abc, "b")
    assert await finish(abc, "c") == ["A", "new: A", "b", "new: b", "c"]
    assert (abc.session.status, abc.session.replay) == ("idle", None)


async def test_at_a_reply_with_no_text_only_the_later_prompts_are_sent(abc):
    await rerun(abc, "3")
    assert await finish(abc, "c") == OLD[:5]


async def test_a_prompt_keeps_its_attachments(run):
    await run.turn("a")
    await run.send("b", attachments=(Text("notes", name="notes.txt"),))
    engine = await eventually(lambda: next((e for e in run.engines if e.prompts[1:]), None))
    await engine.reply("re: b")
    await run.rest()
    source = await run.call(Show(session=run.id))
    await rerun(run, "1")
    assert (await run.call(Show(session=run.id))).messages[2].parts == source.messages[2].parts


async def test_a_clear_stays_between_its_prompts(abc):
    await abc.send("/clear")
    await abc.turn("d")
    await rerun(abc, "4", "C")
    await finish(abc, "C")
    assert await finish(abc, "d") == ["d"]


async def test_a_shell_command_stays_with_its_output_and_is_not_run_again(abc):
    await abc.call(RunShell(command="echo $$", session=abc.id), {"PATH": "/usr/bin:/bin"})
    await abc.rest()
    ran = (await texts(abc))[-1]
    await abc.turn("why?")
    await rerun(abc, "4", "C")
    await finish(abc, "C")
    assert (await finish(abc, "why?"))[-2:] == [ran, "why?"]


async def test_the_number_of_turns_is_known_beforehand(abc):
    request = Rerun(session=abc.id, message="2", replay=True)
    assert (await abc.call(CheckRerun(rerun=request))).turns == 2
    assert (
        await abc.call(CheckPlan(target=Target(abc.id), plan="pick 0-1\nreplay 2-5"))
    ).turns == 2


async def test_a_dry_run_sends_nothing(abc):
    applied = await plan(abc, "replay 0-5", dry_run=True)
    assert (applied.turns, applied.replay, await texts(abc)) == (3, None, OLD)


async def test_picked_messages_keep_their_places_around_replayed_ones(abc):
    await plan(abc, "replay 0\npick 2-3\nreplay 4\ninsert [assistant] end")
    assert await finish(abc, "a") == ["a"]
    assert await finish(abc, "c") == ["a", "new: a", "b", "re: b", "c"]
    assert (await texts(abc))[5:] == ["new: c", "end"]


async def test_the_next_turn_gets_what_followed_the_last_replayed_prompt(abc):
    await plan(abc, "replay 0\npick 2-5")
    await finish(abc, "a")
    await abc.send("d")
    assert await finish(abc, "d") == ["a", "new: a", *OLD[2:], "d"]


async def test_the_session_says_how_far_it_has_come(abc):
    await plan(abc, "replay 0-5")
    await finish(abc, "a")
    assert abc.session.replay == Replay(turn=2, turns=3)


async def test_a_failure_stops_it_and_retry_goes_on_within_one_step_of_undo(abc):
    await plan(abc, "replay 0-5")
    await finish(abc, "a")
    await fail(abc, "b")
    assert await queue(abc) == [("c", True)]
    await abc.call(Retry(session=abc.id))
    await finish(abc, "b")
    assert await finish(abc, "c") == ["a", "new: a", "b", "new: b", "c"]
    await abc.call(Undo(session=abc.id))
    assert await texts(abc) == OLD


async def test_a_send_that_arrives_meanwhile_comes_last_and_is_undone_by_itself(abc):
    await plan(abc, "pick 0-1\nreplay 2-5")
    await abc.send("d")
    for prompt in "bcd":
        await finish(abc, prompt)
    await abc.call(Undo(session=abc.id))
    assert (await texts(abc))[2:] == ["b", "new: b", "c", "new: c"]


async def test_it_goes_before_messages_that_were_queued_earlier(abc):
    await abc.call(Pause(session=abc.id))
    await abc.send("d")
    assert (await plan(abc, "pick 0-3\nreplay 4")).replay.queued
    await abc.call(Unpause(session=abc.id))
    assert await queue(abc) == [("d", False)]


async def test_undo_in_the_middle_gives_up_the_rest_and_spares_other_messages(abc):
    await plan(abc, "replay 0\nreplay 2\npick 4-5")
    await abc.send("d")
    await abc.call(Interrupt(session=abc.id))
    assert "giving up" in (await abc.call(Undo(session=abc.id))).summary
    assert (await queue(abc), abc.session.replay) == ([("d", True)], None)
    await abc.call(Retry(session=abc.id))
    assert await finish(abc, "d") == [*OLD, "d"]


async def test_going_back_to_a_message_gives_up_the_rest(abc):
    await plan(abc, "pick 0-1\nreplay 2\nreplay 4")
    await abc.call(Interrupt(session=abc.id))
    rewound = await abc.call(Rewind(session=abc.id, message="1", what="conversation"))
    assert "giving up" in rewound.summary
    assert (await queue(abc), abc.session.replay) == ([], None)


async def test_undoing_a_turn_taken_in_the_middle_leaves_the_replay(abc):
    await plan(abc, "replay 0-5")
    await fail(abc, "a")
    await abc.turn("aside")
    await abc.call(Undo(session=abc.id))
    assert await queue(abc) == [("b", True), ("c", True)]


async def test_a_send_after_its_last_turn_failed_follows_the_picked_messages(abc):
    await plan(abc, "pick 0-1\nreplay 2\npick 4-5")
    await fail(abc, "b")
    await abc.send("d")
    assert await texts(abc) == ["a", "re: a", "b", "c", "re: c", "d"]


async def test_retry_ends_a_replay_that_was_edited_after_its_last_turn_failed(abc):
    await plan(abc, "pick 0-1\nreplay 2\npick 4-5")
    await fail(abc, "b")
    edited = await plan(abc, "pick 0-2\ninsert [assistant] half")
    assert any("does not reach" in notice for notice in edited.notices)
    await abc.call(Retry(session=abc.id))
    await finish(abc, "Continue from where you stopped.")
    assert (await texts(abc))[-2:] == ["c", "re: c"]


async def test_a_prompt_that_is_dropped_from_the_queue_is_skipped(abc):
    await plan(abc, "replay 0-5")
    second, _ = await abc.call(GetQueue(session=abc.id))
    await abc.call(ChangeQueue(session=abc.id, drop=(second.id,)))
    await finish(abc, "a")
    assert await finish(abc, "c") == ["a", "new: a", "c"]


async def test_no_prompt_overtakes_one_that_is_held(abc):
    await plan(abc, "replay 0-5")
    second, _ = await abc.call(GetQueue(session=abc.id))
    await abc.call(ChangeQueue(session=abc.id, hold=(second.id,)))
    await finish(abc, "a")
    assert await queue(abc) == [("b", True), ("c", True)]


async def test_a_second_replay_is_refused_while_one_is_unfinished(abc):
    await plan(abc, "replay 0-5")
    await fail(abc, "a")
    with pytest.raises(OmniError, match="unfinished replay"):
        await plan(abc, "replay 0")


async def test_a_fork_may_not_replay_where_its_source_is_running(abc):
    await abc.begin("d")
    with pytest.raises(OmniError, match="still running"):
        await plan(abc, "replay 0-6", fork=True)


async def test_the_time_limit_covers_the_whole_replay(abc):
    await plan(abc, "replay 0-5", timeout=0)
    await eventually(lambda: abc.session.status == "stopped")
    assert await queue(abc) == [("b", True), ("c", True)]


async def test_a_secret_is_erased_from_all_that_waits(abc):
    secret = "Zq7vXk2mPw9RfLd4"
    await plan(abc, f"pick 0-5\ninsert [user] {secret}\ninsert [assistant] got {secret}")
    await plan(abc, "replay 0\npick 2-5\nreplay 6\npick .:7")
    await fail(abc, "a")
    await abc.call(Redact(secret=secret, erase=True))
    waiting = "SELECT message FROM queue UNION ALL SELECT entry FROM kept_entries"
    bodies = [body for (body,) in abc.daemon.database.reader.execute(waiting)]
    assert len(bodies) == 6 and not any(secret.encode() in body for body in bodies)


async def test_removing_the_source_does_not_harm_a_replay(abc):
    source = abc.id
    abc.id = (await plan(abc, "replay 0\npick 2-3\nreplay 4", fork=True)).session
    await abc.call(Remove(session=source))
    await finish(abc, "a")
    await finish(abc, "c")
    context = await abc.call(GetContext(session=abc.id))
    assert [m.text for m in context.messages] == ["a", "new: a", "b", "re: b", "c", "new: c"]


async def test_an_approval_shows_every_prompt(abc):
    request = Rerun(session=abc.id, message="0", text="A", replay=True)
    proposal = propose(abc.daemon, Caller("agent", env={}), request)
    assert "replay 3 prompts" in proposal.summary
    assert [line for line in proposal.detail.splitlines() if "|" in line] == [
        "  | A",
        "  | b",
        "  | c",
    ]
    assert proposal.options == ["--replay"]  # So it is parked even when the gate is off.
