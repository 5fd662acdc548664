"""What Claude Code holds beside its messages, and how that travels with a history.

A message carries the fields that changed since the one before. So the state follows undo and
forks, and goes with `rm` and `redact`. Jobs, timers and grants are no part of it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from omni_daemon.engines.claude.records import RawLine, held
from omni_daemon.engines.claude.task_list import TaskList, after_call
from omni_daemon.history.instructions import has_system_prompt
from omni_protocol.messages import Message, Opaque

SUBAGENTS = "engine-subagents"
"""The folder in omni's home where sub-agents' transcripts outlive their engine."""
PLAIN_NAME = re.compile(r"[\w-]+")
_STATE_TOOLS = ("TaskCreate", "TaskUpdate", "TodoWrite", "EnterPlanMode", "ExitPlanMode")
_PLACE = ("worktree", "planning", "plan_name", "goal")


class Subagent(Struct, frozen=True):
    """A sub-agent or a workflow, as one call started or continued it."""

    call_id: str
    files: tuple[str, ...]
    """The paths are absolute, or start in omni's home."""
    agent_id: str | None = None


class State(Struct, frozen=True, kw_only=True):
    worktree: dict[str, Any] | None = None
    """Claude Code's record of the worktree that the model has entered."""
    planning: bool = False
    plan_name: str | None = None
    effort: dict[str, str] = {}
    """The fields of a reply's line from which Claude Code replays each change of effort."""
    is_native: bool = False
    """The last reply was made outside omni, where Claude Code has another system prompt."""
    keeps_imported_prefix: bool = False
    """The last reply was made after an import's own instructions. See imported_prefix.py."""
    cache_seconds: int | None = None
    """How long the provider keeps its requests, where that is longer than usual."""
    tasks: TaskList = TaskList()
    todos: tuple[dict[str, Any], ...] = ()
    goal: dict[str, Any] | None = None
    """The record of a /goal that is not met yet."""
    subagents: tuple[Subagent, ...] = ()
    """A message carries only the new ones."""


def state_of(context: Iterable[Message]) -> State:
    state = State()
    for message in context:
        state = state_after(state, message)
    return state


def state_after(state: State, message: Message) -> State:
    for part in message.parts:
        if changes := held(part, "state"):
            with suppress(msgspec.ValidationError):  # `redact` may have changed any of its words.
                carried = msgspec.convert(changes, State)
                new = {name: value for name, value in asdict(carried).items() if name in changes}
                new["subagents"] = (*state.subagents, *carried.subagents)
                state = replace(state, **new)
        elif line := held(part, "line"):  # Older stores have only these to go by.
            state = _after_attachment(state, line.get("attachment"))
    return state


def files_of(outcome: Mapping[str, Any]) -> list[str]:
    """Names what a sub-agent or a workflow goes on from, below a session's `subagents` folder."""
    agent_id, run_id = outcome.get("agentId") or outcome.get("resumedAgentId"), outcome.get("runId")
    if isinstance(run_id, str) and PLAIN_NAME.fullmatch(run_id):
        return [f"workflows/{run_id}/journal.jsonl"]
    if isinstance(agent_id, str) and PLAIN_NAME.fullmatch(agent_id):
        return [f"agent-{agent_id}.jsonl", f"agent-{agent_id}.meta.json"]
    return []


