"""The daemon process.

    python -m omni_daemon [--detached]

A detached daemon logs to its file. It closes standard output once it listens, and before that
writes one `Problem` there if it cannot start.
"""

import gc
import os
import signal
import socket
import sys
from contextlib import suppress

import msgspec
import trio

from omni_daemon.features.exchange import handover
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.servers import listening, systemd
from omni_daemon.servers.http.switch import HttpSwitch
from omni_daemon.store.database import Database
from omni_daemon.system import logs
from omni_daemon.system.config import ConfigFile
from omni_daemon.system.errors import log, problem_of
from omni_daemon.system.file_permissions import claim_folder, make_own_files_private
from omni_protocol import linux, paths, version
from omni_protocol.errors import OmniError

# For last events and answers to reach their clients.
_FLUSH_SECONDS = 0.05
# After each system call, the event loop waits up to this long for a busy thread. Python's own 5 ms
# would make a reply stutter whenever another session reads a long history.
_SWITCH_SECONDS = 0.0002
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


async def _obey_signals(
    daemon: Daemon, door: listening.Listening, task_status: trio.TaskStatus[None]
) -> None:
    with trio.open_signal_receiver(*_STOP_SIGNALS, listening.LISTEN_AGAIN) as received:
        task_status.started()
        async for number in received:
            if number in _STOP_SIGNALS:
                daemon.stopping.set()
            elif not daemon.stopping.is_set():
                with suppress(OSError):  # Its turns go on, even with nowhere to listen.
                    door.bind_if_unreachable()


async def _run(database: Database, inherited: socket.socket | None) -> None:
    async with trio.open_nursery() as nursery:
        daemon = Daemon(nursery, ConfigFile(paths.config_file()), database)
        await daemon.recover()
        await handover.recover(daemon)
        http = HttpSwitch(daemon)
        await http.follow_config()
        door = listening.Listening(daemon, http)
        await nursery.start(_obey_signals, daemon, door)
        door.bind_if_unreachable()
        if inherited:
            door.serve(inherited)
        log.info("omni %s is listening on %s", version.VERSION, paths.socket_file())
        _redirect(sys.stdout.fileno(), os.devnull)
        systemd.notify("READY=1")
        await daemon.stopping.wait()
        systemd.notify("STOPPING=1")
        await daemon.shut_down()
        door.unbind()
        await trio.sleep(_FLUSH_SECONDS)
        nursery.cancel_scope.cancel()
    log.info("stopped")


def _redirect(descriptor: int, path: str) -> None:
    opened = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.dup2(opened, descriptor)
    os.close(opened)


def main(is_detached: bool) -> int:
    """Status 1 is a problem that a restart would not cure."""
    make_own_files_private()
    inherited = systemd.inherited_socket()
    if not is_detached:
        logs.to_standard_error(with_times=not inherited)  # The journal has its own.
    try:
        for folder in (paths.data_folder(), paths.state_folder()):
            claim_folder(folder)
        # Errors send their readers to that file, however the daemon was started.
        logs.to_file(paths.log_file())
        if is_detached:
            _redirect(sys.stderr.fileno(), paths.log_file())
        if not listening.become_the_daemon():
            if is_detached:
                return 0
            raise OmniError("conflict", "A daemon is running already.", "See `omni daemon status`.")
        sys.setswitchinterval(_SWITCH_SECONDS)
        linux.share_one_heap()
        gc.freeze()  # A collection stops the event loop, so it should not go through the modules.
        database = Database(paths.store_file())
        trio.run(_run, database, inherited and inherited.dup())
        database.close()
    except Exception as error:
        problem = problem_of(error)
        if problem.kind != "internal":
            log.error("%s %s", problem.message, problem.hint or "")
        if is_detached:
            sys.stdout.buffer.write(msgspec.json.encode(problem))
        if inherited:
            listening.turn_away(inherited, problem)
        return os.EX_SOFTWARE if problem.kind == "internal" else 1
    return 0


if __name__ == "__main__":
    sys.exit(main("--detached" in sys.argv))
