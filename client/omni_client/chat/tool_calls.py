"""Folds a tool call to one line, with the diff if it changed a file."""

from msgspec import Struct

from omni_client.chat.rows import fitted, row, width, wrapped
from omni_client.chat.work import printed_lines
from omni_client.render.diff import CHANGE_STYLES
from omni_client.render.words import counted
from omni_protocol.messages import ShellRun, first_line
from omni_protocol.views import CallSummary

_SHELL_LINES = 20


class Call(Struct):
    """A tool call, as its engine's adapter describes it."""

    id: str
    name: str
    summary: CallSummary


def title(call: Call, cwd: str) -> str:
    subject = call.summary.subject
    for path in call.summary.paths:
        subject = subject.replace(path, path.removeprefix(f"{cwd}/"))
    return first_line(f"{call.name} {subject}")


def failed(call: Call, output: list[str], cwd: str) -> list[str]:
    return [row(("✗ ", "red"), title(call, cwd)), *(row((f"  {line}", "red")) for line in output)]


def finished(call: Call, output: list[str], cwd: str, *, with_diff: bool) -> list[str]:
    summary = call.summary
    if summary.diff:
        outcome = f"+{summary.added} -{summary.removed}"
    else:
        outcome = " ".join(output[0].split()) if output else ""
        outcome += " …" if len(output) > 1 else ""
    name = fitted(title(call, cwd), width() - 4 - min(len(outcome), 16))
    rows = [row(("● ", "green"), name, (f"  {outcome}".rstrip(), "dim"))]
    if with_diff:
        rows += [
            row((f"  {line.expandtabs(4)}", CHANGE_STYLES.get(line[:1], "dim")))
            for line in summary.diff
        ]
        if summary.more_diff_lines:
            more = counted(summary.more_diff_lines, "more line")
            rows.append(row((f"  … {more} (Ctrl-O)", "dim")))
    return rows


def shell_run(run: ShellRun) -> list[str]:
    """Shows a command that the user ran, with the start and the end of its output."""
    lines = printed_lines(run.output) or ["(no output)"]
    if (more := len(lines) - 2 * _SHELL_LINES) > 1:
        lines[_SHELL_LINES:-_SHELL_LINES] = [f"… {counted(more, 'more line')} (Ctrl-O)"]
    return wrapped(run.command, "bold", "magenta", mark="! ") + wrapped("\n".join(lines), mark="  ")
