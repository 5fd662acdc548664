"""A conversation that is open in the editor. It is one session for as long as it lives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from omni_client.acp import config_options, params
from omni_client.acp.display import Display
from omni_client.acp.menus import Menus
from omni_client.acp.repeats import Repeats
from omni_client.acp.rpc import Editor
from omni_client.acp.subscription import Subscription
from omni_client.sdk.connection import Connection, connect
from omni_protocol import events
from omni_protocol.acp import Json
from omni_protocol.errors import Problem
from omni_protocol.framing import RequestId
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.set import GetChoices, Set
from omni_protocol.requests.use import Use
from omni_protocol.requests.watch import Snapshot, Subscribe
from omni_protocol.settings import McpServer
from omni_protocol.views import Menu, Outcome, Session

CLIENT = "acp"


@contextmanager
def closed_on_error(daemon: Connection) -> Iterator[Connection]:
    try:
        yield daemon
    except BaseException:
        daemon.close()
        raise


class Thread(Subscription):
    def __init__(self, editor: Editor, opening: params.OpenSession, menus: Menus) -> None:
        self._opening, self._menus = opening, menus
        self.menu = Menu()
        self.repeats = Repeats()
        self.forks: list[Subscription] = []
        """The reruns and races that it shows while they run."""
        with closed_on_error(connect(CLIENT)) as daemon:
            self._snapshot = self._subscribe(daemon, opening.session_id, last=None)
            self.session = self._snapshot.transcript.session
            display = Display(editor, opening.session_id, self.session.cwd)
            super().__init__(daemon, display, self.session.id)
            self.display.replay(daemon, self._snapshot.transcript)
            self._snapshot.transcript.messages.clear()

    def _subscribe(self, daemon: Connection, reference: str, last: int | None) -> Snapshot:
        servers = tuple(
            McpServer(s.name, s.command, s.args, {each.name: each.value for each in s.env})
            for s in self._opening.mcp_servers
            if s.command
        )
        session = daemon.call(Use(session=reference, mcp_servers=servers))
        snapshot = daemon.call(Subscribe(session=session.id, last=last)).snapshot
        assert snapshot
        return snapshot

    def begin(self) -> None:
        """Shows warnings and the running turn. Call it once the editor knows of the thread."""
        if os.path.realpath(self._opening.cwd) != self.session.cwd:
            self.display.remark("This session works in another directory:", self.session.cwd)
        if skipped := [server.name for server in self._opening.mcp_servers if not server.command]:
            text = "The engine gets only MCP servers on standard input and output, so not these:"
            self.display.remark(text, "\n".join(skipped))
        self._join_turn()

    def _join_turn(self) -> None:
        snapshot = self._snapshot
        self.display.delta("thinking", snapshot.thinking)
        self.display.delta("text", snapshot.text)
        self.show_work(snapshot.work)
        for item in snapshot.inbox:
            self.permissions.add(item)
        self._menus.request(self.session)

    def reconnect(self, daemon: Connection) -> None:
        """Subscribes again after the daemon restarted, and gives it the MCP servers again."""
        with closed_on_error(daemon):
            self._snapshot = self._subscribe(daemon, self.id, last=0)
            self.daemon, session = daemon, self._snapshot.transcript.session
            if session.updated != self.session.updated:
                self.display.correct(daemon, self.id, "The connection to the daemon was lost.")
            self._changed(session)
        self.is_open = True
        self._join_turn()

    def settings(self) -> Json:
        choices = self.call(GetChoices(session=self.id))
        choices.permissions = self.menu.permissions or choices.permissions
        options = config_options.options(self.session, choices, self.menu.models)
        return {"configOptions": options, "modes": config_options.modes(self.session, choices)}

    def offer(self, menu: Menu) -> None:
        before, self.menu = self.settings()["configOptions"], menu
        if (options := self.settings()["configOptions"]) != before:
            self.display.update("config_option_update", configOptions=options)

    def set(self, setting: str, value: str) -> None:
        settled = self.call(
            Set(session=self.id, settings=config_options.change(self.session, setting, value))
        )
        self.catch_up()  # What came before the answer is older than it.
        for notice in settled.notices:
            self.display.remark(notice)
        self._changed(self.call(GetSession(session=self.id)))
        if setting == "permissions" and (mode := config_options.true_mode(self.session)) != value:
            self.display.remark(f"In `{value}`, your own settings for the engine make it `{mode}`.")
            self.display.update("current_mode_update", currentModeId=mode)

    def rerun(self, request: Rerun, request_id: RequestId) -> None:
        with closed_on_error(connect(CLIENT)) as daemon:
            accepted = daemon.call(request)
        fork = _Fork(daemon, self.display, accepted.session.id)
        self.forks.append(fork)
        self.display.remark(f"In fork {fork.id}:")
        fork.await_turn(accepted, request_id, is_drawn=True)

    def subscriptions(self) -> list[Subscription]:
        self.forks = [fork for fork in self.forks if fork.is_open]
        return [self, *self.forks] if self.is_open else self.forks

    def hear(self, event: events.Event) -> None:
        if isinstance(event, events.SessionChanged):
            self._changed(event.state)
        else:
            super().hear(event)

    def _changed(self, session: Session) -> None:
        old, self.session = self.session, session
        self.display.cwd = session.cwd
        if session.engine != old.engine:
            self.menu = Menu()
        # A turn may have added a command, or trusted the folder that has some.
        if session.engine != old.engine or (old.turn and not session.turn):
            self._menus.request(session)
        if config_options.title(session) != config_options.title(old):
            self.display.update("session_info_update", title=config_options.title(session))
        if config_options.chosen(session) != config_options.chosen(old):
            options = self.settings()["configOptions"]
            self.display.update("config_option_update", configOptions=options)
        if (mode := config_options.true_mode(session)) != config_options.true_mode(old):
            self.display.update("current_mode_update", currentModeId=mode)
        if (usage := config_options.usage(session)) and usage != config_options.usage(old):
            self.display.update("usage_update", **usage)


class _Fork(Subscription):
    """The first turn of a rerun, or its whole replay, shown in its source's thread."""

    def reworded(self, problem: Problem) -> Problem:
        """The editor's commands would act on the source, so the fork's hints stay as they are."""
        return problem

    def turn_ended(self, outcome: Outcome) -> None:
        if any(prompt.tracker.state != "ended" for prompt in self.prompts.values()):
            super().turn_ended(outcome)  # Its replay goes on.
            return
        self.display.remark(
            f"**That was fork {self.id}. This thread is still session {self.display.id}, which is "
            "unchanged and knows nothing of it.** To go on in the fork, open it from the editor's "
            f"list of sessions, or run `omni attach {self.id}`."
        )
        super().turn_ended(outcome)
        self.close()
