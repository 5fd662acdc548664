"""The colours of a diff."""

from omni_client.terminal import Screen, Style

CHANGE_STYLES: dict[str, Style] = {"+": "green", "-": "red"}
"""The style of an added or a removed line, by its first character."""

_STYLES: dict[str, Style] = {**CHANGE_STYLES, "@": "cyan"}
_FILE_HEADERS = ("diff ", "--- ", "+++ ")


def is_diff(text: str) -> bool:
    return "\n@@ " in f"\n{text}"


def coloured(screen: Screen, diff: str, *, bold_headers: bool = False) -> str:
    def line_of(line: str) -> str:
        is_header = bold_headers and line.startswith(_FILE_HEADERS)
        style = "bold" if is_header else _STYLES.get(line[:1])
        return screen.text(line, style) if style else screen.text(line)

    return "\n".join(map(line_of, diff.split("\n")))
