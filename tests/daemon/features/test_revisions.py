"""What takes `SESSION@REV`, and the differences between revisions."""

import pytest

from omni_client.render.differences import difference_blocks, unstyled
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import current_session, newest_session
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.diff import Compare
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.export import Export
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.log import Log
from omni_protocol.requests.ls import IsSession
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.search import Search
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.requests.use import Use
from omni_protocol.settings import Settings
from tests.support.messages import texts

BOTH_TURNS = ["use port 8080", "re: use port 8080", "two", "re: two"]


@pytest.fixture
async def run(run):
    """Revisions 1 and 2 are turns."""
    await run.turn("use port 8080")
    await run.turn("two")
    return run


@pytest.fixture
def caller(tmp_path):
    return Caller("test", cwd=str(tmp_path), terminal="one", env={})


async def edit(run, plan, **fields):
    return await run.call(ApplyPlan(target=Target(run.id), plan=plan, **fields))


async def shown(run, session):
    return texts((await run.call(Show(session=session))).messages)


def as_text(differences):
    return difference_blocks(differences, unstyled).splitlines()


@pytest.mark.parametrize("read", [Show, GetContext])
async def test_a_revision_has_the_history_from_before_an_edit(run, read):
    await edit(run, "pick 2-3")
    transcript = await run.call(read(session=f"{run.id}@2"))
    assert texts(transcript.messages) == BOTH_TURNS
    assert transcript.notes[0].text == "As at revision 2 (turn: two)"


async def test_a_name_with_an_at_sign_comes_before_a_revision(run):
    await run.call(Fork(session=run.id, settings=Settings(name=f"{run.id}@1")))
    assert await shown(run, f"{run.id}@1") == BOTH_TURNS


@pytest.mark.parametrize("revision, words", [("9", "no revision 9"), ("-1", "nor a revision")])
async def test_a_revision_that_does_not_exist_is_refused(run, revision, words):
    with pytest.raises(OmniError, match=words):
        await shown(run, f"{run.id}@{revision}")


@pytest.mark.parametrize(
    "other", [Send(text="x"), Undo(), Log(), Search(query="x"), Remove(session="x")]
)
async def test_other_requests_refuse_a_revision(run, other):
    other.session = f"{run.id}@1"
    with pytest.raises(OmniError, match="names a revision"):
        await run.call(other)


async def test_send_can_tell_a_revision_from_a_message(run):
    answers = [await run.call(IsSession(word=word)) for word in (f"{run.id}@1", "react@18", "@1")]
    assert answers == [True, False, False]


async def test_an_export_is_of_one_revision_or_of_all(run):
    with pytest.raises(OmniError, match="is one revision"):
        await run.call(Export(session=f"{run.id}@1", revisions=True))


@pytest.mark.parametrize(
    "revision, message, count", [("", None, 2), ("@2", None, 4), ("@2", "2", 2), ("@2", "-1", 4)]
)
async def test_a_fork_has_the_history_up_to_its_message(run, revision, message, count):
    await edit(run, "pick 0-1")
    made = (await run.call(Fork(session=run.id + revision, message=message))).session
    assert (await shown(run, made.id), made.status) == (BOTH_TURNS[:count], "idle")


async def test_a_fork_of_a_revision_gives_its_engine_that_history(run):
    await edit(run, "replace 8080 9090")
    run.id = (await run.call(Fork(session=f"{run.id}@1"))).session.id
    assert (await run.begin("next")).memory == [*BOTH_TURNS[:2], "next"]


async def test_a_rerun_starts_from_a_revision(run):
    await edit(run, "pick 2-3")
    await run.call(Rerun(session=f"{run.id}@2", message="2", text="next"))
    assert (await run.prompted("next")).memory == [*BOTH_TURNS[:2], "next"]


async def test_a_forks_log_names_the_revision_that_it_came_from(run):
    made = await run.call(Fork(session=f"{run.id}@1"))
    [start] = await run.call(Log(session=made.session.id))
    assert start.summary == f"fork of {run.id}@1"


async def test_a_fork_becomes_current(run, caller):
    made = await dispatch(run.daemon, caller, Fork(session=run.id))
    assert current_session(run.daemon, caller).session.id == made.session.id


@pytest.mark.parametrize("find", [current_session, newest_session])
async def test_a_bookmark_does_not_take_its_sources_place(run, caller, find):
    await dispatch(run.daemon, caller, Use(session=run.id))
    await dispatch(run.daemon, caller, Fork(settings=Settings(name="mark")))
    assert find(run.daemon, caller).session.id == run.id


@pytest.mark.parametrize(
    "plan, edits, expected",
    [
        (
            "replace 8080 9090",
            {},
            [
                "@@ 0 [user] changed @@",
                "~ use port [-8080-]{+9090+}",
                "@@ 1 [assistant] changed @@",
                "~ re: use port [-8080-]{+9090+}",
            ],
        ),
        (
            "drop 0-1\nedit 2\npick 3",
            {2: "two more"},
            [
                "@@ 0 [user] removed @@",
                "- use port 8080",
                "@@ 1 [assistant] removed @@",
                "- re: use port 8080",
                "@@ 2 → 0 [user] changed @@",
                "~ two{+ more+}",
            ],
        ),
        ("pick 0-1\ninsert hello\npick 2-3", {}, ["@@ 2 [user] added @@", "+ hello"]),
        ("pick 3\npick 0-2", {}, ["@@ 3 → 0 [assistant] moved @@", "  re: two"]),
    ],
)
async def test_a_diff_of_revisions_shows_only_what_changed(run, plan, edits, expected):
    await edit(run, plan, texts=edits)
    comparison = await run.call(Compare(a=f"{run.id}@2", b=f"{run.id}@3"))
    assert as_text(comparison.differences) == expected


async def test_a_revision_alone_is_compared_with_the_present(run):
    comparison = await run.call(Compare(a=None, b=f"{run.id}@1"))
    assert [(each.kind, each.new) for each in comparison.differences] == [
        ("added", 2),
        ("added", 3),
    ]


async def test_an_edit_between_two_revisions_changes_no_files(run):
    await edit(run, "pick 0-1")
    comparison = await run.call(Compare(a=None, b=f"{run.id}@2"))
    assert (comparison.files, comparison.notices) == ([], [])


async def test_an_edited_fork_is_aligned_with_its_source(run):
    made = await edit(run, "edit 0\npick 1-3", texts={0: "use port 1"}, fork=True)
    comparison = await run.call(Compare(a=None, b=made.session))
    assert [(each.kind, each.old) for each in comparison.differences] == [("changed", 0)]


async def test_the_log_has_what_each_revision_changed(run):
    await run.send("/clear")
    await edit(run, "drop 0\npick 1-3")
    await run.call(Undo(session=run.id))
    logged = await run.call(Log(session=run.id, patch=True, limit=4))
    changes = [[(each.kind, each.role) for each in item.differences] for item in logged]
    assert changes == [
        [("added", "user")],
        [("removed", "user")],
        [("added", "clear")],
        [("added", "user"), ("added", "assistant")],
    ]
