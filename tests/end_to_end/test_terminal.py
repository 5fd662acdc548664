"""The plain commands, on a terminal."""

from omni_protocol.requests.ls import GetSession, ListSessions
from omni_protocol.requests.send import Send
from tests.support.omni import eventually
from tests.support.terminal import ENTER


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
        assert not each.screen.title
        assert not each.screen.bells
    assert "paged line" in paged.text
    assert "echo: ^[[31mend" in short.text
    assert "paged" not in short.text

    removing = terminal("rm", session)
    removing.see("N]")
    removing.type("y", ENTER)
    assert removing.wait() == 0
    assert not daemon.call(ListSessions()).sessions
