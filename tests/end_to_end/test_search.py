"""`omni search`, and the index behind it."""

import json
import random
from contextlib import ExitStack, closing

import apsw
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inline_snapshot import snapshot

from omni_daemon.features.search.finder import Finder
from omni_daemon.store import chain, search_index
from omni_daemon.store.database import Database
from omni_daemon.store.search_text import folded
from omni_daemon.store.writer import Transaction
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.search import Search
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from omni_protocol.views import Session
from tests.support.control import converse
from tests.support.erasing import files_holding, fork_of
from tests.support.omni import eventually
from tests.support.output import output_of


def places(daemon, query, **filters):
    return [(hit.session, hit.index) for hit in daemon.call(Search(query=query, **filters)).hits]


def test_a_hit_names_the_session_and_index_that_rerun_takes(omni, terminal):
    session = converse(omni, "First things first.")
    converse(
        omni, f"{'Words before. ' * 9}\nCall parseHttpHeader \x1b[2J now.\nThanks", session=session
    )
    [hit] = omni.json("search", "httphead")
    assert (hit["session"], hit["index"], hit["role"]) == (session, 2, "user")
    assert hit["snippet"].startswith("…")
    assert "Call parseHttpHeader" in hit["snippet"]
    omni("rerun", *omni("search", "call", "PARSEhttp").split()[:2], "Another way")
    assert omni.model.last.texts == [*omni.texts(session)[:2], "Another way"]

    screen = terminal("search", "httphead", columns=70)
    assert screen.wait() == 0
    assert b"parse\x1b[1;31mHttpHead\x1b[0mer" in screen.output
    assert b"\x1b[2J" not in screen.output
    assert screen.text.splitlines()[0] == "First things first."
    assert screen.text.count("\n") == 1
    assert "There are more" in omni.run("search", "-n", "1", "first").stderr
    nothing = omni.run("search", "--", "--nowhere")
    assert (nothing.stdout, nothing.stderr) == ("", "note: No message holds that text.\n")


def test_only_current_histories_count_and_a_shared_message_is_listed_once(omni):
    daemon = omni.connect()
    source = converse(omni, "shared apple\nhello")
    converse(omni, "later pear\nhello", session=source)
    fork = fork_of(omni, source, 1, "forked plum\nhello")
    assert places(daemon, "apple") == [(source, 0)]
    assert places(daemon, "apple", session=fork) == [(fork, 0)]
    assert places(daemon, "pear", session=fork) == []
    daemon.call(ApplyPlan(target=Target(source), plan="drop 0-1\npick 2-3\n"))
    assert places(daemon, "apple") == [(fork, 0)]
    assert places(daemon, "pear") == [(source, 0)]
    daemon.call(Undo(session=fork))
    assert places(daemon, "plum") == []
    daemon.call(Remove(session=source))
    assert places(daemon, "apple") == [(fork, 0)]
    assert places(daemon, "pear") == []


def test_filters_narrow_it_and_tool_calls_and_results_are_searched(omni):
    (inner := omni.project / "inner").mkdir()
    (beside := omni.project / "inner2").mkdir()
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "grep", "arguments": '{"q":"kiwi"}'},
    }
    chat = [
        {"role": "user", "content": "Look for it"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "a.txt: kiwi"},
    ]
    (omni.project / "chat.json").write_text(json.dumps(chat))
    imported, daemon = omni("import", "chat.json", "-C", beside), omni.connect()
    demo = converse(omni, "kiwi", settings=Settings(engine="demo", cwd=str(inner)))
    assert {*places(daemon, "kiwi", engine="chat")} == {(imported, 1), (imported, 2)}
    assert places(daemon, "kiwi", role="tool") == [(imported, 2)]
    assert places(daemon, "kiwi", cwd="inner", role="user") == [(demo, 0)]
    assert places(daemon, "kiwi", cwd="inner", engine="chat") == []
    assert places(daemon, "kiwi", cwd="/") == places(daemon, "kiwi")
    assert {hit["session"] for hit in omni.json("search", "kiwi", "--here", cwd=inner)} == {demo}
    for request, complaint in [
        (Search(query=" "), "nothing to search"),
        (Search(query="x" * 1001), "over 1,000"),
        (Search(query="kiwi", engine="cluade"), "no engine cluade"),
        (Search(query="kiwi", session="nope"), "no session nope"),
    ]:
        with pytest.raises(OmniError, match=complaint):
            daemon.call(request)


