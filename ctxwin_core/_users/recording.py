"""A fit records its conversation among the user's, writing only the pages that differ from what is stored."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Iterator, Sequence
from itertools import islice

from .._messages.snapshot import unchanged
from .._runtime.plans import Plan
from .._storage.access import StoreAccess
from .._storage.entries import encoded, parsed
from .._storage.memo_store import FORGOTTEN_KEY, USERS_KEY, new_generation, text_of
from .archive import Archive, chained
from .records import (
    GROUPS,
    MOST_CHARACTERS,
    MOST_CONVERSATIONS,
    SLOTS_A_GROUP,
    SPARE_PAGES,
    Conversation,
    Head,
    Page,
    StoredMessage,
    fingerprint,
    group_key,
    page_keys,
)
from .storable import MOST_OF_A_LOG

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_PAGE_CHARACTERS = 16_000
# After so long no provider still has the prompt cached, so the note may as well be brought up to date.
_IDLE_SECONDS = 3_600
_LEAST_OVERLAP, _LEAST_BROKEN_OVERLAP = 2, 4
_MOST_ALIGNMENTS = 64
_SLOTS_LOOKED_AT, _MOST_TRIES = 16, 12


class Recorder:
    """Writes one conversation. `access` is the scope's, and `users` is that of the user's own store scope."""

    def __init__(self, access: StoreAccess, users: StoreAccess, day: str) -> None:
        self._access, self._users, self._day = access, users, day
        self._now = time.time()

    def record(self, archive: Archive, own: Conversation | None, log: list[StoredMessage]) -> Plan[Archive]:
        """Make the store hold `log` as this conversation, and give the archive as it then is."""
        pages = own.pages if own and _is_whole(own) else ()
        stored = [message for page in pages for message in page.messages]
        if not stored:
            answer = yield from self._access.open(keys=[USERS_KEY, FORGOTTEN_KEY])
            if forgotten := parsed(answer.get(FORGOTTEN_KEY), set):
                # It keeps a head with no pages, so that forgetting the user again finds its summary.
                log = log if forgotten.isdisjoint(map(fingerprint, log)) else []
        wanted, is_rolling = _continued(stored, log, bool(own and own.head.is_rolling))
        if own and wanted == stored and pages is own.pages and not self._is_resumed(own):
            return archive
        # The scope's entry may expire before the user's do, unless it is written as often.
        if own is None or getattr(self._access.store, "ttl", None):
            answer = answer if not stored else (yield from self._access.open(keys=[USERS_KEY]))
            users = {*(parsed(answer.get(USERS_KEY), list) or ()), self._users.stored_scope}
            if not (yield from self._access.write({USERS_KEY: encoded(sorted(users))})):
                return archive
        if (slot := own.slot if own else (yield from self._free_slot(archive))) is None:
            return archive

        kept, length, same = list(pages), len(stored), unchanged(stored, wanted, len(wanted))
        while length > same:
            length -= len(kept.pop().messages)
        added = list(self._paged(wanted[length:], kept[-1].chain if kept else ""))
        characters = sum([len(message.text) for message in wanted])
        conversation = self._conversation(slot, own, (*kept, *added), characters, is_rolling)
        if own and len(kept) < own.head.pages:
            # What was deleted goes first, so that it is gone even if the rest fails.
            gone = page_keys(slot, len(kept), own.head.pages + SPARE_PAGES)
            is_learnt = own.profile is None or own.profile.pages > len(kept)
            if not (yield from self._users.ask("delete", gone + [f"profile-{slot}"] * is_learnt)):
                return archive
        entries = dict(zip(page_keys(slot, len(kept), len(conversation.pages)), map(encoded, added), strict=True))
        # The group comes last, so that a reader who sees it change finds all the rest.
        entries |= {f"head-{slot}": encoded(conversation.head), group_key(slot): new_generation()}
        if not (yield from self._users.write(entries)):
            return archive
        return (yield from self._within_limits(archive.with_changes({slot: conversation}), conversation))

    def _is_resumed(self, own: Conversation) -> bool:
        return self._now - own.head.updated > _IDLE_SECONDS

    def _conversation(
        self, slot: int, own: Conversation | None, pages: tuple[Page, ...], characters: int, is_rolling: bool
    ) -> Conversation:
        head = Head(
            scope=str(self._access.scope),
            home=getattr(self._access.store, "home", None),
            pages=len(pages),
            chain=pages[-1].chain if pages else "",
            characters=characters,
            updated=self._now,
            as_of=own.head.as_of if own and not self._is_resumed(own) else self._now,
            is_rolling=is_rolling,
        )
        return Conversation(slot, head, pages, True, own and own.profile)

    def _paged(self, messages: Sequence[StoredMessage], chain: str) -> Iterator[Page]:
        start, size, day = 0, 0, self._day
        for stop, message in enumerate(messages, 1):
            size += len(message.text)
            if size >= _PAGE_CHARACTERS or stop == len(messages):
                page = tuple(messages[start:stop])
                day = next((said.date for said in page if _DAY.fullmatch(said.date)), day)
                yield Page(day, self._now, page, chain := chained(chain, page))
                start, size = stop, 0

    def _free_slot(self, archive: Archive) -> Plan[int | None]:
        """Win a slot with plain reads and writes, since not every store can add a key atomically.

        This is Lamport's splitter. A worker says that it asks, and gives up if the slot is taken. Otherwise it
        takes the slot, and has won if nobody has asked since. At most one worker can get that far.
        """
        ask, write, name = self._users.ask, self._users.write, new_generation()
        unused = (slot for slot in range(GROUPS * SLOTS_A_GROUP) if slot not in archive.conversations)
        free = list(islice(unused, 1))
        for tried in range(_MOST_TRIES):
            while not free and (slots := list(islice(unused, _SLOTS_LOOKED_AT))):
                if not (answer := (yield from ask("load", [f"taken-{slot}" for slot in slots]))):
                    return None
                free = [slot for slot in slots if f"taken-{slot}" not in answer[0]]
            if not free:
                break
            # Workers that have collided spread out.
            slot = free.pop(random.SystemRandom().randrange(len(free)) if tried else 0)
            asked, taken = f"asked-{slot}", f"taken-{slot}"
            if not (yield from write({asked: name})) or not (answer := (yield from ask("load", [taken]))):
                return None
            if taken in answer[0]:
                continue
            if not (yield from write({taken: name, group_key(slot): name})):
                return None
            if [text_of(answer.get(asked)) for answer in (yield from ask("load", [asked]))] == [name]:
                return slot
        self._users.problems.append("the conversation could not be stored for its user, and will be tried again")
        return None

    def _within_limits(self, archive: Archive, own: Conversation) -> Plan[Archive]:
        conversations = archive.conversations.values()
        going = [twin for twin in archive.of_scope(own.head.scope) if twin.slot != own.slot]
        count, characters = len(conversations), sum([other.head.characters for other in conversations])
        ttl = getattr(self._access.store, "ttl", None)
        if ttl or count > MOST_CONVERSATIONS or characters > MOST_CHARACTERS:
            for oldest in sorted(conversations, key=lambda other: other.head.updated):
                has_expired = ttl and oldest.head.updated + ttl < self._now
                if oldest is own or not (has_expired or count > MOST_CONVERSATIONS or characters > MOST_CHARACTERS):
                    break
                # Its summary goes too, because forgetting the user could no longer find it.
                yield from self._access.for_scope(oldest.head.scope, oldest.head.home).ask("forget")
                count, characters, going = count - 1, characters - oldest.head.characters, [*going, oldest]
        if going and (yield from self._users.ask("delete", [key for gone in going for key in gone.stored_keys()])):
            yield from self._users.write({group_key(gone.slot): new_generation() for gone in going})
        return archive.with_changes(dict.fromkeys(gone.slot for gone in going))


def _is_whole(conversation: Conversation) -> bool:
    pages, head = conversation.pages, conversation.head
    return len(pages) == head.pages and (not pages or pages[-1].chain == head.chain)


def _continued(
    stored: list[StoredMessage], log: list[StoredMessage], was_rolling: bool
) -> tuple[list[StoredMessage], bool]:
    """What is to be stored, and whether the log is a rolling one, whose dropped messages stay."""
    if not log or log[: len(stored)] == stored:
        return log, False
    start, shared, tried = 0, unchanged(stored, log, len(log)), 0
    for at in (at for at, message in enumerate(stored) if at and message == log[0]):
        same = unchanged(stored[at:], log, len(log))
        # The question is often stored in another form than it was sent, so the last message need not match.
        least = _LEAST_OVERLAP if at + same >= len(stored) - 1 else _LEAST_BROKEN_OVERLAP
        # A log that has only lost messages was shortened. One that has gained some as well has rolled on.
        if same > shared and same >= least and (was_rolling or at + len(log) > len(stored)):
            start, shared = at, same
        if (tried := tried + 1) == _MOST_ALIGNMENTS:
            break
    dropped = stored[:start]
    if sum(len(message.text) for message in dropped) > 2 * MOST_OF_A_LOG:
        dropped = dropped[len(dropped) // 2 :]
    return dropped + log, bool(dropped)
