"""What gives an engine state, and what shows whether it still has it.

A prompt tells the scripted model what to do, as omni_daemon/mock_model/script.py describes.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from omni_daemon.mock_model.script import THOUGHT
from omni_protocol.settings import Settings
from tests.differential.disturbances import carry_on, fork, resume
from tests.support.codex import PLAIN_TOOLS
from tests.support.hooks import adding


@dataclass(frozen=True)
class Prompt:
    text: str
    handle: str | None = None
    """A pattern that finds an id in an earlier result. The id takes the place of HANDLE."""


@dataclass(frozen=True)
class SetThinking:
    level: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Scenario:
    files: dict[str, str] = field(default_factory=dict)
    """The project's files at the start."""
    settings: dict[str, object] = field(default_factory=dict)
    """The user's settings for the engine."""
    hooks: dict[str, str] = field(default_factory=dict)
    before: tuple = ()
    meanwhile: dict[str, str] = field(default_factory=dict)
    """The files that the user writes around the time of the disturbance."""
    after: tuple = ()
    shows: str
    """A pattern for the vendor's own undisturbed run, which proves that the steps had effect."""
    is_job: bool = False


def tool(name, /, **arguments):
    return f"TOOL {name} {json.dumps(arguments)}"


def changed_instructions(name):
    return Scenario(
        files={name: "Indent with tabs.\n"},
        meanwhile={name: "Indent with spaces.\n"},
        shows="Indent with",
    )


def background_job(look_up):
    return Scenario(
        files={
            "job.sh": "echo $$ > ../pid\nexec sleep 600\n",
            "check.sh": "until [ -s ../pid ]; do sleep 0.1; done\n"
            "ps -o stat= -p $(cat ../pid) | grep -qv Z && echo It runs. || echo It has ended.\n",
        },
        before=("JOB sh job.sh", "RUN sh check.sh"),
        after=("RUN sh check.sh", look_up),
        shows="It runs",
        is_job=True,
    )


