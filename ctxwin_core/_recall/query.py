"""A query is what a user's message asks of the past: the terms to look for, and how much it needs them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import compress, count
from typing import NamedTuple

from .._text.languages import language_of
from .._text.stems import Term, searched_words, term_for
from .._text.terms import folded, single_characters
from .corpus import USER
from .cues import Cues, has_cue

GENERAL, PERSONAL, PAST = range(3)

_MOST_TERMS, _REMARK_TERMS = 40, 6
_QUESTION_CHARACTERS = 600
_BORROWED_MESSAGES, _BORROWED_WEIGHT = 2, 0.6
CHARACTER_WEIGHT = 0.2
_FOLLOW_UP_TERMS, _TERSE_TERMS = 3, 5
_QUESTION_MARKS = "?？؟"
_CAPITALIZED = re.compile(r"(?<=[\w,] )['\"“‘]?[A-ZÀ-ÞА-Я][^\W\d_A-Z]{2,}")
# These say where to look, and not what for.
_POINTERS = """talk code table list link item message start last ordinal nth number day week month ago visit weekday
    last-weekday named-month""".split()
RECENT_MESSAGES = 24


class Query(NamedTuple):
    """Recall searches with this reading of the user's message."""

    terms: tuple[tuple[Term, float], ...]
    names: frozenset[Term]
    """The terms that are written like proper names."""
    text: str
    """For an embedder or a reranker."""
    speaker: str | int | None
    """Whose words the question asks about: a name, or a kind of passage."""
    asks: bool
    """False for a remark, which needs little from the past."""
    need: int
    """PAST if it speaks of the past or of a speaker, PERSONAL if only of the user, and otherwise GENERAL."""
    cues: Cues
    subject_words: int
    """The number of its terms that do more than point. "What did we talk about yesterday?" has none."""
    question: str
    """Its start and its end, if it is long."""
    language: str
    date: str
    recent: Sequence[str]
    """The words of the latest messages that the model sees, newest first."""


def query_for(
    question: str,
    recent: Sequence[str] = (),
    speakers: Iterable[str] = (),
    date: str = "",
    shown: int | None = None,
) -> Query:
    """`recent` has the words of the messages before the question, newest first, of which the model sees all or the
    first `shown`. `date` is the question's own."""
    if len(question) > 2 * _QUESTION_CHARACTERS:
        # A long message asks at its start or at its end.
        question = f"{question[-_QUESTION_CHARACTERS:]}\n{question[:_QUESTION_CHARACTERS]}"
    context = "\n".join(words[:_QUESTION_CHARACTERS] for words in recent[:_BORROWED_MESSAGES])
    asked, text = question, folded(question)
    words = text.split()
    language = language_of("LATIN", words, context)
    cues = Cues(words, language)
    known = searched_words(_without(text, cues, ["talk"]), language)
    terms = list(known)

    named = [name for name in speakers if name.casefold() in known]
    speaker: str | int | None = named[0] if len(named) == 1 else None
    if speaker is None and cues["mine"] and not cues["yours"]:
        speaker = USER
    # People seldom say their own name, so it tells who spoke and not what was said.
    if named and (own := [term for term in terms if term not in map(str.casefold, named)]):
        terms = own
        for name in named:
            question = re.sub(rf"(?i)\b{re.escape(name)}\b(?:'s)?", "", question)

    has_mark = is_question(question)
    opens = any(cue.start == 0 for cue in cues["opening"])
    is_request = bool(has_mark or opens or cues["asks"] or cues["how"] or cues["talk"])
    asks = is_request or len(terms) <= _TERSE_TERMS
    is_past = cues["talk"] or (asks and (cues["past"] or named))
    need = PAST if is_past else PERSONAL if cues["mine"] or cues["hint"] else GENERAL
    points = not cues.keys().isdisjoint(_POINTERS)
    subject_words = len(searched_words(_without(text, cues, _POINTERS), language) if points else terms)

    if not asks and question.isascii():
        terms = sorted(terms, key=len, reverse=True)[:_REMARK_TERMS]  # Longer words are rarer.
    weights = dict.fromkeys(terms[:_MOST_TERMS], 1.0)
    is_short = len(terms) <= _FOLLOW_UP_TERMS * (1 if question.isascii() else 2)
    if is_short and not named and (cues["back"] or words[:1] == ["and"]) and (terms or has_mark):
        known = (borrowed := searched_words(folded(context), language)) | known
        weights = dict.fromkeys(list(borrowed)[: _MOST_TERMS // 2], _BORROWED_WEIGHT) | weights
        question, need = f"{context}\n{question}", max(need, PERSONAL)
    weights = dict.fromkeys(single_characters(terms)[: _MOST_TERMS // 2], CHARACTER_WEIGHT) | weights
    capitalized = (
        folded(" ".join(_CAPITALIZED.findall(asked))).split() if is_request and language != "german" else ()
    )
    names = frozenset(term_for(word, known[word]) for word in capitalized if word in known)
    weighted = {term_for(word, known.get(word, "")): weight for word, weight in weights.items()}
    return Query(
        tuple(weighted.items()),
        names,
        question,
        speaker,
        asks,
        need,
        cues,
        subject_words,
        asked,
        language,
        date,
        recent[:shown],
    )


def context_of(words: Sequence[str], dates: Sequence[str], question: int) -> tuple[tuple[str, ...], str]:
    """The texts just before a message, latest first, and its date. A new message often has only theirs."""
    latest = slice(max(0, question - RECENT_MESSAGES), question)
    date = dates[question] or next(filter(None, reversed(dates[latest])), "")
    return tuple(filter(None, reversed(words[latest]))), date


def is_question(words: str) -> bool:
    return any(mark in words for mark in _QUESTION_MARKS)


def is_prompt(words: str) -> bool:
    """Whether a short message of the assistant's asks the user for something."""
    return is_question(words) or words.rstrip().endswith((":", "：")) or has_cue("prompt", words)


def _without(text: str, cues: Cues, names: Sequence[str]) -> str:
    """A folded text less the words of some cues."""
    if not (gone := [cue for name in names if name in cues for cue in cues[name]]):
        return text
    pieces = text.split(" ")
    places = list(compress(count(), pieces))
    for cue in gone:
        for at in places[cue.start : cue.stop]:
            pieces[at] = " "
    return " ".join(pieces)
