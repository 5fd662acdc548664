"""The plain commands, on a terminal."""

from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.ls import GetSession, ListSessions
from omni_protocol.requests.new import New
from omni_protocol.requests.send import Send
from omni_protocol.settings import Answer, Settings
from tests.support.omni import eventually
from tests.support.terminal import ENTER


def test_send_asks_for_permission_in_its_terminal(omni, model, terminal):
    daemon = omni.connect()
    session = daemon.call(New(settings=Settings(engine="claude"))).session.id
    names = ["once", "denied", "elsewhere", "always", "always", "last"]
    opened = terminal("send", session, " THEN ".join(f"RUN touch {name}" for name in names))
    opened.type("y", ENTER)
    opened.see("Allow?")
    assert "touch once" in opened.text and opened.screen.bells
    opened.type("maybe", ENTER)
    opened.see("Allow?", times=2)
    assert not (omni.project / "once").exists()
    opened.type("y", ENTER)
    opened.see("Allow?", times=3)
    opened.type("n use git instead", ENTER)
    opened.see("Allow?", times=4)
    opened.type("y")
    [item] = daemon.call(ListInbox())
    daemon.call(Decide(id=item.id, answer=Answer(allow=True)))
    opened.see("allowed elsewhere")
    opened.see("Allow?", times=5)
    opened.type("a", ENTER)
    opened.see("Allow?", times=6)
    assert "touch last" in daemon.call(ListInbox())[0].summary
    opened.type("n", ENTER)
    assert opened.wait() == 0
    assert sorted(path.name for path in omni.project.iterdir()) == ["always", "elsewhere", "once"]
    assert "use git instead" in model.last.raw.decode()


def test_content_cannot_control_the_terminal_long_output_is_paged_and_rm_asks(omni, terminal):
    daemon = omni.connect()
    text = "\x1b]0;title\x07\x1b[2J\x9b1m\u202e" + "\nline" * 30 + "\n\x1b[31mend"
    session = daemon.call(Send(text=text)).session.id
    eventually(lambda: daemon.call(GetSession(session=session)).status == "idle")
    listed = terminal("ls", columns=200)
    shown = terminal("show", session, env={"PAGER": ""})
    paged = terminal("show", session, env={"PAGER": "sed 's/^/paged /'"})
    short = terminal("show", session, "1", env={"PAGER": "sed 's/^/paged /'"})
    kept = terminal("rm", session, columns=200)
    kept.see("[y/N]")
    kept.type(ENTER)
    assert [each.wait() for each in (listed, shown, paged, short, kept)] == [0, 0, 0, 0, 1]
    for each in (listed, shown, paged, kept):
        assert "^[]0;title^G^[[2J<U+009B>1m<U+202E>" in each.text
        assert not each.screen.title and not each.screen.bells
    assert "paged line" in paged.text
    assert "echo: ^[[31mend" in short.text and "paged" not in short.text

    removing = terminal("rm", session)
    removing.see("N]")
    removing.type("y", ENTER)
    assert removing.wait() == 0 and not daemon.call(ListSessions()).sessions
