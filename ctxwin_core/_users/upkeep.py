"""A developer can read what is held about a user, and forget a user or one of their conversations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .._runtime.drivers import run
from .._storage.access import StoreAccess
from .._storage.entries import encoded, parsed
from .._storage.memo_store import FORGOTTEN_KEY, GENERATION_KEY, USERS_KEY
from .archive import read_whole
from .profiles import profile_of
from .records import Conversation, fingerprint


def held_about(users: StoreAccess) -> dict[str, Any]:
    """The user's profile and conversations as plain JSON values, oldest first."""
    conversations = run(read_whole(users, with_text=True)).conversations.values()
    return {
        "profile": profile_of(conversations),
        "conversations": [
            {"scope": conversation.head.scope, "messages": list(_plain_messages(conversation))}
            for conversation in sorted(conversations, key=lambda conversation: conversation.head.updated)
            if conversation.pages
        ],
    }


def names_only_a_user(access: StoreAccess) -> bool:
    """Whether the store has nothing of this scope, but has conversations of a user with the same id."""
    (answer,) = run(access.ask("load", [GENERATION_KEY, USERS_KEY, FORGOTTEN_KEY]))
    return not answer and bool(run(read_whole(access.for_user(access.scope), with_text=False)).conversations)


def take_out_conversation(access: StoreAccess, users: StoreAccess | None) -> None:
    """Delete a scope's copy from every user who holds one. Ending their generation stops writes in flight."""
    names = {*_lists_under(access, USERS_KEY)[0], *([users.stored_scope] if users else ())}
    for holder in map(access.for_stored_scope, names):
        copies = run(read_whole(holder, with_text=False)).of_scope(str(access.scope))
        holder.results.end(holder.generation)
        run(holder.ask("delete", [GENERATION_KEY, *(key for copy in copies for key in copy.stored_keys())]))


def forget_user(users: StoreAccess, forget: Callable[[StoreAccess], None]) -> None:
    """`forget` is called for each conversation, and last for the user, so that a failure can be tried again."""
    users.generation.was_forgotten_here = True
    run(users.ask("delete", [GENERATION_KEY]))
    for conversation in run(read_whole(users, with_text=True)).conversations.values():
        access = users.for_scope(conversation.head.scope, conversation.head.home)
        holders, forgotten = _lists_under(access, USERS_KEY, FORGOTTEN_KEY)
        # The chat in which a user asks to be forgotten goes on, and its next fit would store all of it again.
        ends = (
            [conversation.pages[0].messages[0], conversation.pages[-1].messages[-1]] if conversation.pages else []
        )
        kept = {USERS_KEY: {*holders} - {users.stored_scope}, FORGOTTEN_KEY: {*forgotten, *map(fingerprint, ends)}}
        forget(access)
        if entries := {key: encoded(sorted(values)) for key, values in kept.items() if values}:
            run(access.ask("save", entries))
    forget(users)


def _lists_under(access: StoreAccess, *keys: str) -> list[list[str]]:
    (answer,) = run(access.ask("load", list(keys)))
    return [parsed(answer.get(key), list) or [] for key in keys]


def _plain_messages(conversation: Conversation) -> Iterator[dict[str, str]]:
    for page in conversation.pages:
        for message in page.messages:
            role, named = (
                "user" if message.is_users else "assistant",
                {"name": message.name} if message.name else {},
            )
            yield {"role": role, "content": message.text, "date": message.date or page.day, **named}
