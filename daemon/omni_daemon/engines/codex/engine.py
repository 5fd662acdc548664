"""One running Codex, with one thread that lives only in its memory."""

import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.codex import cli, compaction, errors, paths, truncation
from omni_daemon.engines.codex.client import Server, open_server
from omni_daemon.engines.codex.context import TAKEN, is_image
from omni_daemon.engines.codex.permissions import Request, read_request
from omni_daemon.engines.codex.records import Json, to_items
from omni_daemon.engines.codex.settings import UserSetup, options, thread_parameters
from omni_daemon.engines.codex.turns import Turns
from omni_daemon.engines.common.permissions import denial_message
from omni_daemon.engines.common.rpc import PeerError
from omni_daemon.engines.events import CommandRan, Event, Withdrawn
from omni_daemon.engines.scratch import Scratch
from omni_daemon.formats.data_urls import data_url
from omni_protocol.errors import OmniError
from omni_protocol.framing import ForeignFrame
from omni_protocol.messages import Attachment, Message, Text
from omni_protocol.settings import Answer

_COMPACT = re.compile(r"/compact(\s.*)?", re.DOTALL)
# In a prompt, "$name" calls up a skill and "[@name](...)" a plugin.
_MENTION = re.compile(r"\$\w|\[@")
_PROMPT_CHARACTERS = 1024 * 1024


def _encoded(context: Sequence[Message]) -> msgspec.Raw | None:
    items = [item for _, own in to_items(context) for item in own]
    return msgspec.Raw(msgspec.json.encode(items)) if items else None


def _output_limit(context: Sequence[Message]) -> int:
    """Returns the lowest limit at which Codex truncates no tool result."""
    costs = (truncation.cost(result.content) for each in context if (result := each.result))
    return truncation.limit_for(max(costs, default=0))


