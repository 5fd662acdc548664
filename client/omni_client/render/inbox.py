"""Shows an inbox item in full."""

from itertools import zip_longest

from omni_client.render import diff
from omni_client.terminal import Screen
from omni_protocol.settings import Question
from omni_protocol.views import InboxItem


def item_block(screen: Screen, item: InboxItem) -> str:
    about = screen.text(f"{item.kind} in {item.session}" if item.session else item.kind, "dim")
    block = (
        f"{screen.text(item.id, 'bold', 'yellow')}  {about}  {screen.text(item.summary, 'bold')}\n"
    )
    if item.detail and not item.summary.endswith(item.detail) and not item.questions:
        detail = item.detail.rstrip("\n")
        is_diff = item.kind != "plan" and diff.is_diff(detail)
        block += diff.coloured(screen, detail) if is_diff else screen.text(detail)
        block += "\n"
    for question in item.questions:
        block += _question_block(screen, question)
    if item.grant:
        block += screen.text(f"Allowing it for the session allows: {item.grant}", "dim") + "\n"
    return block


def _question_block(screen: Screen, question: Question) -> str:
    header = f"{question.header}: " if question.header else ""
    rules = {
        "choose any, as in 1,3": question.multiple,
        "a number": question.expects == "number",
        "a whole number": question.expects == "integer",
        "optional": question.optional,
    }
    hint = "; ".join(rule for rule, holds in rules.items() if holds)
    lines = [screen.text(header + question.text) + screen.text(hint and f" ({hint})", "dim")]
    described = zip_longest(question.options, question.descriptions[: len(question.options)])
    for number, (option, about) in enumerate(described, 1):
        label = screen.text(f"  {number}. {option}")
        lines.append(label + screen.text(f": {about}", "dim") if about else label)
    return "\n".join(lines) + "\n"
