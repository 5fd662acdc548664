"""`omni blame`."""

import pytest

from omni_protocol.errors import OmniError
from omni_protocol.requests.blame import Blame
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from tests.support.attempts import ALL
from tests.support.talk import Talk


@pytest.fixture
def talk(omni, quick_repo):
    talk = Talk(omni, "shell", permissions="all")
    talk.assert_model_got_context = lambda: None  # This agent calls no model.
    return talk


def places(talk, file):
    lines = talk.daemon.call(Blame(file=file))
    return [(line.session, line.index) if line.session else line.origin for line in lines]


@pytest.mark.slow
def test_a_line_keeps_its_prompt_through_edits_commits_renames_and_apply(omni, talk, repo):
    talk.say("RUN echo first >> src/b.py")
    repo.write({"src/b.py": "mine\n" + repo.read("src/b.py")})
    repo.commit()
    fork = omni.json(
        "rerun", talk.id, "-1", "RUN echo tried >> src/b.py", "--worktree", "--current-files", *ALL
    )["session"]
    repo.write({"src/b.py": "also mine\n" + repo.read("src/b.py")})
    omni("apply", fork, "--yes")
    repo.git("mv", "src/b.py", "c.py")
    assert places(talk, "c.py") == [*["no agent"] * 3, (talk.id, 0), (fork, 4)]
    assert omni("blame", "c.py:5-").splitlines() == [
        f"{fork} 4 ?  5  tried",
        "",
        f"{fork} 4    RUN echo tried >> src/b.py",
        "? marks a line that you may have written during that turn.",
    ]


def test_a_prompt_that_was_undone_is_named_with_its_revision(talk, repo):
    talk.say("RUN echo first > new")
    talk.say("RUN echo second >> new")
    talk.daemon.call(Undo(session=talk.id))
    assert places(talk, "new") == [(talk.id, 0), (f"{talk.id}@2", 4)]


def test_a_message_keeps_its_files_when_it_is_edited(omni, talk, repo):
    talk.say("RUN echo port-8080 > new")
    talk.edit("replace 8080 9090")
    assert places(talk, "new") == [(talk.id, 0)]
    (diff,) = talk.daemon.call(Show(session=talk.id, diffs=True)).messages[1].diffs.values()
    assert "+port-8080" in diff
    said = omni.run("rerun", talk.id, "0", "RUN true", "--files", "--yes").stderr
    assert said.count("Uncertain whether") == 1
    assert "new" not in repo.files()


def test_what_cannot_be_traced_is_refused_with_the_cause(talk, repo):
    repo.write({".env": "KEY=1\n", "image": b"\0"})
    causes = {"nothing": "no file", "src": "not a regular", ".env": "ignored", "image": "binary"}
    for file, cause in causes.items():
        with pytest.raises(OmniError, match=cause):
            talk.daemon.call(Blame(file=file))
    with pytest.raises(OmniError, match="no line 2: its last is 1"):
        talk.daemon.call(Blame(file="src/b.py", first=2, last=2))
