import os
from typing import Annotated

from msgspec import Struct, to_builtins

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.event_loop import StopRequests
from omni_client.cli.follow import conclude, follow_accepted
from omni_client.cli.options import Json, NoWait, SettingsOptions, Timeout, Trust, Which
from omni_client.cli.parameters import Option
from omni_client.interact.plan_editor import describe, edit_history, writes_its_own_plan
from omni_client.interact.rescue import Rescue
from omni_client.render.diff import coloured
from omni_client.sdk.connection import Connection, connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import Applied, GetPlan, Replace, Target
from omni_protocol.requests.send_to_file import AwaitFile
from omni_protocol.views import Outcome

GROUP = commands.HISTORY


class PlanOptions(Struct):
    """The options that shape the plan, or write it with no editor."""

    replace: Annotated[
        tuple[str, str] | None,
        Option("--replace", "Replace a text in prompts, replies, tools and summaries.", "OLD NEW"),
    ] = None
    regex: Annotated[bool, Option("--regex", "OLD is a regular expression.")] = False
    drop: Annotated[
        list[str] | None, Option("--drop", "Drop these messages. It may repeat.", "RANGE")
    ] = None
    trim_over: Annotated[
        int | None, Option("--trim-over", "Trim every tool output larger than this.", "TOKENS")
    ] = None
    slim: Annotated[bool, Option("--slim", "Mask old tool outputs and long old inputs.")] = False
    turns: Annotated[bool, Option("--turns", "Give one line to each turn.")] = False
    span: Annotated[
        str | None, Option("--range", "Work on these messages, and leave the rest.", "RANGE")
    ] = None

    def request(self, session: str | None, file: str | None, fork: bool) -> GetPlan:
        if self.regex and not self.replace:
            raise OmniError("usage", "--regex needs --replace.", "Add --replace OLD NEW.")
        request = GetPlan(
            target=Target(
                session, None if file is None else os.path.abspath(file), range=self.span
            ),
            trim_over=self.trim_over,
            drop=self.drop or [],
            replace=[Replace(*self.replace, regex=self.regex)] if self.replace else [],
            slim=self.slim,
            turns=self.turns,
            fork=fork,
        )
        if self.turns and writes_its_own_plan(request):
            # Otherwise `--turns --drop 5` would look as if it dropped the fifth turn.
            message = "--turns is for the editor, and --drop and --range count messages."
            hint = "Leave it out. `omni show --turns` gives the messages of each turn."
            raise OmniError("usage", message, hint)
        return request


def run(
    which: Which,
    options: PlanOptions,
    *,
    plan: Annotated[
        str | None, Option("--plan", "Apply this plan; - is standard input.", "FILE")
    ] = None,
    together: Annotated[
        bool, Option("--together", "Open all the edited messages in one buffer.")
    ] = False,
    fork: Annotated[bool, Option("--fork", "Put the result in a new session.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", "Show what would change.")] = False,
    file: Annotated[str | None, Option("-F --file", "Edit a chat file instead.", "FILE")] = None,
    native: Annotated[
        bool, Option("--native", "Edit the engines' newest own session here, for them to resume.")
    ] = False,
    no_wait: NoWait = False,
    timeout: Timeout = None,
    settings: SettingsOptions,
    trust: Trust = False,
    as_json: Json = False,
) -> int:
    """Drop, edit, insert, replay, squash or reorder messages, as in git rebase -i.

    The model then gets exactly the new history. `omni undo` takes the edit back.
    A plan lists every message that stays. --slim, --replace, --drop and --trim-over write it.
    The settings are for a fork, or for a chat file's replay.

    With --native, `claude -c` or the like goes on from the result. The engine's original file is
    never changed. -e says whose session to take, and SESSION takes one of omni's instead.

    Examples:
      omni edit-history --slim
      omni edit-history --native --trim-over 2000
      omni edit-history --turns
      omni edit-history --replace 8080 9090 --dry-run
      omni edit-history --drop 250-269
      omni edit-history -F conversation.json
    """
    if file is not None and which.reference is not None:
        raise OmniError("usage", "A chat file and a session were both given.", "Give one of them.")
    request = options.request(which.reference, file, fork)
    if plan is not None and writes_its_own_plan(request):
        message = "--plan excludes --slim, --replace, --drop and --trim-over, which write a plan."
        raise OmniError("usage", message, "Give one or the other.")
    if native and (file is not None or no_wait):
        message = f"--native excludes {'-F' if file is not None else '--no-wait'}."
        raise OmniError("usage", message, "It leaves a finished session with an engine.")
    daemon, asked = connect(trust=trust), settings.one()
    rescue = Rescue(daemon) if native else None
    if rescue and which.reference is None:
        session, asked = rescue.take(asked, fork=fork)
        request = options.request(session, None, fork)
    applied = edit_history(
        daemon,
        request,
        plan_file=plan,
        together=together,
        dry_run=dry_run,
        settings=asked,
        follow=not no_wait,
        timeout=timeout,
    )
    if applied is None:
        terminal.notice("Cancelled: the plan has no commands.")
        return 0
    terminal.notice(*applied.notices)
    extra: dict[str, object] = {}
    outcome = None
    if applied.replay:
        stop = StopRequests(timeout)
        outcome = _follow_replay(daemon, applied, stop, wait=not no_wait, as_json=as_json)
        extra["outcome"] = outcome
    elif dry_run and not as_json:
        _show_dry_run(applied)
    elif not as_json:
        if fork and applied.session:
            terminal.out.line(applied.session)
        (terminal.err if fork else terminal.out).line(describe(applied, with_undo=not native))
    if rescue and applied.session and not dry_run and (not outcome or outcome.status == "idle"):
        extra["native"] = rescue.leave(applied.session)
    if as_json:
        terminal.print_json({**to_builtins(applied), **extra})
    return conclude(outcome, as_json=False) if outcome else 0


def _follow_replay(
    daemon: Connection, applied: Applied, stop: StopRequests, *, wait: bool, as_json: bool
) -> Outcome:
    assert applied.replay
    outcome = follow_accepted(daemon, applied.replay, stop, wait=wait, as_json=as_json)
    if outcome.status == "idle":
        if applied.session is None:
            applied.backup = daemon.call(AwaitFile(session=outcome.session))
        if applied.session or applied.backup:
            terminal.err.line(describe(applied))
    return outcome


def _show_dry_run(applied: Applied) -> None:
    out = terminal.out
    # The diff has a heading for each message in which a text is replaced.
    changes = [out.text(line) + "\n" for line in applied.changes if not line.startswith("changed ")]
    summary = out.text(describe(applied, dry_run=True))
    terminal.page(f"{''.join(changes)}{coloured(out, applied.diff)}{summary}\n")
