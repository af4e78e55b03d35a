"""This module reads and edits what a message keeps beside its content: our marks, its date, reasoning and calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .calls import edited_calls
from .dates import day_of
from .expiry import EXPIRES_KEY, NEVER, moment
from .fields import as_mapping
from .message import DATE_KEY, MARK_KEYS, PIN_KEY, Call, Edit, Media, Message, as_text, refuse_marks
from .opaque import Opaque
from .reasoning import REASONING_FIELDS, SIGNATURE_FIELDS, read_reasoning, signature_size
from .results import flags_failure

# The mark is ours to remove. The other three are the application's, which may need them in the window.
_DATE_FIELDS = (DATE_KEY, "timestamp", "created_at", "date")
_SIDE_FIELDS = SIGNATURE_FIELDS.union(
    MARK_KEYS,
    _DATE_FIELDS,
    REASONING_FIELDS,
    ("images", "audio", "refusal", "additional_kwargs", "is_error", "status", "tool_outputs"),
)


def with_side_fields(message: Message, fields: Mapping[str, Any]) -> Message:
    """Add a dict's other fields, or a framework's `additional_kwargs`, to the description of its content."""
    for call in fields.get("tool_calls") or () if message.calls else ():
        if signed := signature_size(call if type(call) is dict else as_mapping(call)):
            message = message._replace(sealed=message.sealed + signed)
    if _SIDE_FIELDS.isdisjoint(fields):
        return message
    refuse_marks(fields.get("additional_kwargs") or {}, "in the dict itself, not in its additional_kwargs")
    if PIN_KEY in fields:
        message = message._replace(pinned=bool(fields[PIN_KEY]), is_marked=True)
    if EXPIRES_KEY in fields:
        expires = NEVER if fields[EXPIRES_KEY] is None else moment(fields[EXPIRES_KEY], f"its {EXPIRES_KEY}")
        message = message._replace(expires=expires, is_marked=True)
    if DATE_KEY in fields:
        message = message._replace(is_marked=True)
    if day := next(filter(None, map(day_of, filter(None, map(fields.get, _DATE_FIELDS)))), None):
        message = message._replace(date=day)
    if isinstance(images := fields.get("images"), (list, tuple)):
        # Ollama gives bare base64, and OpenRouter gives the blocks of the pictures that a model made.
        opaque = Opaque()
        for image in images:
            if isinstance(image, (str, bytes)):
                opaque.add_media(Media("image", image))
            else:
                opaque.add_data(image)
        message = opaque.added_to(message)
    if message.role in ("tool", "function") and flags_failure(fields):
        return failed(message)
    return _with_reply_fields(message, fields) if message.role == "assistant" else message


def failed(message: Message) -> Message:
    """The description of a tool message, with its result flagged as an error."""
    return message._replace(bodies=(message.bodies[0]._replace(is_error=True),))


def edited_fields(fields: Mapping[str, Any], edit: Edit, calls: Sequence[Call]) -> dict[str, Any]:
    """A copy less our marks, with the edit applied to the reasoning and to the described `calls`."""
    copy = dict(fields)
    for name in (*MARK_KEYS, *REASONING_FIELDS * edit.sheds_reasoning, *("images",) * edit.is_blank):
        copy.pop(name, None)
    if edit.dropped_calls or edit.arguments:
        # Providers refuse an empty list of calls.
        if left := edited_calls(copy.pop("tool_calls", None) or (), calls, edit):
            copy["tool_calls"] = left
        if legacy := copy.pop("function_call", None):
            copy.update(("function_call", call) for call in edited_calls([legacy], calls, edit))
    return copy


def _with_reply_fields(message: Message, fields: Mapping[str, Any]) -> Message:
    if signed := signature_size(fields):
        message = message._replace(sealed=max(message.sealed, signed))
    if thought := fields.get("reasoning_content") or fields.get("reasoning") or fields.get("thinking"):
        text, sealed = read_reasoning("reasoning", thought) if isinstance(thought, Mapping) else (thought, 0)
        message = message._replace(reasoning=message.reasoning or as_text(text), sealed=message.sealed + sealed)
    if details := fields.get("reasoning_details") or fields.get("thinking_blocks"):
        sealed = max(message.sealed, len(as_text(details)))
        message = message._replace(reasoning=message.reasoning or "", sealed=sealed)
    if refusal := fields.get("refusal"):
        message = message._replace(other=message.other + as_text(refusal))
    if audio := fields.get("audio"):
        message = message._replace(attached=(*message.attached, Media("audio", as_mapping(audio).get("data"))))
    if items := fields.get("tool_outputs"):  # LangChain's first layout for the Responses API
        opaque = Opaque()
        for item in items:
            opaque.add(as_mapping(item))
        message = opaque.added_to(message)
    return message
