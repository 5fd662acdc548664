"""What Anthropic's Messages API refuses."""

import re
from collections.abc import Iterator

from omni_daemon.mock_model.apis.binding import Prefix
from omni_daemon.mock_model.apis.wire import blocks
from omni_daemon.mock_model.files import examine
from omni_daemon.mock_model.request import Json, Refusal, Request
from omni_daemon.mock_model.rules.common import WORD, check_pairs, check_size, is_word

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_IMAGE_BYTES = 5 * 1024 * 1024
_MANY_IMAGES = 20
_SMALL_WINDOW, _LARGE_WINDOW = 200_000, 1_000_000


def check(request: Request) -> None:
    if not request.model.startswith("claude-"):
        raise Refusal(404, f"model: {request.model}")
    for number, name in enumerate(request.tools):
        if len(name) > 128:
            message = f"tools.{number}.custom.name: String should have at most 128 characters"
            raise Refusal(400, message)
    window = _LARGE_WINDOW if _version(request) >= (4, 6) else _SMALL_WINDOW
    _check_blocks(request)
    check_pairs(
        request.items,
        no_call="unexpected `tool_use_id` found in `tool_result` blocks: {}. Each `tool_result` "
        "block must have a corresponding `tool_use` block in the previous message.",
        no_result="`tool_use` ids were found without `tool_result` blocks immediately after: {}. "
        "Each `tool_use` block must have a corresponding `tool_result` block in the next message.",
    )
    _check_roles(request)
    _check_files(request, most=600 if window == _LARGE_WINDOW else 100)
    _check_thinking(request)
    check_size(request, window)


def _version(request: Request) -> tuple[int, int]:
    """A name without a number is taken for a model of today."""
    found = re.search(r"-(\d)(?:-(\d)(?!\d))?", request.model)
    return (int(found[1]), int(found[2] or 0)) if found else (9, 0)


def _blocks(holder: Json, field: str, path: str = "") -> Iterator[tuple[str, Json]]:
    """Yields each block with its path, and those inside tool results too."""
    for index, block in enumerate(blocks(holder.get(field))):
        yield f"{path}{field}.{index}", block
        if "role" in block or block["type"] == "tool_result":
            yield from _blocks(block, "content", f"{path}{field}.{index}.")


def _check_blocks(request: Request) -> None:
    ids = set()
    for path, block in _blocks(request.body, "messages"):
        fault = None
        match block:
            case {"type": "text", "text": ""}:
                # A result may be the empty string.
                if path.count("content") == 1:
                    fault = "text content blocks must be non-empty"
            case {"type": "text", "text": text} if text.isspace() and path.count("content") == 1:
                fault = "text content blocks must contain non-whitespace text"
            case {"role": "user" | "assistant", "content": []}:
                fault = "all messages must have non-empty content"
            case {"type": "tool_use", "id": id} if not is_word(id):
                fault = f"tool_use.id: String should match pattern '{WORD}'"
            case {"type": "tool_use", "id": id} if id in ids:
                fault = "`tool_use` ids must be unique"
            case {"type": "tool_use", "id": id}:
                ids.add(id)
            case {"type": "tool_result", "is_error": True}:
                if not block.get("content"):
                    fault = "tool_result: content cannot be empty if `is_error` is true"
                elif any(each["type"] != "text" for each in blocks(block["content"])):
                    fault = "tool_result: all content must be type `text` if `is_error` is true"
        if fault:
            raise Refusal(400, f"{path}: {fault}")


def _check_roles(request: Request) -> None:
    # A system message that only sets the effort may stand anywhere.
    said = [(n, m["role"]) for n, m in enumerate(request.body["messages"]) if m["content"]]
    before = None
    for number, role in said:
        if role == "system" and before not in ("user", "system"):
            raise Refusal(400, f"messages.{number}: role 'system' must follow a 'user' message")
        if (before, role) == ("system", "user"):
            fault = "role 'system' must precede an 'assistant' message or end the array"
            raise Refusal(400, f"messages.{number - 1}: {fault}")
        before = role
    is_count = request.path.endswith("/count_tokens")
    if before == "assistant" and _version(request) >= (4, 6) and not is_count:
        raise Refusal(
            400,
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message.",
        )


def _check_files(request: Request, most: int) -> None:
    """`most` is the limit both on images and on pages."""
    sources = [
        (f"{path}.{block['type']}.source.base64", block["type"], block["source"])
        for path, block in _blocks(request.body, "messages")
        if block.get("source", {}).get("type") == "base64"
    ]
    images = [(path, source) for path, kind, source in sources if kind == "image"]
    if len(images) > most:
        raise Refusal(400, f"Too much media: 0 document pages + {len(images)} images > {most}")
    for path, source in images:
        if fault := _image_fault(source, is_one_of_many=len(images) > _MANY_IMAGES):
            raise Refusal(400, path + fault)
    pages = 0
    for path, kind, source in sources:
        if kind == "document":
            file = examine(source["data"])
            pages += file.pages
            if file.is_encrypted:
                raise Refusal(400, f"{path}.data: The PDF specified is password protected.")
            if pages > most:
                raise Refusal(400, f"{path}.data: A maximum of {most} PDF pages may be provided.")


def _image_fault(source: Json, *, is_one_of_many: bool) -> str | None:
    label, size = source["media_type"], len(source["data"])
    if label not in _IMAGE_TYPES:
        return ".media_type: Input should be 'image/jpeg', 'image/png', 'image/gif' or 'image/webp'"
    if size > _IMAGE_BYTES:
        return f": image exceeds 5 MB maximum: {size} bytes > {_IMAGE_BYTES} bytes"
    file = examine(source["data"])
    if file.media_type not in (None, label):
        return (
            f": The image was specified using the {label} media type, "
            f"but the image appears to be a {file.media_type} image"
        )
    too_large = ".data: At least one of the image dimensions exceed max allowed size"
    if max(file.width, file.height) > 8000:
        return f"{too_large}: 8000 pixels"
    if max(file.width, file.height) > 2000 and is_one_of_many:
        return f"{too_large} for many-image requests: 2000 pixels"
    return None


def _check_thinking(request: Request) -> None:
    if not any(item.kind == "thinking" for item in request.items):
        return
    binding = request.body.get("thinking", {}).get("block_binding", {})
    checks_prefix = _version(request) >= ((5, 1) if "fable" in request.model else (5, 5))
    checks_prefix &= binding.get("prefix_mismatch_behavior") != "drop_block"
    prefix = Prefix(request.body)
    for number, message in enumerate(request.body["messages"]):
        for index, block in enumerate(blocks(message["content"])):
            if block["type"] != "thinking":
                continue
            invalid = f"messages.{number}.content.{index}: Invalid `signature` in `thinking` block"
            given, own = block.get("signature") or "", request.signature(block["thinking"])
            if not given.startswith(own):
                raise Refusal(400, invalid)
            seal = given.removeprefix(own).removeprefix("_")
            if checks_prefix and seal and (change := prefix.change_since(seal)):
                raise Refusal(
                    400,
                    f"{invalid}. The block is bound to a different conversation. Remove the block, "
                    'or set `thinking.block_binding.prefix_mismatch_behavior` to "drop_block". '
                    f"{change} differs from when the block was made.",
                )
        prefix.add(message)
