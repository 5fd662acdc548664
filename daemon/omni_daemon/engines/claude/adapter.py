"""Claude Code, through the JSON lines of `claude --print`."""

import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from msgspec import Struct

from omni_daemon.children import run_child
from omni_daemon.decoding import decode
from omni_daemon.engines.base import Adapted, Adapter, Emit, Engine, Health, Launch
from omni_daemon.engines.claude import failures, shaping
from omni_daemon.engines.claude.engine import open_engine
from omni_daemon.engines.claude.transcript import KIND
from omni_daemon.engines.scratch import Scratch
from omni_protocol.messages import Message

_MODEL = re.compile(r"claude|^(default|best|opus|opusplan|sonnet|haiku|fable)(\[1m\])?$")
_OLDER_MODEL = re.compile(r"claude-(3|(opus|sonnet|haiku)-4)(?!.*\[1m\])")
# Its own prompt and tools, and the room that it keeps free for a reply and a compaction.
_RESERVED_TOKENS = 55_000


class _Login(Struct, rename="camel"):
    logged_in: bool


class ClaudeAdapter(Adapter):
    kind = KIND
    default_command = ("claude",)
    tested_version = failures.TESTED_VERSION
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    thinking_levels = ("low", "medium", "high", "xhigh", "max")

    def open(
        self, launch: Launch, scratch: Scratch, emit: Emit
    ) -> AbstractAsyncContextManager[Engine]:
        return open_engine(self.command(launch.config, launch.env), launch, scratch.folder, emit)

    def window(self, model: str | None) -> int:
        return (200_000 if _OLDER_MODEL.search(model or "") else 1_000_000) - _RESERVED_TOKENS

    def can_run(self, model: str) -> bool:
        return bool(_MODEL.search(model))

    def adapt(self, context: Sequence[Message]) -> Adapted:
        return shaping.adapt(context)

    async def health(self, launch: Launch) -> Health:
        command = self.command(launch.config, launch.env)
        about = await run_child([*command, "--version"], launch.cwd, launch.env)
        version = re.search(r"\d+\.\d+\.\d+", about.stdout)
        if version is None:
            return Health(fix=self.install_hint)
        # An old version would take unknown words as a prompt, but it refuses an unknown flag.
        status = await run_child([*command, "auth", "status", "--json"], launch.cwd, launch.env)
        try:
            logged_in = decode(status.stdout.encode(), _Login).logged_in
        except ValueError:
            return Health(version[0])
        return Health(version[0], logged_in, None if logged_in else failures.LOG_IN)
