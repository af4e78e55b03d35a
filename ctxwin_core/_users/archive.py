"""An archive is this process's copy of one user's conversations. Each fit brings it up to date with the store."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._messages.snapshot import unchanged
from .._runtime.identity import digest_of
from .._runtime.plans import Plan
from .._storage.access import StoreAccess
from .._storage.entries import parsed
from .records import (
    GROUPS,
    SLOTS_A_GROUP,
    Conversation,
    Page,
    StoredMessage,
    page_keys,
    read_head,
    read_page,
    read_profile,
)

_PAGES_A_CALL = 1_000
_BYTES_A_CONVERSATION, _BYTES_A_PAGE, _BYTES_A_MESSAGE = 1_200, 300, 150


class Archive(NamedTuple):
    """It is never changed in place, so threads share it freely."""

    conversations: Mapping[int, Conversation] = {}
    groups: Mapping[str, object] = {}
    """The text under each group's key when its heads were read."""
    heads: Mapping[int, object] = {}
    """The stored texts that each conversation's head and profile were read from."""
    bytes_held: int = 0

    def of_scope(self, scope: str) -> list[Conversation]:
        """There is more than one only if two workers began the same conversation at once."""
        return [found for found in self.conversations.values() if found.head.scope == scope]

    def with_changes(self, changed: Mapping[int, Conversation | None]) -> Archive:
        """None takes a conversation out."""
        conversations, size = dict(self.conversations), self.bytes_held
        for slot, conversation in changed.items():
            size += _bytes_gained(conversations.pop(slot, None), conversation)
            conversations.update({slot: conversation} if conversation else {})
        return self._replace(conversations=conversations, bytes_held=size) if changed else self


def keys_to_watch(archive: Archive, own_slots: Iterable[int], with_profiles: bool) -> list[str]:
    """What a turn reads. Its own write may hide another's in the same group, so those heads are read too."""
    known = min(GROUPS, max(map(_group_number, archive.groups), default=0) + 3)
    own_groups = {slot // SLOTS_A_GROUP for slot in own_slots} if archive.groups else {0}
    return [*(f"group-{number}" for number in range(known)), *_head_keys(own_groups, with_profiles)]


def with_current_heads(
    archive: Archive, access: StoreAccess, asked: Sequence[str], answer: Mapping[str, Any], with_profiles: bool
) -> Plan[Archive | None]:
    """`answer` is what the store has of the keys in `asked`. This gives None if the store fails."""
    watched = [key for key in asked if key.startswith("group-")]
    if not answer.keys().isdisjoint(watched[-2:]) and len(watched) < GROUPS:
        further = [f"group-{number}" for number in range(len(watched), GROUPS)]
        if not (more := (yield from access.ask("load", further))):
            return None
        watched, answer = watched + further, {**answer, **more[0]}
    groups = {key: answer[key] for key in watched if key in answer}
    changed = {
        _group_number(key)
        for key in groups.keys() | archive.groups.keys()
        if groups.get(key) != archive.groups.get(key)
    }
    read = {int(key.removeprefix("head-")) // SLOTS_A_GROUP for key in asked if key.startswith("head-")}
    if changed - read:
        if not (more := (yield from access.ask("load", _head_keys(changed - read, with_profiles)))):
            return None
        answer = {**answer, **more[0]}

    heads, changes = dict(archive.heads), dict[int, Conversation | None]()
    for slot in _slots(changed | read):
        texts = answer.get(f"head-{slot}"), answer.get(f"profile-{slot}")
        if texts != heads.get(slot, (None, None)) or (texts[0] is None and slot in archive.conversations):
            heads[slot], changes[slot] = texts, _updated(archive.conversations.get(slot), slot, *texts)
    return archive._replace(groups=groups, heads=heads).with_changes(changes)


def with_pages(archive: Archive, access: StoreAccess, wanted: Iterable[Conversation]) -> Plan[Archive]:
    """Fetch what is missing of these conversations, in order, until the store fails or time runs short."""
    waiting = [conversation for conversation in wanted if not conversation.is_fetched][::-1]
    while waiting:
        batch, keys = [], list[str]()
        while waiting and len(keys) < _PAGES_A_CALL:
            batch.append(conversation := waiting.pop())
            keys += _missing_keys(conversation)
        if not (answer := (yield from access.ask("load", keys)) if keys else [{}]):
            break
        fetched = {conversation.slot: _extended(conversation, answer[0]) for conversation in batch}
        waiting += [conversation for conversation in fetched.values() if not conversation.is_fetched]
        archive = archive.with_changes(fetched)
        if waiting and access.is_short_of_time:
            access.problems.append("the memo store is slow, so the user's older conversations are still being read")
            break
    return archive


def read_whole(access: StoreAccess, *, with_text: bool) -> Plan[Archive]:
    """Read a user's conversations afresh. `access` must be one that raises."""
    asked = keys_to_watch(Archive(), (), with_text)
    (answer,) = yield from access.ask("load", asked)
    archive = (yield from with_current_heads(Archive(), access, asked, answer, with_text)) or Archive()
    return (yield from with_pages(archive, access, archive.conversations.values())) if with_text else archive


def chained(earlier: str, messages: Sequence[StoredMessage]) -> str:
    return digest_of(earlier, json.dumps(messages))


def _group_number(key: str) -> int:
    return int(key.removeprefix("group-"))


def _slots(groups: Iterable[int]) -> Iterator[int]:
    return (slot for group in sorted(groups) for slot in range(group * SLOTS_A_GROUP, (group + 1) * SLOTS_A_GROUP))


def _head_keys(groups: Iterable[int], with_profiles: bool) -> list[str]:
    kinds = ("head", "profile") if with_profiles else ("head",)
    return [f"{kind}-{slot}" for slot in _slots(groups) for kind in kinds]


def _updated(known: Conversation | None, slot: int, head_text: Any, profile_text: Any) -> Conversation | None:
    if (head := parsed(head_text, read_head)) is None:
        return None
    profile = parsed(profile_text, read_profile)
    if known and known.head == head:
        return known if known.profile == profile else known._replace(profile=profile)
    # The last page is fetched again, and its chain then shows whether those before it still hold.
    pages = known.pages[: head.pages] if known and known.head.scope == head.scope else ()
    return Conversation(slot, head, pages, False, profile)


def _missing_keys(conversation: Conversation) -> list[str]:
    return page_keys(conversation.slot, max(0, len(conversation.pages) - 1), conversation.head.pages)


def _extended(conversation: Conversation, answer: Mapping[str, Any]) -> Conversation:
    known, pages = conversation.pages, [parsed(answer.get(key), read_page) for key in _missing_keys(conversation)]
    if known and not (pages[0] and pages[0].chain == known[-1].chain):
        return conversation._replace(pages=())  # It was edited, and is fetched again from its start.
    # A page that is missing is written again by the conversation's next turn.
    return conversation._replace(pages=(*known, *filter(None, pages[bool(known) :])), is_fetched=True)


def _bytes_gained(before: Conversation | None, after: Conversation | None) -> int:
    """The pages that both have are not measured, so that a turn costs no more as its conversation grows."""
    old, new = before.pages if before else (), after.pages if after else ()
    same = unchanged(old, new, len(new))
    return _BYTES_A_CONVERSATION * (bool(after) - bool(before)) + _bytes_of(new[same:]) - _bytes_of(old[same:])


def _bytes_of(pages: Sequence[Page]) -> int:
    texts = [message.text for page in pages for message in page.messages]
    return _BYTES_A_PAGE * len(pages) + _BYTES_A_MESSAGE * len(texts) + sum(map(sys.getsizeof, texts))
