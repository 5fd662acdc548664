import os
import socket
import subprocess
import sys
from typing import Annotated

import msgspec

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json
from omni_client.cli.parameters import Option
from omni_client.sdk.connection import connect
from omni_client.terminal import Style, out
from omni_protocol import paths, version
from omni_protocol.errors import OmniError
from omni_protocol.findings import Finding, Verdict
from omni_protocol.requests.daemon import GetStatus

GROUP = commands.SET_UP

_EXAMINER = [sys.executable, "-E", "-P", "-m", "omni_daemon.doctor"]
_DAEMON_SECONDS = 30
_STYLES: dict[Verdict, Style] = {
    "ok": "green",
    "skipped": "dim",
    "warning": "yellow",
    "failed": "red",
}


def run(
    *,
    deep: Annotated[
        bool, Option("--deep", "Also try an edited history and the live controls on each engine.")
    ] = False,
    as_json: Json = False,
) -> int:
    """Check the daemon, the configuration, the store and each engine, and say how to fix them.

    It never prompts a real model. --deep runs each installed engine against a scripted one, in a
    temporary home and with a dummy key. The exit status is 1 if a check has failed.
    """
    findings = [_daemon()]
    if os.environ.get("OMNI_SOCKET"):
        text = "OMNI_SOCKET is set, so the store and the engines may be on another machine."
        findings.append(
            Finding(subject="engines", status="skipped", text=text, fix="Run `omni doctor` there.")
        )
    else:
        findings += _examine()
        if deep:
            terminal.err.line("Trying each installed engine against a scripted model…", "dim")
            findings += _examine("--deep")
    is_sound = all(finding.status != "failed" for finding in findings)
    if as_json:
        terminal.print_json({"ok": is_sound, "checks": findings})
    else:
        _print(findings)
    return 0 if is_sound else 1


def _daemon() -> Finding:
    socket.setdefaulttimeout(_DAEMON_SECONDS)
    try:
        state = connect().call(GetStatus())
    except OmniError as error:
        return Finding.of("daemon", error.problem)
    except OSError as error:
        fix = f"Check that {paths.data_folder()} is a folder of yours, or set OMNI_HOME."
        return Finding(
            subject="daemon",
            status="failed",
            text=f"It cannot be reached: {error.strerror}.",
            fix=fix,
        )
    if state.http_problem:
        return Finding.of("daemon", state.http_problem)
    text = f"{state.socket}, {state.version}, pid {state.pid}"
    if state.version != version.VERSION:
        fix = f"This command is {version.VERSION}. `omni daemon stop` lets it start its own."
        return Finding(
            subject="daemon",
            status="warning",
            text=text,
            fix=fix,
            path=state.socket,
            version=state.version,
        )
    return Finding(
        subject="daemon", status="ok", text=text, fix=None, path=state.socket, version=state.version
    )


def _examine(*flags: str) -> list[Finding]:
    done = subprocess.run([*_EXAMINER, *flags], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        text = f"The checks could not run: {last_words or f'exit status {done.returncode}'}"
        return [
            Finding(
                subject="omni",
                status="failed",
                text=text,
                fix="Put that right, or install omni again.",
            )
        ]
    return msgspec.json.decode(done.stdout, type=list[Finding])


def _print(findings: list[Finding]) -> None:
    width = max(len(finding.subject) for finding in findings) + 2
    indent = " " * (9 + width)
    for finding in findings:
        status = out.text(f"{finding.status:<9}", _STYLES[finding.status])
        text = out.text(finding.text).replace("\n", f"\n{indent}")
        out.write(f"{status}{out.text(finding.subject.ljust(width), 'bold')}{text}\n")
        if finding.fix:
            out.line(indent + finding.fix, "cyan")