class Tracker:
    """Follows the state through Claude Code's lines, and puts each change on the next message."""

    def __init__(self, context: Collection[Message] = (), subagents: Path | None = None) -> None:
        """`subagents` is where their transcripts are, if the lines come from a file."""
        self.state = self._carried = state_of(context)
        self._has_system_prompt = has_system_prompt(context)
        self._restated: set[str] = set()
        self._is_in_worktree = False
        """Whether the lines, and not only the history before them, have put it in a worktree."""
        self._losses: list[str] = []
        self._subagents = subagents
        self._calls: dict[str, tuple[str, dict[str, Any]]] = {}

    @property
    def keeps_system_prompt(self) -> bool:
        """Only a file's is worth keeping, and those that follow one. Any other is omni's own."""
        return self._subagents is not None or self._has_system_prompt

    def agrees_with(self, context: Iterable[Message]) -> bool:
        """Whether the process has the worktree, mode, tasks and goal that this history leads to."""
        wanted, own = state_of(context), self.state
        is_in_place = wanted.worktree == own.worktree and wanted.planning == own.planning
        has_tasks = (wanted.tasks, wanted.todos) == (own.tasks, own.todos)
        return is_in_place and has_tasks and wanted.goal == own.goal

    def rewind(self, context: Collection[Message]) -> None:
        """Goes on from another history in the same process, which keeps the state that it has."""
        self._carried, self._has_system_prompt = state_of(context), has_system_prompt(context)

    def take(self, raw: RawLine) -> None:
        state = _after_attachment(self.state, raw.get("attachment"))
        if isinstance(name := raw.get("slug"), str) and PLAIN_NAME.fullmatch(name):
            state = replace(state, plan_name=name)
        match raw:
            case {"type": "worktree-state", "worktreeSession": None | dict() as worktree}:
                own = worktree and {k: v for k, v in worktree.items() if k != "sessionId"}
                state, self._is_in_worktree = replace(state, worktree=own), bool(own)
            case {
                "attachment": {"type": "environment", "snapshot": {"workingDirectory": str(cwd)}}
            }:
                state = self._found_in(cwd, state)
            case {"type": "user", "permissionMode": str(mode)}:
                state = replace(state, planning=mode == "plan")
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                self._calls.update(_state_calls(blocks))
            case {"toolUseResult": dict(outcome), "message": {"content": [{**block}]}}:
                call_id = str(block.get("tool_use_id"))
                if call := self._calls.pop(call_id, None):
                    state = _after_call(state, *call, outcome)
                if new := self._subagents_in(outcome, call_id, str(raw.get("sessionId"))):
                    state = replace(state, subagents=(*state.subagents, *new))
            case {"omniTasks": dict(tasks)}:  # omni wrote the calls without their outcomes.
                with suppress(msgspec.ValidationError):
                    state = replace(state, tasks=msgspec.convert(tasks, TaskList))
        self.state = state

    def take_reply(self, raw: RawLine) -> None:
        keys = [key for key in ("effort", "perTurnEffort") if isinstance(raw.get(key), str)]
        is_native = self._subagents is not None and "entrypoint" in raw and "omni" not in raw
        self.state = replace(
            self.state,
            effort={k: raw[k] for k in keys},
            is_native=is_native,
            keeps_imported_prefix=self._has_system_prompt,
        )
        match raw:
            case {"message": {"usage": {"cache_creation": dict(written)}}} if any(written.values()):
                seconds = 3600 if written.get("ephemeral_1h_input_tokens") else None
                self.state = replace(self.state, cache_seconds=seconds)

    def restate_place(self) -> None:
        """Has the next message repeat where the model works, since a cut may lose earlier ones."""
        self._restated = {name for name in _PLACE if getattr(self.state, name)}

    def restate_all(self) -> None:
        """Has the next message carry everything, since it starts a new context."""
        self._carried = State()

    def changes(self) -> list[Opaque]:
        """Returns the part for the next message, if it needs one."""
        if self.state == self._carried and not self._restated:
            return []
        old, new = asdict(self._carried), asdict(self.state)
        changed = {k: value for k, value in new.items() if value != old[k] or k in self._restated}
        self._carried, self._restated = self.state, set()
        if "subagents" in changed:
            known = set(old["subagents"])
            changed["subagents"] = [each for each in new["subagents"] if each not in known]
        return [Opaque({"state": msgspec.json.decode(msgspec.json.encode(changed))})]

    def take_losses(self) -> list[str]:
        """Returns, once, what the user must be told. Claude Code tells the model itself."""
        losses, self._losses = self._losses, []
        return losses

    def _found_in(self, cwd: str, state: State) -> State:
        """Gives up a worktree that this process did not go back into."""
        path = str((state.worktree or {}).get("worktreePath"))
        if not state.worktree or self._is_in_worktree or Path(cwd).is_relative_to(path):
            return state
        self._losses.append(f"Claude Code has left its worktree {path}, and now works in {cwd}.")
        return replace(state, worktree=None)

    def _subagents_in(self, outcome: dict[str, Any], call_id: str, session: str) -> list[Subagent]:
        if not ((names := files_of(outcome)) and PLAIN_NAME.fullmatch(session)):
            return []
        # `rm` spares a file whose folder a message names after a slash.
        folder = self._subagents or f"./{SUBAGENTS}/{session}/subagents"
        agent_id = outcome.get("agentId")
        files = tuple(f"{folder}/{name}" for name in names)
        return [Subagent(call_id, files, agent_id if isinstance(agent_id, str) else None)]


def _state_calls(blocks: list[Any]) -> Iterator[tuple[str, tuple[str, dict[str, Any]]]]:
    for block in blocks:
        match block:
            case {"id": str(id), "name": str(name), "input": dict(given)} if name in _STATE_TOOLS:
                yield id, (name, given)


def _after_call(state: State, tool: str, given: dict[str, Any], outcome: dict[str, Any]) -> State:
    """Only a call that succeeded has such an outcome."""
    match tool, outcome:
        case "EnterPlanMode" | "ExitPlanMode", _:
            # The line that says so comes a step later, which an interrupt may prevent.
            return replace(state, planning=tool == "EnterPlanMode")
        case "TodoWrite", {"newTodos": list(todos)}:
            return replace(state, todos=tuple(each for each in todos if isinstance(each, dict)))
    return replace(state, tasks=after_call(state.tasks, tool, given, outcome))


def _after_attachment(state: State, attachment: object) -> State:
    match attachment:
        case {"type": "plan_mode", "planFilePath": str(path)}:
            found = PLAIN_NAME.fullmatch(Path(path).stem)
            return replace(state, planning=True, plan_name=found[0] if found else None)
        case {"type": "plan_mode_exit"}:
            return replace(state, planning=False)
        case {"type": "goal_status", **goal}:
            is_over = goal.get("met") or goal.get("failed")
            return replace(state, goal=None if is_over else {"type": "goal_status", **goal})
    return state
