"""The worker's main loop. Its one argument is the store's path, and it never writes there."""

import gc
import os
import sys
from pathlib import Path

import apsw
import msgspec

from omni_daemon.features.exchange.worker import jobs
from omni_daemon.features.exchange.worker.read import Reader
from omni_daemon.features.exchange.worker.write import write_export
from omni_daemon.store.database import Db, explaining_errors
from omni_daemon.system import logs
from omni_daemon.system.errors import problem_of
from omni_daemon.system.file_permissions import make_own_files_private
from omni_protocol import paths


def _do(job: jobs.Job, db: Db, reader: Reader) -> object:
    match job:
        case jobs.Read():
            return reader.read(Path(os.fsdecode(job.path)), job.kind)
        case jobs.Fetch():
            return reader.fetch(job.indexes)
        case jobs.Write():
            with db, open(job.path, "wb") as file:
                return write_export(db, job, file)
    return None


def main(store: str) -> None:
    gc.set_threshold(100_000)  # Nearly all parsed objects stay alive, so collecting is wasted.
    make_own_files_private()
    logs.to_file(paths.log_file())
    db = apsw.Connection(store, flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(5000)
    reader = Reader(db)
    decoder = msgspec.json.Decoder[jobs.Job](jobs.Job)
    for line in sys.stdin.buffer:
        try:
            with explaining_errors(store):
                reply = msgspec.json.encode({"result": _do(decoder.decode(line), db, reader)})
        except Exception as error:
            reply = msgspec.json.encode({"problem": problem_of(error)})
        sys.stdout.buffer.writelines((reply, b"\n"))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
