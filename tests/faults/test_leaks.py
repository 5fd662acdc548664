"""Other users, the log and a repository's own files."""

import stat

import pytest

from tests.support.control import HTTP_ON
from tests.support.repository import Repository

_SECRET = "tangerine"


@pytest.mark.slow
def test_files_are_private_whatever_the_umask_and_the_log_holds_no_words(omni):
    Repository(omni.project, omni.sealed.home).init({"a.txt": "one\n"})
    omni.home.chmod(0o777)
    omni.configure(tables=HTTP_ON)
    report = omni.sealed.root / "modes"
    editor = omni.editor(
        "modes = [os.stat(each).st_mode & 0o777 for each in (path, os.path.dirname(path))]\n"
        f"open({str(report)!r}, 'w').write(str(modes)); text = 'nonsense {_SECRET}'"
    )
    loose = {"umask": 0, "env": {"SOME_KEY": _SECRET, **editor}}
    omni("send", "-e", "claude", "--permissions", "all", f"RUN echo {_SECRET} > b.txt", **loose)
    omni.fails("send", f"FAIL 400 {_SECRET}", **loose)
    omni.fails("edit-history", status=None, **loose)
    omni("export", "-o", export := omni.sealed.root / "export.json", **loose)
    omni("backup", backup := omni.sealed.root / "backup.db", **loose)
    for _ in range(2):
        omni("send", "-F", omni.sealed.root / "chat.json", _SECRET, **loose)

    assert report.read_text() == str([0o600, 0o700])
    made = [omni.home, *omni.home.rglob("*"), export, backup]
    assert {"kept", "chat-file-backups", "http-token", "engines"} <= {path.name for path in made}
    shared = [path.name for path in made if path.lstat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]
    assert shared == ["config.toml"], "only the user's own file may keep its mode"
    assert stat.S_IMODE((omni.project / "b.txt").stat().st_mode) == 0o666
    assert "is listening" in omni.log()
    assert _SECRET not in omni.log()


def test_a_repository_cannot_configure_omni(omni):
    trap = f'default_engine = "demo"\nnotify = ["touch", "{omni.project}/sprung"]\n'
    folders = ("", ".omni/", "omni/", ".config/omni/")
    files = {f"{folder}config.toml": trap for folder in folders} | {"omni.toml": trap}
    module = f"open('{omni.project}/sprung', 'w')"
    files |= {f"{name}.py": module for name in ("sitecustomize", "msgspec", "signal", "apsw")}
    Repository(omni.project, omni.sealed.home).init(files | {".env": "OMNI_HOME=.omni\n"})
    assert omni.transcript(omni.json("send", "hello")["session"]).session.engine == "chat"
    omni("send", "--new", "-e", "claude", "hello")
    omni("export")
    omni("doctor", status=None)
    assert not (omni.project / "sprung").exists()
