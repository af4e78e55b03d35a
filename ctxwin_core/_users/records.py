"""This is the stored form of a user's conversations. Every entry is versioned JSON, in the user's own store scope.

A store cannot list its keys, so each conversation takes a numbered slot:

- `head-<slot>` says which conversation it is, and how many pages it has.
- `page-<slot>-<number>` holds the messages that one turn added, so a turn writes only what is new.
- `profile-<slot>` holds what the extractor has learnt from it.
- `asked-<slot>` and `taken-<slot>` settle which of two racing conversations gets the slot.
- `group-<number>` changes with every write to one of a group of slots, so a reader need not fetch every head.

Only a slot's conversation writes its head and pages, so two workers never overwrite each other.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._runtime.identity import digest_of

MOST_CONVERSATIONS = 2_000
MOST_CHARACTERS = 16_000_000
"""For one user. Past either limit, the conversation that has been idle longest is forgotten."""
# Racing writes of one conversation may leave pages beyond its head's count.
SPARE_PAGES = 8
SLOTS_A_GROUP = 16
# A slot for which two workers race may go to neither, so there are some to spare.
GROUPS = MOST_CONVERSATIONS // SLOTS_A_GROUP + 8


class StoredMessage(NamedTuple):
    """What the user or the assistant said in one message."""

    is_users: bool
    text: str
    name: str
    date: str
    """The message's own date, if it has one."""


def fingerprint(message: StoredMessage) -> str:
    """It is long enough to know a message again within one conversation, and too short to give its text away."""
    return digest_of(message.is_users, message.text)[:6]


class Page(NamedTuple):
    """The messages that were stored together."""

    day: str
    written: float
    messages: tuple[StoredMessage, ...]
    chain: str
    """A digest of this page and all before it."""


class Head(NamedTuple):
    """What is known of a conversation without its pages."""

    scope: str
    home: str | None
    """Where its summary is kept, in a store that does not go by the scope."""
    pages: int
    chain: str
    """That of its last page."""
    characters: int
    updated: float
    as_of: float
    """The conversation's note tells of the others as they were at this time, so that it holds still."""
    is_rolling: bool


class ProfileChanges(NamedTuple):
    """The keys that the extractor set or removed while it read one conversation."""

    changes: Mapping[str, str | None]
    pages: int
    chain: str
    """How many pages it has read, and the chain of the last."""


class Conversation(NamedTuple):
    """One stored conversation, with as many of its pages as have been fetched."""

    slot: int
    head: Head
    pages: tuple[Page, ...] = ()
    is_fetched: bool = False
    profile: ProfileChanges | None = None

    @property
    def valid_profile(self) -> ProfileChanges | None:
        """What was learnt from text that has since been edited does not count."""
        profile = self.profile
        is_valid = profile and 0 < profile.pages <= len(self.pages)
        return profile if profile and is_valid and self.pages[profile.pages - 1].chain == profile.chain else None

    def stored_keys(self) -> list[str]:
        own = [f"{kind}-{self.slot}" for kind in ("head", "profile", "asked", "taken")]
        return [*own, *page_keys(self.slot, 0, self.head.pages + SPARE_PAGES)]


def page_keys(slot: int, start: int, stop: int) -> list[str]:
    return [f"page-{slot}-{number}" for number in range(start, stop)]


def group_key(slot: int) -> str:
    return f"group-{slot // SLOTS_A_GROUP}"


def read_head(value: Any) -> Head:
    scope, home, pages, chain, characters, updated, as_of, is_rolling = value
    if not 0 <= int(pages) <= MOST_CHARACTERS:
        raise ValueError("not a number of pages")
    return Head(
        str(scope), home, int(pages), str(chain), int(characters), float(updated), float(as_of), bool(is_rolling)
    )


def read_page(value: Any) -> Page:
    day, written, messages, chain = value
    said = [
        StoredMessage(bool(is_users), str(text), str(name), str(date)) for is_users, text, name, date in messages
    ]
    return Page(str(day), float(written), tuple(said), str(chain))


def read_profile(value: Any) -> ProfileChanges:
    changes, pages, chain = value
    return ProfileChanges(dict(changes), int(pages), str(chain))