class CodexEngine(Engine):
    _turns: Turns
    _own: UserSetup

    def __init__(self, server: Server, launch: Launch, scratch: Scratch, emit: Emit) -> None:
        self._server, self._launch, self._scratch, self._emit = server, launch, scratch, emit
        self._traced_compactions = count()
        self._held: list[Request] = []
        self._open: dict[str, tuple[int | str, Request]] = {}

    async def start(self) -> None:
        self._own = await self._server.own(self._launch)
        if await self._server.logged_in() is False:
            raise OmniError("not_logged_in", "Codex is not logged in.", errors.LOG_IN)

    async def _start_thread(self, output_limit: int) -> str:
        parameters = thread_parameters(self._launch, self._own, self._scratch.folder, output_limit)
        started = await self._server.call("thread/start", **parameters)
        if not started["thread"].get("ephemeral"):
            raise errors.lacking("threads that are never saved")
        profile = (started.get("activePermissionProfile") or {}).get("id")
        if parameters.get("permissions", profile) != profile:
            raise errors.lacking("the permission profiles that read-only needs")
        model: str = started["model"]
        self._turns = Turns(started["thread"]["id"], model, truncation.budget(output_limit))
        return model

    async def _check_thinking(self, model: str) -> None:
        for listed in (await self._server.call("model/list", includeHidden=True))["data"]:
            levels = [each["reasoningEffort"] for each in listed["supportedReasoningEfforts"]]
            if listed["model"] == model and self._launch.thinking not in levels:
                message = f"{model} has no thinking level {self._launch.thinking}."
                hint = "Choose a lower one with `omni retry --thinking LEVEL`, or another model."
                raise OmniError("unsupported", message, hint)

    async def _call(self, method: str, **params: object) -> Json:
        return dict(await self._server.call(method, threadId=self._turns.thread, **params))

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        """The thread starts only now, and with it the user's hooks and MCP servers."""
        # One limit, fixed at a thread's start, cuts both old results and new ones.
        usual = self._own.settings.get("tool_output_token_limit") or truncation.USUAL_LIMIT
        needed = await trio.to_thread.run_sync(_output_limit, context)
        model = await self._start_thread(max(usual, needed))
        self._server.handle = self._handle
        if self._launch.thinking:
            await self._check_thinking(model)
        await self._inject(context)

    async def _inject(self, messages: Sequence[Message]) -> None:
        if items := await trio.to_thread.run_sync(_encoded, messages):
            await self._call("thread/inject_items", items=items)
        self._turns.reader.prompts += (each for each in messages if each.role == "user")

    async def send(self, prompt: Message) -> None:
        text = prompt.text
        if not prompt.literal and (command := _COMPACT.fullmatch(text.strip())):
            ignored = "Codex takes no instructions for /compact." if command[1] else ""
            await self._emit(CommandRan(ignored))
            self._turns.expect(None)
            await self._call("thread/compact/start")
            return
        pieces = [_piece(part) for part in prompt.parts if isinstance(part, Text | Attachment)]
        if len(text) > _PROMPT_CHARACTERS or (prompt.literal and _MENTION.search(text)):
            # As history it has no limit, and nothing in it is acted on.
            await self._inject([prompt])
            pieces = []
        self._turns.expect(prompt if pieces else None)
        await self._call("turn/start", input=pieces)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if asked_id not in self._open:
            return
        request_id, request = self._open.pop(asked_id)
        if answer.reason and not answer.allow:
            # A refusal has no place for words. These join the history after the call's result.
            words = denial_message(answer.reason)
            await self._call("thread/inject_items", items=_encoded([words]))
        await self._server.peer.respond(request_id, request.respond(answer))

    async def interrupt(self) -> None:
        self._turns.interrupted = True
        # With no id it stops a turn that is still starting. It fails if the turn has just ended.
        turn = {"threadId": self._turns.thread, "turnId": self._turns.turn or ""}
        with suppress(PeerError):
            await self._server.peer.call("turn/interrupt", turn)

    async def _handle(self, incoming: ForeignFrame) -> None:
        method, params, turns = incoming.method or "", incoming.params or {}, self._turns
        if isinstance(incoming.id, int | str):
            await self._requested(incoming.id, method, params)
        elif method == "serverRequest/resolved":
            await self._withdraw(str(params["requestId"]))
        elif _ends_compaction(method, params) and params["threadId"] == turns.thread:
            await self._emit_all(turns.compacted(await self._traced()))
        else:
            await self._emit_all(turns.notified(method, params, trio.current_time()))
        # Codex starts on a call while the reply goes on, but people should see the call first.
        while self._held and not turns.reader.replying:
            await self._emit(self._held.pop(0).asked)

    async def _emit_all(self, events: Iterable[Event]) -> None:
        # Listed first, so that the state is final by the time that anyone hears of it.
        for event in list(events):
            await self._emit(event)

    async def _requested(self, request_id: int | str, method: str, params: Json) -> None:
        changes = self._turns.patches.get(params.get("itemId", ""), ())
        request = read_request(str(request_id), method, params, changes)
        read_only = self._launch.permissions == "read-only"
        if request is None:
            await self._server.peer.decline(request_id)
        elif not self._turns.turn or (read_only and not request.asked.questions):
            # Between turns, as when a sub-agent works on, there is nobody to ask.
            await self._server.peer.respond(request_id, request.respond(Answer(allow=False)))
        else:
            self._open[request.asked.id] = request_id, request
            self._held.append(request)

    async def _withdraw(self, asked_id: str) -> None:
        if asked_id in self._open:
            _, request = self._open.pop(asked_id)
            if request in self._held:
                self._held.remove(request)
            else:
                await self._emit(Withdrawn(asked_id))

    async def _traced(self) -> list[Json] | None:
        if self._turns.has_summary:
            return None
        earlier = next(self._traced_compactions)
        return await compaction.compacted_history(self._scratch.folder, self._turns.thread, earlier)


def _ends_compaction(method: str, params: Json) -> bool:
    return method == "item/completed" and params["item"]["type"] == "contextCompaction"


def _piece(part: Text | Attachment) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if not is_image(part):
        message = f"{TAKEN}, and {part.name or 'the attachment'} is none of these."
        hint = (
            "Your next message goes on without it: name the file's path there. "
            "Or use `omni retry -e ENGINE` with one that takes it."
        )
        raise OmniError("unsupported", message, hint)
    return {"type": "image", "url": data_url(part)}


def _process_config(command: Sequence[str], launch: Launch, scratch: Scratch) -> Json:
    """Returns the settings that Codex reads only as it starts."""
    config = {"sqlite_home": str(paths.link_databases(launch.env, scratch.folder / "databases"))}
    if not launch.tools:
        catalog = scratch.folder / "models.json"
        catalog.write_bytes(msgspec.json.encode(cli.models_without_tools(command, launch)))
        config["model_catalog_json"] = str(catalog)
    return config


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator[CodexEngine]:
    traced = replace(launch, env={**launch.env, compaction.VARIABLE: str(scratch.folder)})
    config = await trio.to_thread.run_sync(
        _process_config, command, launch, scratch, abandon_on_cancel=not launch.tools
    )
    async with open_server([*command, *options(config)], traced) as server:
        engine = CodexEngine(server, launch, scratch, emit)
        await engine.start()
        yield engine
