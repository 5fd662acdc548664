"""Counts a request's tokens about as densely as the vendors' tokenizers do.

It shares nothing with omni's own estimate, which it is there to test. English prose comes to about
2.8 bytes a token for Claude and 4 for the others, and a listing of files to 1.7 and 2.4.
"""

import json
import math
import string
from collections.abc import Iterator

from msgspec import Struct

from omni_daemon.mock_model.files import examine
from omni_daemon.mock_model.request import ApiName, Request

_TOKENS_PER_BYTE = {
    string.digits.encode(): 0.85,
    (string.punctuation + "\n").encode(): 0.6,
    b" ": 0.1,
}
_TOKENS_PER_OTHER_BYTE = 0.25
_PROMPT = ("system", "systemInstruction", "instructions", "messages", "input", "contents")
_NOT_TEXT = {"data", "signature", "encrypted_content", "thoughtSignature", "cache_control", "type"}


class _Rates(Struct, kw_only=True):
    text: float
    patch: int
    """The side, in pixels, of the square that one token stands for."""
    image: int
    """A larger image is scaled down to this many tokens."""
    page: int


_RATES: dict[ApiName, _Rates] = {
    "anthropic": _Rates(text=1.42, patch=28, image=4784, page=2300),
    "responses": _Rates(text=1, patch=32, image=2500, page=1500),
    "gemini": _Rates(text=1.05, patch=24, image=1120, page=560),
    "chat": _Rates(text=1.1, patch=32, image=1536, page=1500),
}


def text_tokens(api: ApiName, text: str) -> int:
    rest, tokens = text.encode(errors="replace"), 0.0
    for characters, rate in _TOKENS_PER_BYTE.items():
        without = rest.translate(None, characters)
        tokens += (len(rest) - len(without)) * rate
        rest = without
    return math.ceil((tokens + len(rest) * _TOKENS_PER_OTHER_BYTE) * _RATES[api].text)


def request_tokens(request: Request) -> int:
    texts = list(texts_in([request.body.get(field) for field in _PROMPT]))
    tools = request.body.get("tools") or ()
    texts += [json.dumps(tool) for tool in tools if not tool.get("defer_loading")]
    files = (item.content for item in request.items if item.kind == "attachment")
    rates = _RATES[request.api]
    return text_tokens(request.api, "\n".join(texts)) + sum(_file_tokens(rates, f) for f in files)


def texts_in(value: object) -> Iterator[str]:
    match value:
        case str() if not value.startswith("data:"):
            yield value
        case list():
            for each in value:
                yield from texts_in(each)
        case dict():
            for key, each in value.items():
                if key not in _NOT_TEXT:
                    yield from texts_in(each)


def _file_tokens(rates: _Rates, base64: str) -> int:
    file = examine(base64)
    patches = math.ceil(file.width / rates.patch) * math.ceil(file.height / rates.patch)
    return min(patches, rates.image) + file.pages * rates.page
