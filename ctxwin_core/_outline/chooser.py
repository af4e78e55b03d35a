"""This module chooses the best of a user's messages within so many tokens. It needs no ledger.

The rules, in order of precedence:

1. A message is kept only together with the later ones that may change it.
2. Keys, passwords and card numbers are left out of what is kept.
3. What the caller claims, such as the task, goes in first.
4. The rest go in by worth: what lasts before what was asked once, short before long, repeats and pasted text last.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from heapq import merge
from itertools import chain
from math import log
from operator import attrgetter, itemgetter

from .changes import Changes
from .excerpts import LASTS, NOTHING, SHORT_TOKENS, Reading, clipped, merged, opening_statements
from .readings import DATE_TOKENS, LINE_TOKENS, Form, Readings, Said
from .shortlist import Shortlist

# Worth is in log-odds, less the logarithm of the size.
_UNREAD_WORTH = -7.0
_REPEAT_PENALTY, _PASTE_PENALTY, _REST_PENALTY, _REVISION_PENALTY = 4.0, 8.0, 2.0, 1.0
_NOVELTY_BONUS, _USUAL_NOVELTY, _RECENCY_BONUS = 6.0, 0.3, 0.5
_LEAST_WHOLE, _LEAST_START = 128, 128
_MOST_MISSES = 24
_NEARLY_ALL = 0.9

Offer = tuple[float, int, bool]
"""The worth of a form, the index of its message, and whether it is the whole message or only the excerpt."""


class Chooser:
    """Chooses among these messages, which are in the order said. Choosers may share their `readings`."""

    def __init__(self, messages: Sequence[Said], readings: Readings, shown: Collection[int] = ()) -> None:
        """The messages at the indexes `shown` are sent anyway. They are never chosen, but what changes them is."""
        self._messages, self._readings, self._shown = messages, readings, shown

    @cached_property
    def _list(self) -> Shortlist:
        return Shortlist(self._messages, self._readings)

    @cached_property
    def _changes(self) -> Changes:
        return Changes(self._list)

    def best(self, tokens: int, claims: Iterable[tuple[int, int]] = (), *, lasting_only: bool = False) -> Choice:
        """Each claim is the index of a message that goes in first, and the most tokens that it may take."""
        if not lasting_only and (everything := self._everything(tokens)):
            return everything
        offers, changes = (self._lasting(tokens), self._changes) if lasting_only else self._offers(tokens)
        choice, messages, whole = Choice(self._messages, tokens, self._shown), self._messages, self._readings.whole
        for at, most in claims:
            if (form := self._within(at, min(most, choice.left))).tokens <= most:
                choice.offer({**self.changes_to(at), at: form})
        for at in self._shown:
            choice.offer(self.changes_to(at))
        forms = ((at, whole(messages[at]) if is_whole else changes.excerpt(at)) for _, at, is_whole in offers)
        _fill(choice, forms, changes, changes.excerpt)
        return choice

    def statements(self, tokens: int) -> Choice:
        """Only the statements that need no frame, for a place where all that is quoted has authority."""

        def statement(at: int) -> Form:
            said = self._messages[at]
            form = self._readings.form(said, spans := opening_statements(said.text))
            return form if spans else form._replace(tokens=tokens + 1)

        choice = Choice(self._messages, tokens, self._shown)
        _fill(choice, ((at, statement(at)) for _, at, _ in self._lasting(tokens)), self._changes, statement)
        return choice

    def excerpt(self, at: int) -> Form:
        return self._changes.excerpt(at)

    def changes_to(self, at: int) -> dict[int, Form]:
        """The later messages that may change this one, by their index."""
        return {later: self.excerpt(later) for later in self._changes.to(at)}

    def _everything(self, tokens: int) -> Choice | None:
        """Where every message fits whole, none needs to be read or ranked."""
        if sum(map(attrgetter("tokens"), self._messages)) + LINE_TOKENS * len(self._messages) > tokens:
            return None
        # The oldest would be given up first, so that none would outlive its correction.
        choice, newest_first = (
            Choice(self._messages, tokens, self._shown),
            reversed(list(enumerate(self._messages))),
        )
        return choice if all(choice.offer({at: self._readings.whole(said)}) for at, said in newest_first) else None

    def _offers(self, tokens: int) -> tuple[Iterable[Offer], Changes]:
        """Each form of each message, best first, and the search for what must come with it."""
        shortlist, unread = self._list, self._unread_offers(tokens)
        sizes = (min(said.tokens, _LEAST_WHOLE) + LINE_TOKENS for said in shortlist.listed.values())
        if not shortlist.others or sum(sizes) * _NEARLY_ALL > tokens:
            return merge(self._read_offers(tokens), unread, key=itemgetter(0), reverse=True), self._changes
        # Where a long log's shortlist fits whole, its statements and its corrections all go in, with no need for a
        # close reading. Only a long message is read, for its excerpt, and a repeated one, for its earlier copies.
        uses, guess = Counter(shortlist.texts), self._readings.guess
        guesses = {
            text: Reading(guess(text), NOTHING, ((0, len(text)),))
            for text, said in shortlist.listed.items()
            if said.tokens <= _LEAST_WHOLE and uses[text] == 1
        }
        short_first = sorted(shortlist.listed.values(), key=lambda said: said.tokens > SHORT_TOKENS)
        listed = ((_UNREAD_WORTH, shortlist.latest[said.text], False) for said in short_first)
        return chain(listed, unread), Changes(shortlist, guesses)

    def _lasting(self, tokens: int) -> Iterator[Offer]:
        offers, reading = self._read_offers(tokens), self._readings.reading
        return (offer for offer in offers if not offer[2] and reading(self._messages[offer[1]]).lasting > LASTS)

    def _unread_offers(self, tokens: int) -> Iterator[Offer]:
        """The messages that the shortlist passed over: the short ones, then the long ones, and then the repeats."""
        messages, latest, longest = self._messages, self._list.latest, longest_whole(tokens)
        for is_long in (False, True):
            for at in map(latest.__getitem__, self._list.others):
                if (messages[at].tokens > 2 * SHORT_TOKENS) == is_long:
                    yield _UNREAD_WORTH - _REST_PENALTY * is_long, at, messages[at].tokens <= longest
        for at in reversed(range(len(messages))):
            if latest[messages[at].text] != at:
                yield _UNREAD_WORTH - 2 * _PASTE_PENALTY, at, messages[at].tokens <= longest

    def _read_offers(self, tokens: int) -> list[Offer]:
        """Each form of each listed message, best first."""
        longest, novelty, count = longest_whole(tokens), self._list.index.novelty, len(self._messages)
        offers, patterns = list[Offer](), dict[int, int]()
        for at in sorted(map(self._list.latest.__getitem__, self._list.listed), reverse=True):
            said = self._messages[at]
            lasting, revises, _, pasted, kept = self._readings.reading(said)
            # A correction comes along with what it changes. On its own it is worth less than its score.
            worth = max(lasting, min(revises, revises / 2) - _REVISION_PENALTY)
            worth -= log(said.tokens * kept + 2 * LINE_TOKENS)
            worth += _NOVELTY_BONUS * (novelty[said.text] - _USUAL_NOVELTY) + _RECENCY_BONUS * at / count
            if copies := patterns.get(pattern := self._readings.pattern(said.text), 0):
                # "Room 4 is free" may matter beside "Room 7 is free", but not beside a hundred of them.
                worth -= log(1 + copies) + _REPEAT_PENALTY * (lasting < 0)
            patterns[pattern] = copies + 1
            offers.append((worth, at, False))
            if kept < 1 and said.tokens <= longest:
                offers.append((min(worth, -log(said.tokens)) - _REST_PENALTY - _PASTE_PENALTY * pasted, at, True))
        return sorted(offers, reverse=True)

    def _within(self, at: int, tokens: int) -> Form:
        """The whole message if it fits, and otherwise its excerpt with as much more of its start as does."""
        said = self._messages[at]
        if said.tokens <= tokens and (whole := self._readings.whole(said)).tokens <= tokens:
            return whole
        excerpt = self._readings.reading(said).excerpt
        least = self._readings.form(said, excerpt)
        characters = (tokens - least.tokens) * len(said.text) // max(1, said.tokens)
        while characters > _LEAST_START:
            start = clipped(said.text, (0, len(said.text)), characters)
            if (form := self._readings.form(said, merged(said.text, [start, *excerpt]))).tokens <= tokens:
                return form
            characters = characters * 3 // 4
        return least


class Choice:
    """The forms that have been chosen so far, by the index of their messages."""

    def __init__(self, messages: Sequence[Said], tokens: int, shown: Collection[int]) -> None:
        self.forms: dict[int, Form] = {}
        self.left = tokens
        self._messages, self._shown = messages, shown
        self._dates = {""}
        self._steps: list[tuple[int, dict[int, Form | None]]] = []

    def cost(self, at: int, form: Form) -> int:
        if at in self._shown:
            return 0
        if at in self.forms:
            return max(0, form.tokens - self.forms[at].tokens)
        return form.tokens + (0 if self._messages[at].date in self._dates else DATE_TOKENS)

    def offer(self, bundle: dict[int, Form]) -> bool:
        """Take all of these forms, or none if they do not fit. A message that is in already can only grow."""
        tokens = 0
        earlier: dict[int, Form | None] = {}
        for at, form in bundle.items():
            if cost := self.cost(at, form):
                tokens, earlier[at] = tokens + cost, self.forms.get(at)
        if tokens > self.left:
            return False
        self._steps.append((tokens, earlier))
        self.left -= tokens
        for at in earlier:
            self.forms[at] = bundle[at]
            self._dates.add(self._messages[at].date)
        return True

    def give_up(self, tokens: int) -> None:
        """Undo the latest offers, which are the least worth, until so many tokens are free."""
        while self._steps and tokens > 0:
            freed, earlier = self._steps.pop()
            tokens, self.left = tokens - freed, self.left + freed
            for at, form in earlier.items():
                if form:
                    self.forms[at] = form
                else:
                    del self.forms[at]


def _fill(
    choice: Choice, offers: Iterable[tuple[int, Form]], changes: Changes, form_of: Callable[[int], Form]
) -> None:
    misses = 0
    for at, form in offers:
        if choice.cost(at, form) > choice.left:
            misses += 1
        elif later := changes.to(at):
            misses += not choice.offer({**dict(zip(later, map(form_of, later), strict=True)), at: form})
        else:
            choice.offer({at: form})
        if misses >= _MOST_MISSES and choice.left < 2 * SHORT_TOKENS:
            break


def longest_whole(tokens: int) -> int:
    """A longer message than this is quoted only in part, however much of `tokens` is free."""
    return max(_LEAST_WHOLE, tokens // 8)
