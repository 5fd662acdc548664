"""The next step after a failed turn, which only the session can name."""

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Environment
from omni_daemon.system.config import Config
from omni_protocol.errors import Problem
from omni_protocol.views import Session


def with_next_step(problem: Problem, session: Session, config: Config, env: Environment) -> Problem:
    retry = f"omni retry {session.id}"
    step = f"Your message is kept: `{retry}` goes on."
    if problem.kind in ("rate_limit", "not_installed"):
        others = (name for name in registry.names(config) if name != session.engine)
        if other := next(
            (name for name in others if registry.is_installed(config, name, env)), None
        ):
            step += f" `{retry} -e {other}` carries on with {other}."
    elif problem.kind == "unknown_model":
        step = f"Your message is kept: `{retry} --model NAME` goes on."
    elif problem.kind == "untrusted":
        hint = f"Nothing was run. If you trust it, `{retry} --trust` goes on with your message."
        return replace(problem, hint=hint)
    elif problem.kind == "context_too_long":
        step = f"`omni edit-history {session.id} --trim-over 2000` slims it, then `{retry}`."
    hint = f"{problem.hint} {step}" if problem.hint else step
    return replace(problem, hint=hint.replace(" SESSION ", f" {session.id} "))
