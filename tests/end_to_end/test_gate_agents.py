"""An agent that omni started, calling omni from its shell tool."""

import json
import re

import pytest

from omni_daemon.features.approvals import gate
from omni_daemon.features.approvals.proposals import PROPOSERS
from omni_daemon.features.caller import Caller
from omni_daemon.servers.dispatch import OPERATIONS
from omni_protocol.errors import OmniError
from omni_protocol.requests import Request
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.ls import ListSessions
from omni_protocol.settings import Answer, Settings
from tests.support.control import converse
from tests.support.omni import PROGRAM


def script(omni, *commands):
    """The prompt that has an agent run the commands, and a way to read their exits and output."""
    lines = [
        f"{{ {command}; }} >{n}.out 2>&1; echo $? >{n}.exit" for n, command in enumerate(commands)
    ]
    (omni.project / "script.sh").write_text("\n".join(lines))

    def results():
        return [
            (int((omni.project / f"{n}.exit").read_text()), (omni.project / f"{n}.out").read_text())
            for n in range(len(commands))
        ]

    return "RUN sh script.sh", results


@pytest.mark.slow
def test_an_agent_reads_asks_for_turns_and_is_refused_the_rest(omni, model):
    other = converse(omni, "one")
    model.fail_next(400)
    failed = omni.json("send", "--new", "try again", status=1)["session"]
    own = omni("new", "-e", "claude", "--permissions", "all")
    refused = [
        "omni approve $(omni inbox | head -1 | cut -d' ' -f1)",
        "omni deny $(omni inbox | head -1 | cut -d' ' -f1)",
        f"omni rm --yes {other}",
        f"omni set {other} --permissions all",
        "omni daemon stop",
        "setsid --fork omni pause . 2>&1 | cat; false",
    ]
    prompt, results = script(
        omni,
        "omni show --json",
        "omni rerun . 0 'from the agent'",
        f"omni send {other} '/clear'",
        "omni send --new -e chat --json fresh",
        f"omni ask {other} aside",
        f"omni retry {failed}",
        "omni rerun . 99 nowhere",
        *refused,
    )
    omni("send", own, prompt, env={"OMNI_SESSION": other})
    shown, *parked, invalid = results()[:7]

    assert json.loads(shown[1])["session"]["id"] == own
    assert invalid[0] == 1
    assert "has no message 99" in invalid[1]
    for status, said in results()[7:]:
        assert status == 1
        assert "An agent may not use" in said
    daemon = omni.connect()
    items = daemon.call(ListInbox())
    assert [item.kind for item in items] == ["rerun", "send", "send", "ask", "retry"]
    for item, (status, said) in zip(items, parked, strict=True):
        assert status == 3
        assert f"omni approve {item.id}" in said
        assert item.detail.startswith(f"asked by    agent in {own}\n")
    assert re.search(r"engine +claude\npermissions all\n", items[0].detail)
    assert len(daemon.call(ListSessions()).sessions) == 3
    assert len(model.requests) == 4

    texts = ["from the agent", "/clear", "fresh", "aside", "try again"]
    for item, text in zip(items, texts, strict=True):
        before = len(model.requests)
        session = daemon.call(Decide(id=item.id, answer=Answer(allow=True))).session
        omni("wait", session)
        assert [request.texts[-1] for request in model.requests[before:]] == [text]
    assert omni.texts(other) == ["one", "echo: one", "/clear", "echo: /clear"]


@pytest.mark.parametrize("engine", ["codex", "gemini"])
def test_the_other_engines_meet_the_same_gate_and_are_asked_nothing(omni, engine):
    """Gemini's shell tool is a terminal, and Codex's has the PATH of a login shell."""
    command = f"RUN {PROGRAM} rerun . 0; {PROGRAM} rerun . 0 again"
    done = omni.json("send", "-e", engine, "--permissions", "all", command)
    [row] = omni.json("inbox")
    assert row["session"] == done["session"]
    assert f"omni approve {row['id']}" in done["reply"]
    assert "An agent has no editor" in done["reply"]


def test_a_race_makes_no_worktree_until_it_is_approved(omni, model):
    prompt, results = script(
        omni,
        "omni send --new -e chat -n 2 race",
        "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first",
        "omni send --new -e chat -e chat:other race",
        "omni rerun . 0 x --worktree --files",
    )
    omni("send", "-e", "claude", "--permissions", "all", prompt)
    assert [status for status, _ in results()] == [2, 0, 3, 2]
    [row] = omni.json("inbox")
    assert "attempt     2 of 2\nengine      chat:other\n" in row["detail"]
    assert not (omni.project / ".git/worktrees").exists()

    before = len(model.requests)
    omni("approve", row["id"])
    model.wait(before + 1)
    assert [request.texts for request in model.requests[before:]] == [["race"]] * 2
    assert len(list((omni.project / ".git/worktrees").iterdir())) == 2
    assert "approved already" in omni.fails("approve", row["id"])


async def test_a_request_that_the_gate_cannot_describe_is_refused():
    class Novel(Request[None]):
        method = "novel"
        effect = "starts a turn"

    with pytest.raises(OmniError, match="may not use novel"):
        await gate.admit(None, Caller("agent", owner="an engine"), Novel())


def test_every_request_that_starts_a_turn_can_be_described():
    starting = {kind for kind, _ in OPERATIONS.values() if kind.effect == "starts a turn"}
    assert starting == set(PROPOSERS)


@pytest.mark.slow
def test_with_the_gate_off_an_agent_gains_nothing_and_cannot_loop(omni, model):
    omni.configure(tables="[control]\nrequire_approval_for_rerun = false")
    (omni.sealed.home / ".claude").mkdir(exist_ok=True)
    rules = {"permissions": {"allow": ["Bash(sh script.sh)", "Bash(omni:*)"]}}
    (omni.sealed.home / ".claude" / "settings.json").write_text(json.dumps(rules))
    freer = converse(omni, "one", settings=Settings(permissions="all"))
    (omni.project / "below").mkdir()
    prompt, results = script(
        omni,
        "ANTHROPIC_API_KEY=dummy-of-the-agent omni rerun . 0 'RUN omni rerun . 0 --no-edit'",
        "omni rerun . 0 x --permissions edits",
        "omni rerun . 0 x -C below",
        "omni rerun . 0 x -e codex",
        f"omni rerun {freer} 0 x -e claude",
        "omni send --new -e claude x",
    )
    omni("send", "--new", "-e", "claude", prompt)

    assert [status for status, _ in results()] == [0, 3, 3, 3, 3, 3]
    assert "Nothing has started" in results()[0][1], "the fork's own rerun must wait"
    assert {request.key for request in model.requests[1:]} == {omni.env["ANTHROPIC_API_KEY"]}
    assert (len(omni.json("ls")), len(omni.json("inbox"))) == (3, 6)
