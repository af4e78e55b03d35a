"""This module defines what the engine knows about a message, and the protocol by which a format tells it.

The engine never converts a message to another type and back. It reads a description,
and asks the format for an edited copy of the few messages that must change.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol, get_args

from .._errors import MessageError
from .expiry import EXPIRES_KEY, NEVER
from .snapshot import TOO_DEEP

Role = Literal["system", "user", "assistant", "tool", "function"]
MediaKind = Literal["image", "audio", "video", "file"]

ROLES: tuple[Role, ...] = get_args(Role)
PIN_KEY = "ctxwin_pin"
PIN: Mapping[str, Any] = MappingProxyType({PIN_KEY: True})
"""The mark of a message that is always sent. It goes in a dict, or in `additional_kwargs`."""
DATE_KEY = "ctxwin_date"
MARK_KEYS = (PIN_KEY, EXPIRES_KEY, DATE_KEY)
OBSERVATION = "Observation:"
"""A ReAct agent sends a tool's output as a user message that starts with this."""
ANY_CALL = "*"
"""A reference to an item that the provider has stored opens this id, because the item may be any call."""
MAX_CHARACTERS = 100_000_000
_TOO_LONG = f"its text is over the limit of {MAX_CHARACTERS:,} characters"

ROLE_NAMES: dict[str, Role] = {
    **{role: role for role in ROLES},
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
}


class Media(NamedTuple):
    """An image, a sound, a video or a file is priced from its own bytes, and never as text."""

    kind: MediaKind
    data: bytes | str | None
    """Bytes, base64 or a data URI. None when only a URL or an id is known."""
    detail: str | None = None
    is_required: bool = False
    """The API demands an image in this place, so a blank one is sent when the message expires."""


BLANK_IMAGE = Media(
    "image",
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==",
    is_required=True,
)


class Body(NamedTuple):
    """A body is content that can be shortened: one tool result, or the speaker's own words."""

    text: str
    media: tuple[Media, ...] = ()
    answers: str | None = None
    """For a result, its call's id ("" where the provider has none). None for the speaker's own words."""
    is_error: bool = False
    """The format itself flags this result as failed. No edit changes that."""


class Call(NamedTuple):
    """The model makes a call to a tool that the application runs. Its arguments are text, usually JSON."""

    id: str
    name: str
    arguments: str


class Edit(NamedTuple):
    """An edit changes one message, and names its bodies and its calls by their positions."""

    bodies: Mapping[int, Body | None]
    """A body's new text, with all of its media or none. None removes a result."""
    dropped_calls: frozenset[int] = frozenset()
    sheds_reasoning: bool = False
    is_blank: bool = False
    """Nothing stays of the message but its role and the bodies given here."""
    arguments: Mapping[int, str] = {}
    """A call's new arguments, which must be valid JSON of the same shape where the old ones were."""


class Message(NamedTuple):
    """This description is all that the engine knows of a native message, whatever its format."""

    role: Role
    bodies: tuple[Body, ...]
    """The results that it carries, then its own words. Never empty."""
    name: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str | None = None
    """None if it has no reasoning, "" if all of it is encrypted."""
    sealed: int = 0
    """Characters of encrypted reasoning and signatures."""
    other: str = ""
    """Whatever else the model reads, as text: citations, refusals, unknown blocks."""
    attached: tuple[Media, ...] = ()
    """Media that are kept outside the content, and so cannot be taken out of it."""
    date: str = ""
    pinned: bool = False
    expires: float = NEVER
    is_marked: bool = False
    """It has a mark of ours, which must not reach the provider."""
    is_item: bool = False
    """A bare item of OpenAI's Responses API, several of which make one model reply."""
    encrypted: int = 0
    """Characters of ciphertext that is not reasoning, such as search results, which the provider decrypts."""
    stays: tuple[str, ...] = ()
    """Its lasting effects, such as adding a tool. It is always sent while it is the latest to have one of them."""
    opens: tuple[str, ...] = ()
    """The ids of its calls and requests that a later step may answer, and that are valid with no answer."""
    refers: tuple[str, ...] = ()
    """The ids, opened by earlier messages, that it is not valid without. Its results refer to their calls too."""

    @property
    def is_result(self) -> bool:
        return self.bodies[0].answers is not None

    @property
    def has_own_words(self) -> bool:
        last = self.bodies[-1]
        return last.answers is None and bool(last.text or last.media)

    @property
    def reducible(self) -> list[tuple[int, Body]]:
        """The bodies that may be made smaller. The user's words beside a tool result are theirs, not the tool's."""
        return [(at, body) for at, body in enumerate(self.bodies) if body.answers is not None or not self.is_result]

    def edited(self, edit: Edit) -> Message:
        """The description of the copy that `edited_copy` makes."""
        bodies = tuple(
            new._replace(is_error=old.is_error) if new.is_error != old.is_error else new
            for at, old in enumerate(self.bodies)
            if (new := edit.bodies.get(at, None if edit.is_blank else old))
        )
        if edit.is_blank:
            blanks = tuple(BLANK_IMAGE for media in self.attached if media.is_required)
            return Message(self.role, bodies, "" if bodies[0].answers is None else self.name, attached=blanks)
        calls = tuple(
            call._replace(arguments=edit.arguments[at]) if at in edit.arguments else call
            for at, call in enumerate(self.calls)
            if at not in edit.dropped_calls
        )
        kept = self._replace(reasoning=None, sealed=0) if edit.sheds_reasoning else self
        return kept._replace(bodies=bodies, calls=calls)


