"""A session's background jobs, and what its user and its model are told of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.store import chain
from omni_daemon.store.codec import Codec
from omni_daemon.store.database import Db
from omni_daemon.store.writer import Writer
from omni_protocol.messages import Message, Note, Text, first_line
from omni_protocol.views import Job

_JOB = Codec[Job](Job)
_NOUNS = {"command": "Background command", "agent": "Sub-agent", "timer": "Timer"}


class Loss(Struct, frozen=True):
    """What became of a job whose end no engine will tell the model of."""

    words: str
    spares_timers: bool = False
    """A timer that a new engine can set again is only paused."""
    has_successor: bool = False
    """That engine is about to start, so the user need not hear of the pause."""


def of_session(db: Db, session_id: str) -> list[Job]:
    query = "SELECT job FROM jobs WHERE session = ? ORDER BY rowid"
    rows: Iterable[Any] = db.execute(query, (session_id,))
    return [_JOB.decode(job) for (job,) in rows]


def paused(db: Db, session_id: str) -> list[Job]:
    return [job for job in of_session(db, session_id) if job.paused]


def save(writer: Writer, running: Sequence[Job], lost: Mapping[str, Loss]) -> None:
    """Records the jobs that run now, and pauses or notes the end of each of the others."""
    stored = {job.id: job for job in of_session(writer.db, writer.id)}
    kept = [_as_stored(job, stored.pop(job.id, job)) for job in running]
    for job in stored.values():
        loss = lost.get(job.id)
        if job.timer and (loss.spares_timers if loss else job.paused):
            kept.append(replace(job, paused=True))
            if loss and not (job.paused or loss.has_successor):
                text = f"{describe(job)} is paused until the session's next message."
                writer.append(Note("job", text))
        elif loss:
            tell(writer, f"{describe(job)} {loss.words}.")
        else:
            writer.append(Note("job", f"{describe(job)} has ended."))
    writer.db.execute("DELETE FROM jobs WHERE session = ?", (writer.id,))
    rows = [(writer.id, _JOB.encode(job)) for job in kept]
    writer.db.executemany("INSERT INTO jobs VALUES (?, ?)", rows)
    writer.session.jobs = len(kept)


def _as_stored(job: Job, stored: Job) -> Job:
    """A job that is known keeps its stored words, from which a secret may have been redacted."""
    return replace(job, description=stored.description, timer=stored.timer or job.timer)


def lose_all(writer: Writer) -> None:
    loss = Loss("was ended when omni's daemon stopped", spares_timers=True)
    save(writer, (), {job.id: loss for job in of_session(writer.db, writer.id)})


def tell_fork(writer: Writer, source_id: str) -> None:
    """A fork's model must not wait for a job of the source that its history mentions."""
    if running := of_session(writer.db, source_id):
        texts = _texts(writer)
        for job in running:
            if any(job.id in text for text in texts):
                tell(writer, f"{describe(job)} stays with session {source_id}, and not this fork.")


def _texts(writer: Writer) -> list[str]:
    entries = chain.entries_since_clear(writer.db, writer.record.head)
    return [each.entry.text for each in entries if isinstance(each.entry, Message)]


def tell_once(writer: Writer, text: str) -> None:
    """As `tell`, unless the model has this text in its history, or is about to get it."""
    query = "SELECT 1 FROM untold WHERE session = ? AND text = ?"
    is_waiting = writer.db.execute(query, (writer.id, text)).get
    if not is_waiting and not any(text in each for each in _texts(writer)):
        tell(writer, text)


def describe(job: Job) -> str:
    return f"{_NOUNS[job.kind]} {job.id} ({first_line(job.description)})"


def tell(writer: Writer, text: str) -> None:
    """Tells the user now, in a note, and the model before its next prompt."""
    writer.append(Note("job", text))
    writer.db.execute("INSERT INTO untold VALUES (?, ?)", (writer.id, text))


def has_untold(db: Db, session_id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM untold WHERE session = ? LIMIT 1", (session_id,)).get)


def take_untold(writer: Writer) -> Message | None:
    """Returns, once, a message with all that the model has not been told."""
    rows: Iterable[Any] = writer.db.execute(
        "DELETE FROM untold WHERE session = ? RETURNING rowid, text", (writer.id,)
    )
    if not (texts := [text for _, text in sorted(rows)]):
        return None
    return Message("user", (Text("\n".join(["[Notice from omni]", *texts])),), synthetic=True)
