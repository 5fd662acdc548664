def test_what_the_turn_of_a_chat_file_deleted_can_be_taken_back(omni, repo):
    repo.write({"notes.txt": "mine"})
    chat_file = omni.sealed.root / "chat.json"
    sent = omni.json("send", "-F", chat_file, "--permissions", "all", "RUN rm notes.txt")
    omni("undo", sent["session"], "--files", "--yes")
    assert (omni.project / "notes.txt").read_text() == "mine"
