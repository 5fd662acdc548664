"""Made-up conversations, written straight into a store."""

import random
from contextlib import closing

import apsw

from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction
from omni_protocol.messages import Message, Text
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


def store_of(place):
    place.connect()  # The daemon makes the file.
    db = apsw.Connection(str(place.home / "omni.db"))
    db.set_busy_timeout(60_000)
    return closing(db)


def seed(place, messages, sessions=1, engine="chat", model=None):
    """Returns the id of the last session."""
    with store_of(place) as db:
        for _ in range(sessions):
            with db:
                transaction = Transaction(db)
                shape = Session(id="", engine=engine, model=model, cwd=str(place.project))
                writer = transaction.create(shape, None, "bench")
                writer.session.title = "A made-up conversation"
                writer.extend([chain.add_entry(db, entry) for entry in conversation(messages)])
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
