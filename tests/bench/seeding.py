"""Made-up and real conversations, written straight into a store."""

import random
from contextlib import closing

import apsw
from msgspec.structs import replace

from omni_daemon.history.conversation import stable_id
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction
from omni_protocol.messages import Compaction, Message, Text, ToolCall, ToolResult
from omni_protocol.views import Session

_SENTENCE = "the a build test parser queue fails because of this change in that function"
_WORDS_A_MESSAGE = 42  # About 230 bytes.


def conversation(count):
    dice, words = random.Random(count), _SENTENCE.split()
    return [
        Message(
            "assistant" if index % 2 else "user",
            (Text(" ".join([f"message-{index}", *dice.choices(words, k=_WORDS_A_MESSAGE)])),),
        )
        for index in range(count)
    ]


def coding(turns):
    """Each turn reads a file of 4 kB, which is about the mean of real tool outputs."""
    words, messages = conversation(2 * turns), []
    for turn in range(turns):
        call = ToolCall(f"call{turn}", "Read", {"file_path": f"/repo/file{turn}.py"})
        output = "".join(f"value_{line} = compute({turn})\n" for line in range(170))
        result = Message("tool", (ToolResult(call.id, (Text(output),)),))
        messages += words[2 * turn], Message("assistant", (call,)), result, words[2 * turn + 1]
    return messages


def repeated(entries, times):
    """Each repeat has ids of its own, as if the work had been done again."""

    def renamed(item, number):
        match item:
            case Compaction():
                return Compaction(tuple(renamed(each, number) for each in item.replacement))
            case Message():
                parts = tuple(renamed(part, number) for part in item.parts)
                return replace(item, id=stable_id(item.id, number), parts=parts)
            case ToolCall():
                return replace(item, id=f"{item.id}{number}")
            case ToolResult():
                return replace(item, call_id=f"{item.call_id}{number}")
        return item

    return [renamed(entry, number) for number in range(times) for entry in entries]


def store_of(place):
    place.connect()  # The daemon makes the file.
    db = apsw.Connection(str(place.home / "omni.db"))
    db.set_busy_timeout(60_000)
    return closing(db)


def seed(place, messages, sessions=1, engine="chat", model=None):
    """`messages` is a number to make up, or the entries. Returns the id of the last session."""
    with store_of(place) as db:
        for _ in range(sessions):
            with db:
                transaction = Transaction(db)
                shape = Session(id="", engine=engine, model=model, cwd=str(place.project))
                writer = transaction.create(shape, None, "bench")
                writer.session.title = "A made-up conversation"
                entries = conversation(messages) if isinstance(messages, int) else messages
                writer.extend(chain.add_entries(db, entries))
                transaction.finish()
    return writer.id


def bytes_in_use(databases):
    """Pages are counted, so that the state of a write-ahead log does not matter."""
    total = 0
    for path in databases:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
            db.set_busy_timeout(60_000)
            total += (db.pragma("page_count") - db.pragma("freelist_count")) * db.pragma(
                "page_size"
            )
    return total
