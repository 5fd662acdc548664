"""Choosing the repair for a refused request. Turns and asides both come here."""

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.history.context import ChainEntry, Context
from omni_daemon.history.refusals import Overflow, sizes_in, suspect_attachments
from omni_daemon.runtime.spec import EngineSpec
from omni_protocol.errors import ErrorKind, Problem
from omni_protocol.messages import Message, Note, Repair

REFUSALS: dict[ErrorKind, str] = {
    "context_too_long": "the request as too large",
    "shape_refused": "the form of the history",
    "attachment_refused": "an attachment",
    "reasoning_refused": "the earlier reasoning",
}
"""The kinds of problem that a repair may cure, each with what was refused."""


class Diagnosis(Struct, frozen=True):
    repair: Note | None = None
    """None if no change to the context is left to try."""
    is_prompt_too_large: bool = False


def diagnose(
    spec: EngineSpec, links: list[ChainEntry], prompt: Message | None, problem: Problem
) -> Diagnosis:
    """`links` and `prompt` are what the refused request was made of. This may be slow."""
    context = spec.context(links, prompt)
    repair = Repair(engine=spec.launch.name, model=spec.launch.model)

    def found(repair: Repair, effect: str) -> Diagnosis:
        text = f"The provider refused {REFUSALS[problem.kind]}, so {effect}."
        return Diagnosis(Note("repair", text, repair))

    remedy = spec.adapter.remedy(problem, context.with_prompt, spec.target(context.repairs))
    if remedy and remedy.name not in context.repairs:
        return found(replace(repair, remedy=remedy.name), remedy.effect)
    match problem.kind:
        case "reasoning_refused":
            return found(replace(repair, drops_reasoning=True), "it is left out")
        case "attachment_refused":
            # An adapter may move an attachment into a message that is not in the history.
            stored = spec.derive(links, prompt)
            if ids := suspect_attachments(stored.with_prompt, spec.adapter.kind):
                which = "one message" if len(ids) == 1 else f"{len(ids)} messages"
                return found(replace(repair, unattached=ids), f"those of {which} are left out")
        case "context_too_long":
            overflow = _overflow(spec, context)
            if not (room := overflow.room(problem.message)):
                return Diagnosis(is_prompt_too_large=overflow.is_mostly_prompt)
            window = min(sizes_in(problem.message)[0] or room + overflow.reserved, context.window)
            repair = replace(repair, room=room, window=window, stated_window=spec.stated_window)
            return found(repair, f"the history is cut to at most about {room:,} tokens")
    return Diagnosis()


def _overflow(spec: EngineSpec, context: Context) -> Overflow:
    reserve, scale = context.recipient.reserve, context.recipient.scale
    return Overflow(
        history=scale.total(context.messages),
        prompt=scale.of(context.prompt) if context.prompt else 0,
        reserved=(reserve.engine or 0) + reserve.system,
        window=context.window,
        is_window_known=spec.is_window_known,
    )
