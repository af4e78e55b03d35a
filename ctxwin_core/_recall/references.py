"""A question may point at what it wants, with no word in common: "the third option", "the code you gave me".

Each function here follows one way of pointing. It gives choices, each with its forms from the fullest down.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, islice

from .._text.blocks import blocks_in, has_second_item, items_in
from .corpus import VALUES, Corpus, Excerpt
from .cues import Cues
from .query import GENERAL, PAST, Query

Choice = Sequence[Excerpt]

_KINDS = "code", "table", "list", "link"
_LINK = re.compile(r"^.{0,200}?https?://\S+", re.MULTILINE)
_HITS_TRIED = 8
_LAST_EXCHANGE = 2
# Telling a message's kind takes a parse, so a search back through a long log is bounded.
_MOST_LOOKED_AT, _MOST_PARSED, _LONGEST_PARSED = 20_000, 400, 100_000
_MOST_OF_A_PERIOD = 24
_FEW_WORDS = 3
_LAST = -1


def by_order(corpus: Corpus, limit: int, query: Query) -> Iterator[Choice]:
    """Follows "what did I ask first?" to that message of the user's, and to the reply."""
    cues, number = query.cues, _ordinal(query.cues)
    is_named = any(cues.after(cue, "message", 1) for cue in cues["ordinal"]) and not cues["of"]
    is_bare = (
        query.need != GENERAL
        and cues["message"]
        and query.subject_words <= 1
        and not any(cues[kind] for kind in (*_KINDS, "item"))
    )
    if cues["start"] and (query.need == PAST or cues["message"] or cues["mine"]):
        number = 1
    elif number < 1 or not (is_bare or (is_named and (query.need == PAST or cues["mine"]))):
        return
    # People who ask about their first question do not mean "Hi", so the next one comes too.
    for position in islice(compress(range(limit), corpus.by_user), number - 1, number + (number == 1)):
        yield _message(corpus, position)
        if position + 1 < limit and not corpus.by_user[position + 1]:
            yield _message(corpus, position + 1)
        if len(corpus.words[position].encode(errors="replace")) > 20:
            return


def by_kind(corpus: Corpus, limit: int, query: Query, hits: Sequence[int]) -> Iterator[Choice]:
    """Follows "that table" or "option 2" to the one that best matches the question's words, and to the latest.

    `hits` are the passages that match, best first.
    """
    cues, number = query.cues, _ordinal(query.cues)
    is_sure = query.need == PAST or bool(cues["hint"])
    kinds = [
        kind
        for kind in _KINDS
        if any(is_sure or (cues.before(cue, "the", 1) and not cues.after(cue, "of")) for cue in cues[kind])
    ]
    find: Callable[[int, str], list[Choice]]
    if item := _item_number(query, is_sure) or (number if kinds == ["list"] else 0):
        find, kinds, number = lambda position, text: _item(position, text, item), ["list"], 0
    elif kinds:
        find = lambda position, text: _of_kind(position, text, kinds)  # noqa: E731
    else:
        return
    speakers = (0,) if cues["yours"] else (1,) if cues["mine"] and cues["talk"] else (0, 1)

    def found_in(positions: Iterable[int]) -> Iterator[list[Choice]]:
        said = (at for at in islice(positions, _MOST_LOOKED_AT) if corpus.by_user[at] in speakers)
        likely = (at for at in said if _may_be_structured(corpus.words[at]))
        return filter(None, (find(at, corpus.words[at][:_LONGEST_PARSED]) for at in islice(likely, _MOST_PARSED)))

    if number > 0 and any(cues.after(cue, kind, 1) for cue in cues["ordinal"] for kind in kinds):
        yield from next(islice(found_in(range(limit)), number - 1, None), ())
        return
    near = (corpus.positions[at] + step for at in hits[:_HITS_TRIED] for step in (0, 1))
    matching = next(found_in(at for at in near if at < limit), [])
    # Without a word about the past, it more likely means one that the window shows.
    is_shown = any(
        find(0, words[:_LONGEST_PARSED]) for words in query.recent[: _LAST_EXCHANGE if is_sure else None]
    )
    if is_sure or not is_shown:
        yield from matching
    if not is_shown and not (matching and query.subject_words > 1 and kinds == ["list"]):
        yield from next(found_in(reversed(range(limit))), ())


def by_date(corpus: Corpus, dated: Sequence[tuple[int, int]]) -> Iterator[Choice]:
    """Gives an overview of a period: the openings of user messages from all over it, and then of their replies."""
    asked = [at for start, stop in dated for at in compress(range(start, stop), corpus.by_user[start:stop])]
    step = -(-len(asked) // _MOST_OF_A_PERIOD) or 1
    # If there is room for only some, they are still spread over the period.
    spread = [at for offset in (0, 2, 1, 3) for at in asked[::step][offset::4]]
    replies = (at + 1 for at in spread if any(start <= at + 1 < stop for start, stop in dated))
    for position in chain(spread, replies):
        yield _message(corpus, position)[-1:]


def _ordinal(cues: Cues) -> int:
    """The place that a question names, from 1. It is 0 if it names none, and the 4th of March is no place."""
    return next((cue.value for cue in cues["ordinal"] if not cues["named-month"]), _LAST if cues["last"] else 0)


def _item_number(query: Query, is_sure: bool) -> int:
    """The item of a list that a question names, as in "the third option" and "option 3"."""
    cues = query.cues
    for item in cues["item"]:
        # "The first step in baking bread" is no item of ours, nor is "第三个问题".
        is_own_subject = not is_sure and (cues.after(item, "of") or query.subject_words > _FEW_WORDS)
        if is_own_subject or any(cues.after(item, name) for name in ("message", "code", "table")):
            return 0
        if number := cues.before(item, "ordinal", 1) or cues.after(item, "number"):
            return number.value
        if cues.before(item, "last"):
            return _LAST
    return 0


def _may_be_structured(words: str) -> bool:
    return "\n" in words or "://" in words or has_second_item(words)


def _message(corpus: Corpus, position: int) -> Choice:
    """A message whole, or else its first passage."""
    first = corpus.count_before(position)
    if first == corpus.count_before(position + 1) or corpus.kinds[first] == VALUES:
        return []
    return [Excerpt(position, 0, len(corpus.words[position])), corpus.excerpt(first)]


def _of_kind(position: int, text: str, kinds: Sequence[str]) -> list[Choice]:
    spans = [(block.start, block.stop) for block in blocks_in(text) if block.kind in kinds]
    spans += [link.span() for link in _LINK.finditer(text)] if "link" in kinds and "://" in text else []
    return [[Excerpt(position, start, stop)] for start, stop in spans[:_HITS_TRIED]]


def _item(position: int, text: str, number: int) -> list[Choice]:
    """The item with the list around it, so that the model can count, or else alone."""
    if len(items := items_in(text)) < max(1, number):
        return []
    start, stop = items[number - 1 if number > 0 else number]
    return [[Excerpt(position, 0, len(text)), Excerpt(position, start, stop)]]
