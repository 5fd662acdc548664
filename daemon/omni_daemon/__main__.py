"""The daemon process.

    python -m omni_daemon [--detached]

A detached daemon logs to its file. It closes standard output once it listens, and before that
writes one `Problem` there if it cannot start.
"""

import logging
import os
import signal
import sys

import msgspec
import trio

from omni_daemon.children import make_own_files_private
from omni_daemon.config import ConfigFile
from omni_daemon.exchange import lending
from omni_daemon.faults import problem_of
from omni_daemon.running.service import Service
from omni_daemon.servers import listening
from omni_daemon.store.database import Database
from omni_protocol import paths, version
from omni_protocol.errors import OmniError

# For last events and answers to reach their clients.
_FLUSH_SECONDS = 0.05

log = logging.getLogger("omni")


async def _obey_signals(service: Service) -> None:
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, listening.LISTEN_AGAIN)
    with trio.open_signal_receiver(*numbers) as received:
        async for number in received:
            if number != listening.LISTEN_AGAIN:
                service.stopping.set()
            elif not os.path.exists(paths.socket_file()):
                service.nursery.start_soon(listening.serve, service, listening.bind())


async def _run(database: Database) -> None:
    async with trio.open_nursery() as nursery:
        service = Service(nursery, ConfigFile(paths.config_file()), database)
        await service.recover()
        await lending.recover(service)
        nursery.start_soon(_obey_signals, service)
        nursery.start_soon(listening.serve, service, listening.bind())
        log.info("omni %s is listening on %s", version.VERSION, paths.socket_file())
        _redirect(sys.stdout.fileno(), os.devnull)
        await service.stopping.wait()
        await service.shut_down()
        listening.unbind()
        await trio.sleep(_FLUSH_SECONDS)
        nursery.cancel_scope.cancel()
    log.info("stopped")


def _redirect(descriptor: int, path: str) -> None:
    opened = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(opened, descriptor)
    os.close(opened)


def main(is_detached: bool) -> int:
    make_own_files_private()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    try:
        for folder in (paths.data_folder(), paths.state_folder()):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        if is_detached:
            _redirect(sys.stderr.fileno(), paths.log_file())
        if not listening.become_the_daemon():
            if is_detached:
                return 0
            raise OmniError("conflict", "A daemon is running already.", "See `omni daemon status`.")
        database = Database(paths.store_file())
        trio.run(_run, database)
        database.close()
    except Exception as error:
        problem = problem_of(error)
        log.error("%s %s", problem.message, problem.hint or "")
        if is_detached:
            sys.stdout.buffer.write(msgspec.json.encode(problem))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main("--detached" in sys.argv))
