"""Shows an inbox item in full."""

from omni_client.render import diff
from omni_client.terminal import Screen
from omni_protocol.views import InboxItem


def item_block(screen: Screen, item: InboxItem) -> str:
    about = screen.text(f"{item.kind} in {item.session}" if item.session else item.kind, "dim")
    block = (
        f"{screen.text(item.id, 'bold', 'yellow')}  {about}  {screen.text(item.summary, 'bold')}\n"
    )
    if item.detail and not item.summary.endswith(item.detail) and not item.questions:
        detail = item.detail.rstrip("\n")
        block += diff.coloured(screen, detail) if diff.is_diff(detail) else screen.text(detail)
        block += "\n"
    for question in item.questions:
        options = "".join(f"  {n}. {option}\n" for n, option in enumerate(question.options, 1))
        block += screen.text(f"{question.text}\n{options}")
    return block
