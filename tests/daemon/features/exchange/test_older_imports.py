"""Files that an older omni imported, when it made a message of every command and skill."""

from contextlib import asynccontextmanager

import msgspec
import pytest

from omni_daemon.engines import registry
from omni_daemon.engines.registry import adapter_for
from omni_daemon.features.exchange import importer
from omni_daemon.features.exchange.worker.read import Reader
from omni_protocol.messages import ToolCall
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.import_ import Import
from omni_protocol.requests.show import Show
from tests.support.transcripts import ClaudeFile

EXIT = ["<command-name>/exit</command-name>", "<local-command-stdout>Bye</local-command-stdout>"]
REVIEW = "<command-message>review</command-message>\n<command-name>/review</command-name>"


class QuickWorker:
    is_usable = True

    def __init__(self, db):
        self._reader = Reader(db)

    async def read(self, path, kind):
        return self._reader.read(path, kind)

    async def fetch(self, indexes):
        return self._reader.fetch(indexes)


class OldFile(ClaudeFile):
    def __init__(self, run, folder):
        super().__init__({"HOME": str(folder)}, folder)
        self.run = run

    def exit(self):
        for text in EXIT:
            self.say("user", text)

    async def import_(self):
        [result] = (await self.run.call(Import(files=(str(self.path),)))).files
        assert result.problem is None
        return result

    async def import_as_before(self):
        """Today's readers take the commands for plain messages if their marks are hidden."""
        text = self.path.read_text()
        self.path.write_text(text.replace("<", "[").replace("isMeta", "wasMeta"))
        self.run.id = (await self.import_()).session
        await self.run.daemon.database.write(
            lambda db: db.execute("UPDATE origins SET is_current = 0").get
        )
        self.path.write_text(text)
        return await self.run.texts()


@pytest.fixture
def file(run, tmp_path, monkeypatch):
    @asynccontextmanager
    async def open_worker(_):
        yield QuickWorker(run.daemon.database.reader)

    monkeypatch.setattr(importer, "open_worker", open_worker)
    monkeypatch.setattr(registry, "adapter_for", adapter_for)  # `run` has put a fake in its place.
    return OldFile(run, tmp_path)


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize("place", ["first", "middle", "last"])
async def test_a_file_that_has_grown_only_adds_its_new_messages(run, file, place, is_edited):
    for each in ("first", "middle", "last"):
        if each == place:
            file.exit()
        if each == "middle":
            file.say("user", REVIEW)
            file.say("user", "Review the code.", isMeta=True)
            file.say("assistant", "Reviewed.")
        elif each == "first":
            file.chat("one", "1", "two", "2")
    before = await file.import_as_before()
    assert len(before) == 9
    if is_edited:
        await run.call(ApplyPlan(target=Target(run.id), plan="pick 0-2\ndrop 3\npick 4-8"))
        del before[3]

    for turn in (["three", "3"], ["four", "4"]):
        file.chat(*turn)
        result = await file.import_()
        assert (result.outcome, result.session, result.added) == ("updated", run.id, 2)
        before += turn
        assert await run.texts() == before
        assert "rewound" not in str(result.notices)
    assert b"Bye" not in msgspec.json.encode((await run.call(Show(session=run.id))).notes)


async def test_only_what_was_rewound_goes(run, file):
    file.chat("one", "1")
    file.exit()
    file.chat("astray", "a")
    before = await file.import_as_before()
    file.chat("two", "2", parent=file.uuids[3])
    assert "rewound are gone here too: 2." in (await file.import_()).notices[0]
    assert await run.texts() == [*before[:4], "two", "2"]


async def test_an_older_copy_takes_nothing_away(run, file):
    file.chat("one", "1")
    file.exit()
    shorter = file.path.read_text()
    file.chat("two", "2")
    before = await file.import_as_before()
    file.path.write_text(shorter)
    assert (await file.import_()).outcome == "unchanged"
    assert await run.texts() == before


async def test_a_reply_that_was_still_being_written_is_completed(run, file):
    file.exit()
    file.chat("go")
    file.call("a", reply="msg_1")
    file.result("a", "A")
    before = await file.import_as_before()
    file.call("b", reply="msg_1")
    file.result("b", "B")
    await file.import_()
    messages = (await run.call(Show(session=run.id, last=None))).messages
    assert [message.text for message in messages[:3]] == before[:3]
    assert [p.id for message in messages for p in message.parts if isinstance(p, ToolCall)] == [
        "a",
        "b",
    ]
    assert [message.role for message in messages[3:]].count("tool") == 2
