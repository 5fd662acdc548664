"""`omni ls`."""


def test_ls_puts_those_that_need_you_first_and_draws_forks(omni):
    failed = omni.json("send", "FAIL 400", status=1)["session"]
    source = omni.json("send", "--new", "--name", "main", "one")["session"]
    fork = omni.json("rerun", source, "0", "two")["session"]
    assert [session["id"] for session in omni.json("ls")] == [failed, fork, source]
    lines = omni("ls", "--tree").splitlines()
    assert [line.split()[0] for line in lines] == ["ID", failed, source, f"└─{fork}"]
    assert "Needs you / Failed" in lines[1] and "main: one" in lines[2] and "echo: two" in lines[3]
