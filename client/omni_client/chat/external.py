"""Hands the terminal over to the user's editor or pager."""

import signal
from collections.abc import Callable
from contextlib import closing, suppress

from prompt_toolkit.application import run_in_terminal

from omni_client import terminal
from omni_client.chat.answer_field import AnswerField
from omni_client.chat.link import CLIENT
from omni_client.chat.state import Chat
from omni_client.interact import editor, plan_editor
from omni_client.render.transcript import transcript_blocks
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import GetPlan, Target
from omni_protocol.requests.show import Show


def existing(chat: Chat) -> str:
    if not chat.session.id:
        raise OmniError("not_found", "Nothing has been sent yet.")
    return chat.session.id


def _hand_over(chat: Chat, work: Callable[[], None]) -> None:
    """Gives `work` the terminal. Events wait meanwhile, and Ctrl-C ends only `work`."""

    def run() -> None:
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        with chat.reporting(), suppress(KeyboardInterrupt):
            work()
        signal.signal(signal.SIGINT, before)

    chat.save_draft()
    run_in_terminal(run)


def edit_input(chat: Chat) -> None:
    field = chat.field
    if isinstance(field, AnswerField) and field.item.kind == "plan" and not field.text:
        edit_plan(chat, field)
    else:
        _hand_over(chat, lambda: field.replace(editor.edit_text(field.text)))


def edit_plan(chat: Chat, field: AnswerField) -> None:
    """Shows the plan as the user leaves it. It still waits for their answer."""

    def edit() -> None:
        before = field.edited_plan or field.item.detail
        if (plan := editor.edit_text(before)).strip() and plan != before:
            field.edited_plan = plan
            chat.scrollback.plan("The plan, as you edited it", plan, field.item.id)

    field.clear()
    _hand_over(chat, edit)


def edit_history(chat: Chat) -> None:
    target = Target(existing(chat))

    def edit() -> None:
        with closing(connect(CLIENT)) as daemon:
            daemon.asks_to_trust = True  # The terminal is not the chat's meanwhile.
            applied = plan_editor.edit_history(daemon, GetPlan(target=target))
        if applied is None:
            chat.tip = "Cancelled: the plan has no commands."
            return
        for text in (plan_editor.describe(applied), *applied.notices):
            chat.scrollback.remark(text)

    _hand_over(chat, edit)


def page(chat: Chat, ready: str) -> None:
    _hand_over(chat, lambda: terminal.page(ready))


def _page(chat: Chat, request: Show) -> None:
    def show() -> None:
        blocks = transcript_blocks(chat.link.call(request), in_full=not request.brief)
        terminal.page("\n".join(blocks), from_end=True)

    _hand_over(chat, show)


def page_history(chat: Chat) -> None:
    _page(chat, Show(session=existing(chat), last=None, brief=True))


def page_details(chat: Chat) -> None:
    _page(chat, Show(session=existing(chat)))
