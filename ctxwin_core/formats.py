"""What an adapter needs in order to teach the engine another framework."""

from ._blocks import content_with_note, edit_content, read_call, read_content, with_side_fields
from ._budget import BUDGET_OPTIONS
from ._dicts import edited_fields, read_calls
from ._errors import BadReplyError
from ._memo import holder_of, ticket_for
from ._message import (
    Body,
    Call,
    Edit,
    Format,
    Media,
    MediaKind,
    Message,
    Role,
    as_text,
    joined,
    refuse_marks,
    role_named,
)
from ._plan import Hook
from ._snapshot import ANYTHING, freeze
from ._vocabulary import missing_extra
from ._window import options_of

__all__ = [
    "ANYTHING",
    "BUDGET_OPTIONS",
    "BadReplyError",
    "Body",
    "Call",
    "Edit",
    "Format",
    "Hook",
    "Media",
    "MediaKind",
    "Message",
    "Role",
    "as_text",
    "content_with_note",
    "edit_content",
    "edited_fields",
    "freeze",
    "holder_of",
    "joined",
    "missing_extra",
    "options_of",
    "read_call",
    "read_calls",
    "read_content",
    "refuse_marks",
    "role_named",
    "ticket_for",
    "with_side_fields",
]
