"""What waits for a person, in full."""

from omni_client.terminal import Screen, Style
from omni_protocol.views import InboxItem

_DIFF_STYLES: dict[str, tuple[Style, ...]] = {"+": ("green",), "-": ("red",), "@": ("cyan",)}


def coloured_diff(screen: Screen, text: str) -> str:
    """Text that is no diff stays plain."""
    is_diff = "\n@@ " in f"\n{text}"
    lines = text.rstrip("\n").split("\n")
    return "".join(
        screen.text(line, *(_DIFF_STYLES.get(line[:1], ()) if is_diff else ())) + "\n"
        for line in lines
    )


def item_block(screen: Screen, item: InboxItem) -> str:
    about = screen.text(f"{item.kind} in {item.session}" if item.session else item.kind, "dim")
    block = (
        f"{screen.text(item.id, 'bold', 'yellow')}  {about}  {screen.text(item.summary, 'bold')}\n"
    )
    if item.detail and not item.summary.endswith(item.detail) and not item.questions:
        block += coloured_diff(screen, item.detail)
    for question in item.questions:
        options = "".join(f"  {n}. {option}\n" for n, option in enumerate(question.options, 1))
        block += screen.text(f"{question.text}\n{options}")
    return block
