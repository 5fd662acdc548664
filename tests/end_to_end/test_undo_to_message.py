"""`omni undo --to-message` and `--only-files`."""

# ruff: noqa: E501

from inline_snapshot import snapshot

from omni_protocol.requests.rewind import PreviewRewind
from tests.support.attempts import ALL
from tests.support.control import converse
from tests.support.output import output_of


def two_turns(omni):
    session = omni.json("send", *ALL, "RUN echo one > one")["session"]
    converse(omni, "RUN echo two > two", session=session)
    return omni.texts()


def test_the_conversation_and_the_files_go_back_as_one_revision(omni, quick_repo):
    before, texts = quick_repo.files(), two_turns(omni)
    after = quick_repo.files()
    assert "--yes" in omni.fails("undo", "--to-message", "0", "--files", status=2)
    assert output_of(omni, "undo", "--to-message", "0", "--files", "--yes") == snapshot("""\
Took the conversation and files back to before message 0. `omni undo session1 --files` reverses that.
--- stderr
This changes 2 files in /project:
  deleted   one
  deleted   two
note: Uncertain whether the agent or you changed these during the turn: one, two
""")
    assert (omni.texts(), quick_repo.files()) == ([], before)
    omni("undo", "--files", "--yes")
    assert (omni.texts(), quick_repo.files()) == (texts, after)

    omni("undo", "--to-message", "last-user")
    assert (omni.texts(), quick_repo.files()) == (texts[: len(texts) // 2], after)
    assert "nothing to take back" in omni.fails("undo", "--to-message", "-1")


def test_only_the_files_go_back_and_the_model_is_told(omni, quick_repo):
    texts = two_turns(omni)
    quick_repo.write({"two": "mine\n"})
    assert "conflict: two" in omni.fails("undo", "--only-files", "--yes")
    quick_repo.write({"two": "two\n"})
    omni("undo", "--only-files", "--yes")
    assert {"one", "two"} & quick_repo.files().keys() == {"one"}
    told = "The user took these files back to an earlier state: two"
    assert omni.texts(command="context") == [*texts, told]


def test_options_that_contradict_each_other_are_refused(example):
    for words in ("--to 1 --to-message 0", "--to 1 --only-files", "--files --only-files"):
        assert "exclude each other" in example.fails("undo", *words.split(), status=2)


def test_going_back_says_which_changes_are_a_forks(omni, quick_repo):
    source = omni.json("send", *ALL, "RUN echo one > one")["session"]
    omni("fork", source, "--name", "later")
    converse(omni, "RUN echo two > two", session="later")

    def told(session):
        preview = omni.connect().call(PreviewRewind(session=session, message="0"))
        assert [change.path for change in preview.files.changes] == ["one", "two"]
        return [notice for notice in preview.files.notices if "related" in notice]

    assert told(source) == ["This also takes back what the related session later changed: two"]
    assert told("later") == []
