"""The client's side of edit-history: the plan, then each text, then one atomic change."""

from msgspec.structs import replace

from omni_client import terminal
from omni_client.interact import editor, inputs
from omni_client.interact.message_editor import edit_messages
from omni_client.render import words
from omni_client.render.progress import Progress
from omni_client.sdk.connection import Connection
from omni_protocol.requests.edit_history import (
    Applied,
    ApplyPlan,
    Checked,
    CheckPlan,
    DraftSummary,
    GetPlan,
)
from omni_protocol.settings import Settings

_PLAN_NAME = "omni-plan.txt"


def writes_its_own_plan(request: GetPlan) -> bool:
    return request.trim_over is not None or bool(request.drop or request.replace or request.slim)


def edit_history(
    daemon: Connection,
    request: GetPlan,
    *,
    plan_file: str | None = None,
    together: bool = False,
    dry_run: bool = False,
    settings: Settings | None = None,
    follow: bool = False,
    timeout: float | None = None,
) -> Applied | None:
    """Lets the user edit the plan, and applies it. Returns None if they cancel.

    With `follow`, the connection gets the events of a replay that the plan starts.
    """
    target, fork = request.target, request.fork

    def check(plan: str) -> tuple[str, Checked]:
        return plan, daemon.call(CheckPlan(target=target, plan=plan))

    with editor.keeping_on_failure() as written:
        if plan_file is not None:
            plan, checked = check(inputs.text_file(plan_file))
        else:
            is_unread = writes_its_own_plan(request)
            offered = daemon.call(replace(request, fork=fork or dry_run, in_ranges=is_unread))
            target = offered.target
            if is_unread:
                plan, checked = check(offered.text)
            else:
                plan, checked = editor.edit_file(offered.text, _PLAN_NAME, check)
                written[_PLAN_NAME] = plan
        if checked.cancelled:
            return None
        if checked.turns and not dry_run:
            terminal.notice(words.replay_price(checked.turns))
        edits = edit_messages(checked.edits, together, written)
        for run in checked.squashes:
            summary = "(a summary that the engine would draft)"
            if not dry_run:
                terminal.err.line(f"Drafting a summary of messages {run[0]} to {run[-1]}…", "dim")
                name = f"summary-{run[0]}.md"
                summary = written[name] = daemon.call(
                    DraftSummary(target=checked.target, indexes=run),
                    meanwhile=Progress(show_reply=False).show,
                )
                if plan_file is None:
                    about = f"This summary replaces messages {run[0]} to {run[-1]}."
                    summary = written[name] = editor.edit_below(about, summary, name, str)
            edits.texts[run[0]] = summary
        return daemon.call(
            ApplyPlan(
                target=checked.target,
                plan=plan,
                texts=edits.texts,
                inputs=edits.inputs,
                fork=fork,
                dry_run=dry_run,
                settings=settings or Settings(),
                follow=follow and bool(checked.turns),
                timeout=timeout,
            )
        )


def describe(applied: Applied, *, dry_run: bool = False, with_undo: bool = True) -> str:
    """Says in one line what changed, the tokens before and after, and how to undo it."""
    if not applied.changed:
        return "Nothing changed."
    sizes = f"~{applied.tokens_before:,} → ~{applied.tokens_after:,} tokens"
    line = f"{applied.summary.capitalize()}; {sizes}."
    if applied.turns:  # The size of the new replies is not known.
        line = f"{applied.summary.capitalize()}."
    if dry_run:
        if applied.turns:
            line = f"{line} {words.replay_price(applied.turns)}"
        return f"{line} This was a dry run."
    if applied.backup:
        return f"{line} The old version is {applied.backup}"
    return f"{line} Undo with `omni undo {applied.session}`." if with_undo else line