class Format(Protocol):
    """A format translates one kind of native message. Instances are stateless and long-lived."""

    placeholders: tuple[str, ...]
    """Names that the framework would fill in if a note had them in braces."""

    def describe(self, message: Any) -> Message:
        """Read a message, raising with the cause if it is malformed."""

    def plain(self, message: Any) -> tuple[Role, str] | None:
        """The role and text of a message that is nothing else. A shortcut for `describe`: None is always right."""

    def edit(self, message: Any, edit: Edit) -> Any:
        """A copy with the edit applied, our marks removed, and every other field intact."""

    def with_note(self, message: Any, note: str) -> Any:
        """A copy of a user message whose text is `note`, a line break, and its own text."""

    def new(self, role: Role, text: str) -> Any:
        """A new message."""

    def export(self, messages: list[Any]) -> list[Any]:
        """The messages as they go to the model, for a format that also takes shorthands."""

    def states(self, messages: Sequence[Any]) -> Iterable[object]:
        """One live value for each message. This runs over the whole log every turn, so it must be cheap."""

    def snapshot(self, message: Any) -> object:
        """A value that equals a message's state only while `describe` would give the same answer."""


def describe(format: Format, message: Any, index: int) -> Message:
    """Describe the log's message at `index`, naming that index in any complaint."""
    try:
        described = format.describe(message)
    except KeyError as error:
        raise MessageError(index, f"the field {error} is missing") from error
    except RecursionError:
        raise MessageError(index, TOO_DEEP) from None
    except (ValueError, TypeError, AttributeError, OSError) as error:
        raise MessageError(index, str(error)) from error
    for body in described.bodies:
        if len(body.text) > MAX_CHARACTERS:
            raise MessageError(index, _TOO_LONG)
    return described


def joined(texts: Sequence[str]) -> str:
    """The text of a message's blocks, refused before it is built if it would be too long."""
    if sum(map(len, texts)) > MAX_CHARACTERS:
        raise ValueError(_TOO_LONG)
    return "\n".join(texts)


def edited_copy(format: Format, message: Any, edit: Edit) -> Any:
    if edit.is_blank and (own := edit.bodies.get(0)) and own.answers is None:
        return format.new(format.describe(message).role, own.text)
    return format.edit(message, edit)


def refuse_marks(fields: Mapping[str, Any], remedy: str) -> None:
    """A mark in the wrong place would do nothing, and a secret would then never expire."""
    if fields and not fields.keys().isdisjoint(MARK_KEYS):
        raise ValueError(f"its ctxwin mark is in the wrong place; put it {remedy}")


def role_named(name: object) -> Role:
    role = ROLE_NAMES.get(name.strip().lower()) if isinstance(name, str) else None
    if role is None:
        raise ValueError(f"its role is {name!r:.40}; expected one of {', '.join(ROLE_NAMES)}")
    return role


_encode_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: object) -> str:
    """A value as the model sees it: text as it is, anything else as JSON with no ASCII escapes."""
    return value if isinstance(value, str) else _encode_json(value)


def opened_with(note: str, text: str) -> str:
    return f"{note}\n{text}" if note and text else note or text
