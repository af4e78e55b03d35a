"""What an adapter needs in order to teach the engine another type of message."""

from ._blocks import edit_content, read_call, read_content, with_side_fields
from ._dicts import read_calls, without_calls
from ._message import Body, Call, Edit, Format, Media, MediaKind, Message, as_text, role_named
from ._snapshot import ANYTHING, freeze
from ._vocabulary import missing_extra

__all__ = [
    "ANYTHING",
    "Body",
    "Call",
    "Edit",
    "Format",
    "Media",
    "MediaKind",
    "Message",
    "as_text",
    "edit_content",
    "freeze",
    "missing_extra",
    "read_call",
    "read_calls",
    "read_content",
    "role_named",
    "with_side_fields",
    "without_calls",
]
