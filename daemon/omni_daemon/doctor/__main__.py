"""`python -m omni_daemon.doctor [--deep]` prints a JSON list of findings."""

import os
import signal
import sys

import msgspec
import trio

from omni_daemon.doctor import checks, deep
from omni_daemon.mock_model.network import leave_network
from omni_daemon.system.config import ConfigFile
from omni_protocol import paths


def main(is_deep: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Temporary folders are removed.
    config = ConfigFile(paths.config_file())
    if is_deep:
        leave_network()
        findings = trio.run(deep.check_engines, config.last_good(), os.environ.get("PATH", ""))
    else:
        findings = trio.run(checks.check_all, config, dict(os.environ), os.getcwd())
    sys.stdout.buffer.write(msgspec.json.encode(findings))


if __name__ == "__main__":
    try:
        main("--deep" in sys.argv)
    except* KeyboardInterrupt:
        sys.exit(130)
