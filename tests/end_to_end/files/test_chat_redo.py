from tests.support.terminal import ENTER


def test_the_chat_asks_before_redo_changes_files(omni, repo, terminal):
    session = omni.json("send", "--permissions", "all", "RUN echo new > made.txt")["session"]
    omni("undo", "--files", "--yes")
    chat, made = terminal("attach", session), omni.project / "made.txt"
    chat.see("for help")
    chat.type(":redo", ENTER)
    chat.see("Change the files?")
    assert "made.txt" in chat.text
    chat.type("n", ENTER)
    chat.see("Cancelled")
    assert not made.exists()

    chat.type(":redo", ENTER)
    chat.see("Change the files?")
    chat.type("y", ENTER)
    chat.see("The history changed")
    assert made.read_text() == "new\n"
