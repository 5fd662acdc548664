"""omni as an agent of the Agent Client Protocol, version 1. The daemon holds all state."""

import os
import select
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from omni_client.acp import config_options, menus, params, slash
from omni_client.acp.confirm import ask_to_trust
from omni_client.acp.content import message_in
from omni_client.acp.menus import Menus
from omni_client.acp.rpc import NOT_FOUND, Editor
from omni_client.acp.thread import CLIENT, Thread
from omni_client.sdk.connection import connect
from omni_client.sdk.reconnect import Reconnector
from omni_protocol import acp, framing, version
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import ForeignFrame, RequestId
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.new import New
from omni_protocol.requests.send import Send
from omni_protocol.requests.trust import Trust
from omni_protocol.settings import Settings

_INTRODUCTION = {
    "protocolVersion": acp.VERSION,
    "agentInfo": {"name": "omni", "version": version.VERSION},
    "authMethods": [],
    "agentCapabilities": {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        # With "resume", an editor would show its own stale copy of an edited history.
        "sessionCapabilities": {"list": {}, "close": {}},
    },
}
_PAGE = 100


class Agent:
    def __init__(self, settings: Settings, trust: bool) -> None:
        self._settings, self._trust = settings, trust
        self._editor = Editor()
        self._reconnector = Reconnector(CLIENT)
        self._menus = Menus(CLIENT)
        self._threads: dict[str, Thread] = {}
        # A handler returns its result, or None if it sees to the answer itself.
        self._requests: dict[str, tuple[type, Callable[[RequestId, Any], Json | None]]] = {
            "initialize": (params.Initialize, self._initialize),
            "session/new": (params.NewSession, self._new),
            "session/load": (params.OpenSession, self._open),
            "session/list": (params.ListSessions, self._list),
            "session/close": (params.InSession, self._close),
            "session/prompt": (params.Prompt, self._prompt),
            "session/set_config_option": (params.SetOption, self._set_option),
            "session/set_mode": (params.SetMode, self._set_mode),
        }

    def serve(self) -> None:
        """Serves until the editor disconnects. A turn that is running then goes on."""
        keys = self._editor.descriptor
        while not self._editor.has_left:
            threads = self._threads.values()
            for thread in list(threads):
                self._reconnect(thread)
                for subscription in thread.subscriptions():
                    subscription.catch_up(also=(keys,))
            sockets = [
                subscription.daemon.socket.fileno()
                for t in threads
                for subscription in t.subscriptions()
            ]
            if is_connected := all(thread.is_open for thread in threads):
                self._reconnector.reset()
            timeout = None if is_connected else self._reconnector.pause
            readable = select.select([keys, self._menus.descriptor, *sockets], [], [], timeout)[0]
            if self._menus.descriptor in readable:
                self._offer_menus()
            if keys in readable:
                for incoming in self._editor.receive():
                    if incoming.id is UNSET:
                        self._notified(incoming)
                    else:
                        self._asked(incoming.id, incoming)

    def _offer_menus(self) -> None:
        for session, menu in self._menus.receive():
            for thread in self._threads.values():
                is_current = (thread.id, thread.session.engine) == (session.id, session.engine)
                if is_current and thread.is_open and menu != thread.menu:
                    with suppress(OmniError):  # The thread notices a lost daemon by itself.
                        thread.offer(menu)
                        _announce_commands(thread)

    def _reconnect(self, thread: Thread) -> None:
        if thread.is_open or not (daemon := self._reconnector.attempt()):
            return
        try:
            thread.reconnect(daemon)
        except OmniError as error:
            if error.problem.kind == "not_found":
                self._forget(thread.display.id)

    def _asked(self, request_id: RequestId, incoming: ForeignFrame) -> None:
        if incoming.method not in self._requests:
            problem = Problem("usage", f"omni has no method {incoming.method}.")
            self._editor.refuse(request_id, problem, framing.UNKNOWN_METHOD)
            return
        shape, handler = self._requests[incoming.method]
        try:
            result = handler(request_id, msgspec.convert(incoming.params or {}, shape))
            if result is not None:
                self._editor.answer(request_id, result)
        except msgspec.ValidationError as error:
            self._editor.refuse(request_id, Problem("usage", f"The request is not valid: {error}"))
        except OmniError as error:
            # This code makes editors start a new session, so only an unknown session gets it.
            is_unknown = shape is params.OpenSession and error.problem.kind == "not_found"
            self._editor.refuse(request_id, error.problem, NOT_FOUND if is_unknown else None)

    def _notified(self, incoming: ForeignFrame) -> None:
        with suppress(msgspec.ValidationError, OmniError):  # A notification has no answer.
            if incoming.method == "session/cancel":
                session_id = msgspec.convert(incoming.params, params.InSession).session_id
                subscriptions = (
                    self._threads[session_id].subscriptions() if session_id in self._threads else []
                )
                for subscription in [
                    subscription for subscription in subscriptions if subscription.prompts
                ] or subscriptions:
                    subscription.cancel()
            elif incoming.method == "$/cancel_request":
                wanted = msgspec.convert(incoming.params, params.CancelRequest).request_id
                for subscription in (
                    subscription
                    for t in self._threads.values()
                    for subscription in t.subscriptions()
                ):
                    if any(prompt.request_id == wanted for prompt in subscription.prompts.values()):
                        subscription.cancel()

    def _thread(self, request: params.InSession) -> Thread:
        if (thread := self._threads.get(request.session_id)) is None:
            raise OmniError("not_found", f"Session {request.session_id} is not open.", "Load it.")
        thread.catch_up()
        if not thread.is_open:
            thread.reconnect(connect(CLIENT))
        return thread

    def _initialize(self, request_id: RequestId, request: params.Initialize) -> Json:
        match request.client_capabilities:
            case {"elicitation": {"form": dict()}}:
                self._editor.takes_forms = True
        return _INTRODUCTION

    def _new(self, request_id: RequestId, request: params.NewSession) -> None:
        with closing(connect(CLIENT)) as daemon:
            settings = replace(self._settings, cwd=self._settings.cwd or request.cwd)
            settled = daemon.call(New(settings=settings))
        session_id = settled.session.id
        opening = params.OpenSession(session_id, request.cwd, request.mcp_servers)
        self._open(request_id, opening, sessionId=session_id)
        for notice in settled.notices:
            self._threads[session_id].display.remark(notice)

    def _open(self, request_id: RequestId, request: params.OpenSession, **more: str) -> None:
        self._forget(request.session_id)
        thread = self._threads[request.session_id] = Thread(self._editor, request, self._menus)
        if self._trust:
            thread.call(Trust(folder=thread.session.cwd))
        self._editor.answer(request_id, thread.settings() | more)
        _announce_commands(thread)
        thread.begin()

    def _list(self, request_id: RequestId, request: params.ListSessions) -> Json:
        cwd, offset = request.cwd and os.path.realpath(request.cwd), int(request.cursor or 0)
        with closing(connect(CLIENT)) as daemon:
            listing = daemon.call(ListSessions(cwd=cwd, limit=_PAGE, offset=offset))
        more = {"nextCursor": str(offset + _PAGE)} if listing.more else {}
        return {
            "sessions": [config_options.listed(session) for session in listing.sessions],
            **more,
        }

    def _close(self, request_id: RequestId, request: params.InSession) -> Json:
        """Stops the editor's own turns, and leaves a terminal's running."""
        thread = self._threads.get(request.session_id)
        for subscription in thread.subscriptions() if thread else ():
            if subscription.prompts:
                subscription.cancel()
        self._forget(request.session_id)
        return {}

    def _forget(self, session_id: str) -> None:
        if thread := self._threads.pop(session_id, None):
            for subscription in thread.subscriptions():
                subscription.close()

    def _prompt(self, request_id: RequestId, request: params.Prompt) -> None:
        thread = self._thread(request)
        fresh = thread.repeats.without_repeats(request.prompt)
        self._editor.on_end_turn[request_id] = thread.repeats.answered
        self._carry_out(thread, request_id, replace(request, prompt=fresh))

    def _carry_out(self, thread: Thread, request_id: RequestId, request: params.Prompt) -> None:
        text, attachments = message_in(request.prompt)
        try:
            if not slash.carry_out(thread, text, attachments, request_id):
                text = menus.as_typed(text, thread.menu)
                send = Send(text=text, session=thread.id, attachments=attachments, steer=True)
                accepted = thread.call(send)
                thread.repeats.delivered()
                thread.await_turn(accepted, request_id, is_drawn=True)
        except OmniError as error:
            if (folder := error.problem.folder) is None:
                raise
            on_answer = partial(self._prompt_if_trusted, request_id, request, folder)
            ask_to_trust(thread.display, error.problem, on_answer)

    def _prompt_if_trusted(
        self, request_id: RequestId, request: params.Prompt, folder: str, is_trusted: bool
    ) -> None:
        try:
            thread = self._thread(request)
            if is_trusted:
                thread.call(Trust(folder=folder))
                self._carry_out(thread, request_id, request)
            else:
                thread.display.remark("The folder is not trusted, so your message was not sent.")
                self._editor.answer(request_id, {"stopReason": "cancelled"})
        except OmniError as error:
            self._editor.refuse(request_id, error.problem)

    def _set_option(self, request_id: RequestId, request: params.SetOption) -> Json:
        thread = self._thread(request)
        thread.set(request.config_id, request.value)
        return {"configOptions": thread.settings()["configOptions"]}

    def _set_mode(self, request_id: RequestId, request: params.SetMode) -> Json:
        self._thread(request).set("permissions", request.mode_id)
        return {}


def _announce_commands(thread: Thread) -> None:
    commands = menus.commands(slash.available(), thread.menu)
    thread.display.update("available_commands_update", availableCommands=commands)