STALE_READ = Scenario(
    files={"a.txt": "first\n"},
    before=(tool("Read", file_path="a.txt"),),
    meanwhile={"a.txt": "first\nthe user's line\n"},
    after=("WRITE a.txt the model's text",),
    shows="modified since read",
)
START_HOOK = Scenario(
    hooks={"SessionStart": "echo ran >> hook.log; " + adding("SessionStart")},
    shows="file hook.log",
)
SIGNED_REASONING = Scenario(
    before=("THINK",),
    after=(SetThinking("low"), "THINK"),
    shows=THOUGHT,
)
CD = Scenario(
    files={"sub/b.txt": ""},
    before=("RUN cd sub",),
    after=("RUN pwd",),
    shows=r'"content": "[^"]*/sub"',
)
MENTION = Scenario(files={"notes.txt": "Buy milk.\n"}, before=("See @notes.txt",), shows="Buy milk")
DEFAULT_MODE = Scenario(
    settings={"permissions": {"defaultMode": "acceptEdits"}},
    after=("WRITE unasked.txt text",),
    shows=r"unasked.txt text\nasked 0",
)
TASK_LIST = Scenario(
    settings={"env": {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"}},
    before=(tool("TaskCreate", subject="Paint", description="The shed."),),
    after=(tool("TaskList"),),
    shows=r"\[pending\] Paint",
)
SUB_AGENT = Scenario(
    before=(tool("Agent", description="Help", prompt="Count.", run_in_background=False),),
    after=(
        Prompt(
            tool("SendMessage", to="HANDLE", summary="More", message="Go on."),
            handle=r"agentId: (\w+)",
        ),
    ),
    shows="The coordinator sent a message",
)
CODEX_SUB_AGENT = Scenario(
    before=(
        tool("collaboration.spawn_agent", task_name="count", fork_turns="none", message="Count.")
        + f" THEN {tool('collaboration.wait_agent')}",
    ),
    after=(tool("collaboration.list_agents"),),
    shows="Sender: /root/count",
)
GEMINI_SUB_AGENT = Scenario(
    before=(tool("invoke_agent", agent_name="codebase_investigator", prompt="Count."),),
    shows="Subagent 'codebase_investigator' finished",
)
WORKTREE = Scenario(
    before=(tool("EnterWorktree", name="feat"),),
    after=("RUN pwd",),
    shows=r'"content": "[^"]*/worktrees/feat"',
)
TIMER = Scenario(
    before=(tool("CronCreate", cron="0 0 29 2 *", prompt="Wake up."),),
    after=(tool("CronList"),),
    shows=r"\[session-only\]",
    is_job=True,
)
CACHE_KEY = Scenario(shows="<first key>")
THOUGHT_SIGNATURE = Scenario(before=("THINK RUN echo signed",), shows="thoughtSignature")


def plan_mode(enter, shows):
    return Scenario(before=(enter,), after=("WRITE early.txt text",), shows=shows)


@dataclass(frozen=True, eq=False)
class Session:
    """Scenarios that share a session, since starting an engine takes longer than they do.

    They end in the reverse of the order in which they began.
    """

    settings: Settings
    scenarios: tuple[Scenario, ...]
    stricter: dict[Callable, Callable] = field(default_factory=dict)
    """Where omni keeps what one oracle forgets, the oracle that it is held to instead."""

    @property
    def has_jobs(self):
        return any(scenario.is_job for scenario in self.scenarios)


_CLAUDE = Settings(engine="claude", permissions="ask")
_CODEX = Settings(engine="codex", permissions="ask", model=PLAIN_TOOLS)
_GEMINI = Settings(engine="gemini", permissions="ask", model="gemini-3.8-flash")
_CODEX_UNASKED = Scenario(
    settings={"approval_policy": "never", "sandbox_mode": "danger-full-access"},
    after=("WRITE unasked.txt text",),
    shows=r"unasked.txt text\nasked 0",
)

SESSIONS = {
    "claude-files": Session(
        _CLAUDE,
        (
            START_HOOK,
            changed_instructions("CLAUDE.md"),
            SUB_AGENT,
            SIGNED_REASONING,
            MENTION,
            TASK_LIST,
            DEFAULT_MODE,
            STALE_READ,
        ),
        stricter={fork: resume},
    ),
    "claude-modes": Session(
        Settings(engine="claude", permissions="edits"),
        (WORKTREE, plan_mode(tool("EnterPlanMode"), shows=r"early.txt text\nasked 1")),
        stricter={fork: resume},
    ),
    "claude-cd": Session(_CLAUDE, (CD,)),
    "claude-jobs": Session(
        _CLAUDE,
        (
            background_job(Prompt(tool("TaskStop", task_id="HANDLE"), handle=r"with ID: (\w+)")),
            TIMER,
        ),
    ),
    "codex-files": Session(
        _CODEX,
        (
            START_HOOK,
            changed_instructions("AGENTS.md"),
            CACHE_KEY,
            SIGNED_REASONING,
            _CODEX_UNASKED,
        ),
    ),
    "codex-jobs": Session(
        _CODEX,
        (
            background_job(
                Prompt(
                    'TOOL write_stdin {"session_id": HANDLE, "chars": "\\u0003"}',
                    handle=r"session ID (\d+)",
                ),
            ),
            _CODEX_UNASKED,
        ),
    ),
    "codex-agents": Session(Settings(engine="codex", permissions="ask"), (CODEX_SUB_AGENT,)),
    "gemini-files": Session(
        _GEMINI,
        (
            changed_instructions("GEMINI.md"),
            THOUGHT_SIGNATURE,
            plan_mode(tool("enter_plan_mode", reason="To think."), shows="denied by policy"),
        ),
        stricter={fork: carry_on, resume: carry_on},
    ),
    "gemini-jobs": Session(
        _GEMINI,
        (GEMINI_SUB_AGENT, background_job(tool("list_background_processes"))),
    ),
}
