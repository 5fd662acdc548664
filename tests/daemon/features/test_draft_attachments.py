"""A draft's files are kept until they are sent, and come back with a message that is taken back."""

import pytest

from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment, Text
from omni_protocol.requests.draft import ChangeDraftAttachments, GetDraft, SetDraft
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.requests.redact import Redact

SECRET = "hunter2-hunter2-hunter2"
NOTES = Text("Remember.", "notes.txt")


async def attach(run, *parts, keep=None):
    return await run.call(ChangeDraftAttachments(session=run.id, add=parts, keep=keep))


async def test_only_the_draft_takes_them_and_a_retracted_turn_gives_them_back(run):
    await run.turn("one")
    await attach(run, NOTES, Text("Forget.", "other.txt"))
    assert await attach(run, keep=1) == ["notes.txt"]
    await run.turn("not the draft")
    await run.send("two", is_draft=True)
    assert await attach(run) == []
    assert (await run.texts())[2::2] == ["not the draft", "Remember.\n\ntwo"]
    await run.call(Interrupt(session=run.id, retract=True))
    assert (await run.call(GetDraft(session=run.id)), await attach(run)) == ("two", ["notes.txt"])


async def test_a_queued_message_goes_back_before_what_was_typed_since(run):
    await run.begin("go")
    queued = await run.send("later", attachments=(NOTES,))
    await run.call(SetDraft(session=run.id, text="newer"))
    await run.call(ChangeQueue(session=run.id, retract=(queued.message,)))
    assert await run.call(GetQueue(session=run.id)) == []
    assert await run.call(GetDraft(session=run.id)) == "later\n\nnewer"
    assert await attach(run) == ["notes.txt"]


async def test_a_broken_file_is_refused_and_a_secret_is_erased(run):
    await run.turn("one")
    with pytest.raises(OmniError, match="not valid base64"):
        await attach(run, Attachment("image/png", "?"))
    await attach(run, Text(f"It is {SECRET}.", f"{SECRET}.txt"))
    await run.call(Redact(secret=SECRET, erase=True))
    assert SECRET not in str(await attach(run))
    await run.send("two", is_draft=True)
    assert (await run.texts())[-1].startswith("It is ")
    assert SECRET not in str(await run.texts())
