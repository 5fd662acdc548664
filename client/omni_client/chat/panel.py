"""A field that takes over the region under the scrollback, and has keys of its own."""

from omni_client.chat.fields import Field


class Panel(Field):
    def frame(self, room: int) -> tuple[list[str], list[str]]:
        """Returns the rows above the input and those below it. All three fit in `room` rows."""
        raise NotImplementedError

    def takes(self, key: str) -> bool:
        """Whether the key goes to `press`. Any other key edits the input."""
        raise NotImplementedError

    def press(self, key: str) -> None:
        """The key is a character, or has the name that prompt_toolkit gives it."""
        raise NotImplementedError
