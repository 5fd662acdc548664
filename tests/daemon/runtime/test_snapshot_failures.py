"""A snapshot reaches the disk only after the engine has gone on, and may fail to."""

import errno

from omni_daemon.workspace import records
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.settings import Settings
from tests.support.repository import Repository


async def test_a_turn_says_so_if_its_snapshot_never_reached_the_disk(run, tmp_path, monkeypatch):
    def fail(drafts):
        raise OSError(errno.ENOSPC, "No space left on device")

    repo = Repository(tmp_path / "project", tmp_path / "home").init({"a": "old"})
    request = Send(text="edit", settings=Settings(engine="demo", cwd=str(repo.root)))
    run.id = (await run.call(request, repo.env)).session.id
    engine = await run.prompted("edit")
    await engine.call_tool()
    repo.write({"a": "new"})
    monkeypatch.setattr(records, "publish", fail)
    await engine.end_tool()
    await engine.reply("done")
    await run.rest()
    (note,) = (await run.call(Show(session=run.id))).notes
    assert note.text.startswith("The snapshot of this turn's files is missing: it could not be")
