"""Fitting a context's images and PDFs to what an API takes. The store keeps the originals.

An attachment is converted by itself, so the rest of the history has no bearing on its copy. Only a
full request changes earlier messages: the oldest attachments then give way, many at once.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.attachments.prepare import prepare
from omni_daemon.attachments.weight import is_pdf, pdf_pages
from omni_daemon.history.changes import unbound
from omni_protocol.messages import Attachment, Message, Opaque, Part, Text, ToolResult, first_line

# Giving way leaves room to grow. Otherwise it would happen every turn, and no cache could hit.
_SHARE_KEPT = 0.6
_MOST_LOSSES_NAMED = 5
_CONVERTED = "Some images are sent scaled, turned upright or converted. omni keeps the originals."
_NO_ROOM = "a request has no room for so many attachments"

_Content = Sequence[Text | Attachment]


class Fitted(Struct):
    messages: list[Message]
    notes: list[str]
    """All that was changed, for `omni context`."""
    losses: list[str]
    """Those of the notes that say what the model will not get."""


def with_readable_pdfs(messages: Sequence[Message], limits: AttachmentLimits) -> Fitted:
    """Replaces each PDF that the API would refuse. Do it before a cut, which must weigh the text.

    Like `fit`, it blocks, so call it in a thread.
    """
    fitting = _Fitting(messages, limits)
    fitting.convert(is_pdf)
    return fitting.result()


def fit(messages: Sequence[Message], limits: AttachmentLimits) -> Fitted:
    """Returns the same messages, with attachments that the API takes.

    A prompt comes out the same by itself as at the end of a history.
    """
    fitting = _Fitting(messages, limits)
    fitting.convert(is_pdf)
    # The count comes first, so that no time is spent on images that will not be sent.
    fitting.make_room(limits.count, lambda part: 1)
    fitting.convert(lambda part: not is_pdf(part))
    fitting.make_room(limits.pdf_pages, lambda part: _pages(part, limits))
    fitting.make_room(limits.total_bytes, lambda part: len(part.data))
    return fitting.result()


class Tally:
    """Adds up the attachments that a running engine holds, without converting any."""

    def __init__(self, limits: AttachmentLimits, context: Sequence[Message] = ()) -> None:
        self._limits = limits
        self._count = self._bytes = self._pages = 0
        for message in context:
            self.add(message)
        # The context is known to fit, and a quick count of pages may be only a guess.
        self._pages = min(self._pages, limits.pdf_pages)

    def add(self, message: Message) -> None:
        for part in attachments_in(message):
            self._count += 1
            self._bytes += len(part.data)
            self._pages += pdf_pages(part) if is_pdf(part) else 0

    @property
    def is_over_limits(self) -> bool:
        """If so, the engine needs its history again, since the oldest attachments must give way."""
        limits = self._limits
        return (
            self._count > limits.count
            or self._bytes > limits.total_bytes
            or self._pages > limits.pdf_pages
        )


def attachments_in(message: Message) -> Iterator[Attachment]:
    for part in message.parts:
        for each in part.content if isinstance(part, ToolResult) else (part,):
            if isinstance(each, Attachment):
                yield each


def _pages(part: Attachment, limits: AttachmentLimits) -> int:
    return prepare(part, limits, must_be_upright=False).pages if is_pdf(part) else 0


class _Fitting:
    def __init__(self, messages: Sequence[Message], limits: AttachmentLimits) -> None:
        self._messages = list(messages)
        self._limits = limits
        self._is_converted = False
        self._losses: dict[str, None] = {}
        self._left_out = 0
        self._holders = [at for at, each in enumerate(messages) if any(attachments_in(each))]

    def result(self) -> Fitted:
        losses = list(self._losses)
        if len(losses) > _MOST_LOSSES_NAMED:
            more = len(losses) - _MOST_LOSSES_NAMED
            losses[:more] = [f"Earlier attachments that are left out or sent as text: {more:,}."]
        if self._left_out:
            losses.append(f"The oldest attachments are left out, as {_NO_ROOM}: {self._left_out}.")
        notes = [_CONVERTED, *losses] if self._is_converted else losses
        return Fitted(self._messages, notes, losses)

    def convert(self, is_chosen: Callable[[Attachment], bool]) -> None:
        for at in self._holders:
            self._change(at, partial(self._converted, is_chosen, self._messages[at].role))

    def _converted(
        self, is_chosen: Callable[[Attachment], bool], role: str, part: Attachment
    ) -> _Content:
        if not is_chosen(part):
            return [part]
        # What an engine added itself, it has already sent as it is.
        is_typed = role == "user" and not part.expansion
        outcome = prepare(part, self._limits, must_be_upright=is_typed)
        name = _name(part)
        if outcome.refusal:
            self._losses[f"{name} is left out: {outcome.refusal}."] = None
            return [_placeholder(part, outcome.refusal)]
        match outcome.parts:
            case (Text(text), *page_images):
                self._losses[_sent_as_text(name, len(page_images))] = None
                return [Text(f"Attached PDF {name}:\n\n{text}", name), *page_images]
            case (Attachment() as copy,):
                self._is_converted = True
                return [replace(copy, name=part.name)]
        if outcome.media_type == part.media_type:
            return [part]
        self._is_converted = True
        return [Attachment(outcome.media_type, part.data, part.name)]

    def make_room(self, limit: int, size_of: Callable[[Attachment], int]) -> None:
        """Leaves out the oldest attachments, as was done before each prompt that passed `limit`.

        So the choice depends only on the history up to that prompt, and holds as the history grows.
        """
        if not self._holders:
            return
        held: list[tuple[int, int]] = []
        gone = total = last_change = 0
        for at, message in enumerate(self._messages):
            for size in filter(None, map(size_of, attachments_in(message))):
                held.append((at, size))
                total += size
            is_prompt = message.role == "user" and not message.synthetic
            if total > limit and (is_prompt or at == len(self._messages) - 1):
                last_change = at
                while total > limit or (total > limit * _SHARE_KEPT and held[gone][0] < at):
                    total -= held[gone][1]
                    gone += 1
        if gone:
            self._leave_out([at for at, _ in held[:gone]], size_of)
            # The reasoning in between was made with those attachments in sight.
            changed = slice(held[0][0], last_change + 1)
            self._messages[changed] = map(unbound, self._messages[changed])

    def _leave_out(self, places: list[int], size_of: Callable[[Attachment], int]) -> None:
        """Each place is a message's index, and stands for the first attachment still there."""
        self._left_out += len(places)
        pending = Counter(places)

        def left_out(at: int, part: Attachment) -> _Content:
            if not (pending[at] and size_of(part)):
                return [part]
            pending[at] -= 1
            return [_placeholder(part, _NO_ROOM)]

        for at in pending:
            self._change(at, partial(left_out, at))
        ids = {self._messages[at].id for at in pending}
        self._messages = [_without_copies_of(ids, message) for message in self._messages]

    def _change(self, at: int, change: Callable[[Attachment], _Content]) -> None:
        def changed(part: Part) -> Sequence[Part]:
            if not isinstance(part, ToolResult):
                return change(part) if isinstance(part, Attachment) else [part]
            content = (change(e) if isinstance(e, Attachment) else [e] for e in part.content)
            return [replace(part, content=tuple(chain.from_iterable(content)))]

        message = self._messages[at]
        parts = tuple(chain.from_iterable(map(changed, message.parts)))
        if parts != message.parts:
            kept = tuple(part for part in parts if not _is_verbatim_result(part))
            # An engine must not act on an `@name` that is inside a PDF.
            has_file = any(isinstance(p, Text) and p.name and not p.expansion for p in kept)
            self._messages[at] = replace(message, parts=kept, literal=message.literal or has_file)


def _is_verbatim_result(part: Part) -> bool:
    """Such a part would be sent in place of the result, with the attachments as they were."""
    match part:
        case Opaque({"type": "tool_result"}):
            return True
    return False


def _without_copies_of(ids: set[str], message: Message) -> Message:
    """Removes an engine's own forms of these prompts, which would bring their attachments back."""

    def is_copy(part: Part) -> bool:
        match part:
            case Opaque({"instead": _}, about):
                return about in ids
        return False

    if not any(map(is_copy, message.parts)):
        return message
    return replace(message, parts=tuple(part for part in message.parts if not is_copy(part)))


def _name(part: Attachment) -> str:
    kind = "A PDF" if is_pdf(part) else "An image" if "image" in part.media_type else "A file"
    return first_line(part.name or "") or kind


def _placeholder(part: Attachment, reason: str) -> Text:
    return Text(f"[{_name(part)} was left out: {reason}.]")


def _sent_as_text(name: str, page_images: int) -> str:
    images = f", with images of {page_images} of its pages" if page_images else ""
    return f"{name} is sent as its text{images}, since the model cannot take this PDF as it is."