@pytest.mark.slow
def test_the_index_catches_up_by_itself_and_rm_erases_from_it_what_no_fork_shares(omni):
    def is_indexed(trigram):
        path = omni.home / "index/0.db"
        try:
            with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
                return db.execute("SELECT 1 FROM trigrams WHERE term = ?", (trigram,)).get
        except apsw.Error:
            return False

    daemon = omni.connect()
    source = converse(omni, f"{'filler ' * 30_000}\nshared-apple")
    converse(omni, "private-qzj", session=source)
    fork = fork_of(omni, source, 1, "forked")
    eventually(lambda: is_indexed("qzj"), "the index")
    (omni.home / "index/0.db").unlink()
    assert places(daemon, "PRIVATE-Q") == [(source, 3), (source, 2)]
    eventually(lambda: is_indexed("qzj"), "a search to have it built again")
    with closing(apsw.Connection(str(omni.home / "omni.db"))) as db:
        db.execute("VACUUM INTO ?", (str(omni.home / "omni.db.format-1.backup"),))
    omni("rm", "--yes", source)
    assert not is_indexed("qzj")
    assert files_holding(omni.home, "private-qzj") == []
    assert places(daemon, "shared-apple") == [(fork, 1), (fork, 0)]


LETTERS = "aAb \n\"'*%_\\(-:\0ßSéÉ\u0301İ数据😀"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Shards that are whole, damaged, another store's, missing and half done, out of time order."""
    folder, dice, said = tmp_path_factory.mktemp("store"), random.Random(1), []
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(Database(str(folder / "omni.db"))),
        closing(apsw.Connection(str(folder / "omni.db"))) as db,
    ):
        patch.setattr(search_index, "ENTRIES_PER_FILE", 32)
        patch.setattr(search_index, "_LEAST_BATCH_BYTES", 0)
        db.pragma("synchronous", "off")
        for number in range(14):
            if number == 13:
                while search_index.catch_up(db, 0) is not None:
                    pass
            texts = ("".join(dice.choices(LETTERS, k=dice.randrange(40))) for _ in range(15))
            messages = [Message("user", (Text(text),), time=dice.random()) for text in texts]
            session = Session(id="", engine=f"engine{number % 2}", cwd="/")
            writer = (transaction := Transaction(db)).create(session, None, "test")
            writer.extend([chain.add_entry(db, message) for message in messages])
            transaction.finish()
            said += [(message, session.engine) for message in messages]
        (folder / "index/1.db").write_bytes(b"damaged" * 100)
        (folder / "index/2.db").unlink()
        with closing(apsw.Connection(str(folder / "index/3.db"))) as foreign:
            foreign.execute("UPDATE progress SET message_id = 'other'; DELETE FROM messages")
        yield db, lambda: sorted(said, key=lambda each: -each[0].time)


@settings(max_examples=150)
@given(st.text(LETTERS, min_size=1, max_size=4), st.sampled_from([None, "engine1"]))
def test_any_query_finds_what_a_plain_search_does_whatever_state_the_index_is_in(
    store, query, engine
):
    db, newest_first = store
    hits = Finder(db, Search(query=query, engine=engine)).hits(30)
    said = [message for message, by in newest_first() if engine in (None, by)]
    wanted = [message.id for message in said if folded(query) in folded(message.text)]
    assert [hit.message for hit in hits] == wanted[:30]
    for hit in hits:
        assert " ".join(folded(query).split()) in folded(hit.snippet[slice(*hit.match)])


def test_a_damaged_index_is_built_again(store):
    db, _ = store
    while search_index.catch_up(db, 0) is not None:
        pass
    with ExitStack() as files:
        reached = [shard.survey(None, files).last for shard in search_index.shards(db)]
    assert reached == [*range(31, 210, 32), 210]


def test_search_prints_a_line_for_each_hit(example):
    assert output_of(example, "search", "tests") == snapshot("""\
session1 3  assistant   0s  echo: Add tests for it.
session1 2  user        0s  Add tests for it.
""")
