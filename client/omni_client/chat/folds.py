"""Long pastes, each of which takes one character's place in the input.

The cursor, deleting and undo therefore treat a paste as a whole, and cannot damage it.
"""

from bisect import bisect_right
from itertools import accumulate

from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments

from omni_client.render.words import counted

_MOST_LINES, _MOST_CHARACTERS = 10, 1000
# Unicode keeps this range for private use, and icon fonts stay below it.
_FIRST_MARK = 0x108000


def _lines(text: str) -> int:
    return text.rstrip("\n").count("\n") + 1


def is_long(text: str) -> bool:
    return len(text) > _MOST_CHARACTERS or _lines(text) > _MOST_LINES


class Folds(Processor):
    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._labels: dict[int, str] = {}

    def mark_for(self, pasted: str) -> str:
        """Returns the character that stands for a long paste. A short one stands for itself."""
        if not is_long(pasted):
            return pasted
        lines = _lines(pasted)
        unused = _FIRST_MARK + len(self._texts)
        code = next((code for code, text in self._texts.items() if text == pasted), unused)
        size = counted(lines, "line") if lines > 1 else counted(len(pasted), "character")
        self._texts[code], self._labels[code] = pasted, f"[Pasted {size}]"
        return chr(code)

    def unfolded(self, text: str) -> str:
        return text.translate(self._texts) if self._texts else text

    def labelled(self, text: str) -> str:
        return text.translate(self._labels) if self._labels else text

    def folded(self, text: str) -> str:
        """Folds again what was pasted here before, in a text that has come back from elsewhere."""
        for code, pasted in reversed(self._texts.items()):
            text = text.replace(pasted, chr(code))
        return text

    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        fragments = transformation_input.fragments
        if all(self.labelled(each[1]) == each[1] for each in fragments):
            return Transformation(fragments)
        shown = [self.labelled(each[1]) for each in explode_text_fragments(fragments)]
        # The cursor may stand one place past the end of the line.
        starts = list(accumulate(map(len, [*shown, " "]), initial=0))
        return Transformation(
            [("ansicyan" if len(text) > 1 else "", text) for text in shown],
            source_to_display=lambda at: starts[at],
            display_to_source=lambda at: bisect_right(starts, at) - 1,
        )
