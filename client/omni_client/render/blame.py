"""A file's lines with their origins, followed by the prompts."""

from omni_client.terminal import out
from omni_protocol.messages import first_line
from omni_protocol.requests.blame import BlamedLine

_WITHOUT_PROMPT = {
    "no agent": "no agent",
    "expired": "snapshot expired",
    "removed": "session removed",
}


def _place(line: BlamedLine) -> str:
    return _WITHOUT_PROMPT.get(line.origin) or f"{line.session} {line.index}"


def annotated(lines: list[BlamedLine]) -> str:
    if not lines:
        return ""
    labels = [_place(line) + (" ?" if line.uncertain else "") for line in lines]
    width, digits = max(map(len, labels)), len(str(lines[-1].line))
    rows = [
        f"{out.text(label.ljust(width), 'cyan' if line.session else 'dim')}  "
        f"{out.text(str(line.line).rjust(digits), 'dim')}  {out.text(line.text)}\n"
        for label, line in zip(labels, lines, strict=True)
    ]
    prompts = {_place(line): line.prompt for line in lines if line.prompt is not None}
    legend = [
        f"{out.text(place.ljust(width), 'cyan')}  {out.text(first_line(prompt, 200))}\n"
        for place, prompt in prompts.items()
    ]
    if any(line.uncertain for line in lines):
        legend.append(
            out.text("? marks a line that you may have written during that turn.\n", "dim")
        )
    return "".join([*rows, "\n", *legend] if legend else rows)
