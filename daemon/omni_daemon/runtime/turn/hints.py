"""The next step after a failed turn, which only the session can name."""

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Environment
from omni_daemon.runtime.repairs import REFUSALS, Diagnosis
from omni_daemon.system.config import Config
from omni_protocol.errors import Problem
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.views import Session, reset_time


def with_next_step(
    problem: Problem, session: Session, config: Config, env: Environment, diagnosis: Diagnosis
) -> Problem:
    """Adds how to go on to the engine's own hint."""
    if problem.kind in REFUSALS:
        step = _after_refusal(problem, session.id, diagnosis)
    else:
        step = _next_step(problem, session, config, env)
    if not problem.hint or problem.kind == "untrusted":
        return problem.with_hint(step)
    own = in_session(problem, session.id)
    return replace(
        own, hint=f"{own.hint} {step.text}", suggestions=own.suggestions + step.suggestions
    )


def in_session(problem: Problem, session_id: str) -> Problem:
    """In an engine's own hint, SESSION stands for the session's id."""
    suggestions = tuple(
        replace(each, session=session_id) if each.session == "SESSION" else each
        for each in problem.suggestions
    )
    hint = problem.hint and problem.hint.replace(" SESSION ", f" {session_id} ")
    return replace(problem, hint=hint, suggestions=suggestions)


def _next_step(problem: Problem, session: Session, config: Config, env: Environment) -> Hint:
    def retry(*options: str) -> Suggestion:
        return Suggestion("retry", session.id, options)

    kept = "Your message is kept: "
    if problem.resets_at:
        kept = f"The limit resets {reset_time(problem.resets_at)}. {kept}"
    match problem.kind:
        case "rate_limit" | "not_installed" if other := _another_engine(session, config, env):
            elsewhere = retry("-e", other)
            return Hint(kept, retry(), " goes on. ", elsewhere, f" carries on with {other}.")
        case "unknown_model":
            return Hint(kept, retry("--model", "NAME"), " goes on.")
        case "untrusted":
            trust = retry("--trust")
            return Hint("Nothing was run. If you trust it, ", trust, " goes on with your message.")
    return Hint(kept, retry(), " goes on.")


def _after_refusal(problem: Problem, session_id: str, diagnosis: Diagnosis) -> Hint:
    """A plain retry is named only after a change that could make it end differently."""
    retry = Suggestion("retry", session_id)
    other_model = (Suggestion("retry", session_id, ("--model", "NAME")), " tries another model.")
    if diagnosis.is_prompt_too_large:
        undo = Suggestion("undo", session_id)
        return Hint("Your message alone is too large. ", undo, " takes it back, or ", *other_model)
    if problem.kind == "context_too_long" and diagnosis.repair:
        trim = Suggestion("edit-history", session_id, ("--trim-over", "2000"))
        return Hint(retry, " cuts more of the history, or ", trim, " slims it first.")
    if diagnosis.repair and problem.kind != "reasoning_refused":
        return Hint("Your message is kept: ", retry, " tries a further repair.")
    edit = Suggestion("edit-history", session_id)
    return Hint("omni has no repair left to try. ", edit, " changes the history, or ", *other_model)


def _another_engine(session: Session, config: Config, env: Environment) -> str | None:
    others = (name for name in registry.names(config) if name != session.engine)
    return next((name for name in others if registry.is_installed(config, name, env)), None)
