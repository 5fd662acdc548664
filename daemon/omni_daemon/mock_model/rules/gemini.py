"""What Google's generateContent refuses."""

import re
from itertools import pairwise

from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.rules.common import check_pairs, check_size

_WINDOW = 1_048_576
_NO_SIGNATURE = "skip_thought_signature_validator"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif")
_UNPAIRED = (
    "Please ensure that the number of function response parts is equal to the number of function "
    "call parts of the function call turn."
)


def check(request: Request) -> None:
    if not request.model.startswith("gemini-"):
        raise Refusal(404, f"models/{request.model} is not found")
    turns = request.body["contents"]
    is_before_3 = bool(re.match(r"gemini-[12]\b", request.model))
    for turn in turns:
        if not turn["parts"]:
            raise Refusal(400, "contents.parts must not be empty.")
        for part in turn["parts"]:
            _check_part(request, part, is_before_3=is_before_3)
    for item in request.items:
        label = item.name or ""
        if item.kind == "attachment" and label.startswith("image/") and label not in _IMAGE_TYPES:
            raise Refusal(400, f"Unsupported MIME type: {label}")
    check_pairs(request.items, no_call=_UNPAIRED, no_result=_UNPAIRED)
    for turn, following in pairwise(turns):
        if len(_having("functionCall", turn)) != len(_having("functionResponse", following)):
            raise Refusal(400, _UNPAIRED)
    if not is_before_3:
        _check_current_turn(turns)
    check_size(request, _WINDOW)


def _having(field: str, turn: Json) -> list[Json]:
    return [part for part in turn["parts"] if field in part]


def _check_part(request: Request, part: Json, *, is_before_3: bool) -> None:
    if part == {"text": ""}:
        raise Refusal(400, "Unable to submit request because it must have a text parameter.")
    if part.get("thoughtSignature") not in (None, _NO_SIGNATURE, request.signature("")):
        raise Refusal(400, "Corrupted thought signature.")
    if is_before_3 and part.get("functionResponse", {}).get("parts"):
        raise Refusal(400, "Multimodal function responses are not supported for this model.")


def _check_current_turn(turns: list[Json]) -> None:
    """Since the user last spoke, the first call of each step needs a signature."""
    for position, turn in reversed(list(enumerate(turns, 1))):
        if turn.get("role") != "model" and _having("text", turn):
            return
        if (calls := _having("functionCall", turn)) and not calls[0].get("thoughtSignature"):
            raise Refusal(
                400,
                "Function call is missing a thought_signature in functionCall parts. This is "
                "required for tools to work correctly. Additional data, function call "
                f"`default_api:{calls[0]['functionCall']['name']}` , position {position}.",
            )
