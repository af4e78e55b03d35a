"""This module reads one user message: what it is worth keeping, and which part stands for it when room is short.

A short message is never split, because its parts may frame or qualify each other. A longer one has an excerpt: its
opening, the sentences that last or that correct something, and whatever introduces those. Pasted text is told
from typed text by its layout alone, so that this works in any language.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple

from .._history.structure import Span
from .._text.passages import sentence_spans
from . import ranker

SHORT_TOKENS = 32
NOTHING = -10.0
"""The score of a text that was not read, or that says nothing."""
LASTS = -1.0
"""Above this score a text may be a lasting statement."""
REVISES = -0.5
"""Above this score a text may be a correction. A needless line costs less than a missed retraction."""

_OWN_BONUS = 2.0
_PASTE_PENALTY, _MIDDLE_PENALTY = 5.0, 2.0
# A sentence below the first score is quoted only if it is within the second of the message's best.
_SURE, _SPREAD = 1.0, 1.0
_MOST_QUOTED, _MOST_READ = 6, 24
# All of these are in characters.
_LONGEST_SENTENCE, _LONGEST_FRAME, _LONGEST_QUALIFIER, _LONGEST_GREETING = 480, 160, 48, 12
_LONGEST_TYPED, _TYPED_ENDS, _LONGEST_READ = 1_500, 400, 12_000
_LEAST_INTRODUCED = 200
_MOST_TYPED_LINES = 8
# An excerpt that would keep this share of a message saves too little to be worth the loss.
_NEARLY_ALL = 0.75

_DELIMITED = re.compile(
    r'(```|~~~|""").*?(?:\1|\Z)|^(?:>|    |\t)[^\n]*|<([\w-]{1,32})(?: [^<>\n]{0,80})?>.*?(?:</\2>|\Z)'
    r'|"[^"]{60,4000}"|“[^“”]{60,4000}”|「[^「」]{30,4000}」|«[^«»]{60,4000}»',
    re.DOTALL | re.MULTILINE,
)
_INTRODUCTION = re.compile(r":(?=\s)|：|\n(?=[-=*_]{3,}\s*\n)")
_LIST = re.compile(r"[:：](?:[ \r]*\n{1,2}(?:[-*•]|\d{1,2}[.、)])[^\n]{1,120}(?![^\n])){1,12}")
_WRAP = re.compile(r"(?<=[,，、])\r?\n|(?<=[^\W\d])\r?\n(?=[a-zа-я])")
# A line of code, of a log or of a table: it is no item of a list, and does not end as a sentence does.
_BARE_LINE_END = re.compile(r"^(?![-*•]|\d{1,2}[.、)])[^\n]*[^\s.!?。！？][ \r]?$", re.MULTILINE)
_SPEAKER = re.compile(r"[^\n:：]{1,32}[:：]")
_HAS_LAYOUT = re.compile(r'[\n:：`<>"“「«]')
_FRAMES = re.compile(r"[?？؟：]|:(?![\d/])")
QUESTION_MARKS = ("?", "？", "؟")


class Reading(NamedTuple):
    """What a close reading of one message found."""

    lasting: float
    """The log-odds that the user says something here that will matter later."""
    revises: float
    excerpt: tuple[Span, ...]
    """The least that may be quoted of it."""
    pasted: float = 0
    """The share of it that the user did not type."""
    kept: float = 1
    """The share of it that the excerpt has."""


def read(text: str, tokens: int) -> Reading:
    marked = _marked_pastes(text)
    pastes = merged(text, [*marked, *_middle(text)])
    pasted = _share(pastes, text)
    if tokens <= SHORT_TOKENS and len(text) <= 2 * _LONGEST_SENTENCE:
        lasting, revises = _scores(text)
        if pastes:
            typed = " ".join(text[start:stop] for start, stop in outside(pastes, (0, len(text))))
            lasting = max(lasting - _PASTE_PENALTY, _scores(typed)[0])
        return Reading(lasting, revises, ((0, len(text)),), pasted)

    sentences, scores = _sentences(text), dict[int, tuple[float, float]]()
    is_pasted, is_marked = _covered(pastes, sentences), _covered(marked, sentences)
    # The typed sentences are read first, and those near either end before those in the middle.
    for at in sorted(range(len(sentences)), key=lambda at: (is_pasted[at], min(at, len(sentences) - at)))[
        :_MOST_READ
    ]:
        start, stop = sentences[at]
        lasting, revises = _scores(text[start : min(stop, start + _LONGEST_SENTENCE)])
        penalty = _PASTE_PENALTY if is_marked[at] else _MIDDLE_PENALTY
        scores[at] = (lasting - penalty, NOTHING) if is_pasted[at] else (lasting, revises)
    best = sorted(scores, key=lambda at: max(scores[at]), reverse=True)[:_MOST_QUOTED]
    quoted = [at for at in best if max(scores[at]) > (0 if is_marked[at] else LASTS)]
    quoted = [at for at in quoted if max(scores[at]) > min(_SURE, max(scores[quoted[0]]) - _SPREAD)]
    quoted = quoted or [at for at in best[:1] if not is_pasted[at]]

    spans = [clipped(text, sentences[0], _LONGEST_FRAME)]
    last_line = text.rfind("\n") + 1
    if last_line > _LEAST_INTRODUCED and len(text) - last_line <= _LONGEST_FRAME and not is_marked[-1]:
        # What is asked about a pasted text often follows it, and may be the only sign that it was pasted.
        spans.append((len(text) - len(text[last_line:].lstrip()), len(text)))
    elif pastes and not is_pasted[-1]:
        spans.append(clipped(text, sentences[-1], _LONGEST_FRAME))
    for at in quoted:
        spans += _with_context(text, sentences, at, is_marked)
    excerpt = merged(text, spans)
    if (kept := _share(excerpt, text)) >= _NEARLY_ALL:
        excerpt, kept = ((0, len(text)),), 1
    lasting, revises = map(max, zip(*scores.values(), strict=True))
    # The longer a message is, the likelier that even its ends were pasted.
    return Reading(lasting - log(max(1, len(text) / _LONGEST_TYPED)) / 2, revises, excerpt, pasted, kept)


def unread_excerpt(text: str, tokens: int) -> tuple[Span, ...]:
    """The excerpt of a message that the ranker's cheap first pass has passed over."""
    return ((0, len(text)) if tokens <= SHORT_TOKENS else clipped(text, (0, len(text)), _LONGEST_FRAME),)


def pasted_share(text: str) -> float:
    return _share(merged(text, [*_marked_pastes(text), *_middle(text)]), text)


def opening_statements(text: str) -> tuple[Span, ...]:
    """The lasting sentences that open a message. Nothing frames them, so they are surely the user's own."""
    pasted = min((start for start, _ in (*_marked_pastes(text), *_middle(text))), default=len(text))
    spans: list[Span] = []
    for start, stop in _sentences(text)[:_MOST_QUOTED]:
        sentence = text[start:stop]
        if stop > pasted or len(sentence) > _LONGEST_SENTENCE or _FRAMES.search(sentence):
            break
        if _scores(sentence)[0] > LASTS:
            spans.append((start, stop))
        elif start or len(sentence) > _LONGEST_GREETING:
            break
    return merged(text, spans)


def clipped(text: str, span: Span, most: int) -> Span:
    """The span, or as many whole words of its start as make `most` characters."""
    start, stop = span
    if stop - start <= most:
        return span
    gap = max(text.rfind(space, start + most // 2, start + most) for space in " \n，。")
    return start, gap if gap > 0 else start + most


def merged(text: str, spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in order, with those joined that only white space keeps apart."""
    joined: list[Span] = []
    for start, stop in sorted(spans):
        if joined and not text[joined[-1][1] : start].strip():
            start, reached = joined.pop()
            stop = max(stop, reached)
        joined.append((start, stop))
    return tuple(joined)


def outside(spans: Iterable[Span], whole: Span) -> Iterator[Span]:
    """The parts of `whole` that none of these ordered spans covers."""
    reached, end = whole
    for start, stop in (*spans, (end, end)):
        if reached < min(start, end):
            yield reached, min(start, end)
        reached = max(reached, stop)


def forget_sentences() -> None:
    _scores.cache_clear()


# A store that drops its oldest messages, and a window that is fed back, have the same sentences read again.
@functools.lru_cache(maxsize=4_096)
def _scores(text: str) -> tuple[float, float]:
    lasting = revises = NOTHING
    for lasts, changes, is_own in ranker.sentence_scores(text):
        # Cues add up, so a few plain words about oneself would lose to any long sentence that has several.
        lasting, revises = max(lasting, lasts + _OWN_BONUS * (is_own and lasts > LASTS)), max(revises, changes)
    return lasting, revises


def _marked_pastes(text: str) -> tuple[Span, ...]:
    """What is fenced, quoted or tagged, and what a colon introduces at length."""
    if not _HAS_LAYOUT.search(text, 0, _LONGEST_READ):
        return ()
    spans = [found.span() for found in _DELIMITED.finditer(text, 0, _LONGEST_READ)]
    last_line = text.rfind("\n") + 1
    end = last_line if last_line and len(text) - last_line <= _TYPED_ENDS else len(text)
    for colon in _INTRODUCTION.finditer(text, 0, _TYPED_ENDS):
        start = colon.end()
        is_delimited = any(first - 4 <= start <= last for first, last in spans)
        is_set_off = text[start : start + 3].lstrip(" ").startswith(("\n", "\r", "-", "="))
        if not (is_delimited or _LIST.match(text, colon.start())) and (
            is_set_off or len(text) - start > _LEAST_INTRODUCED
        ):
            spans.append((start, end if text[start:end].strip() else len(text)))
            break
    return merged(text, spans)


def _middle(text: str) -> list[Span]:
    """The middle of a message that is longer, or has more bare lines, than people usually type."""
    if len(text) <= _LONGEST_TYPED and ("\n" not in text or len(_BARE_LINE_END.findall(text)) <= _MOST_TYPED_LINES):
        return []
    start = min(_TYPED_ENDS, text.find("\n") % len(text))
    return [(start, max(start, text.rfind("\n") + 1, len(text) - _TYPED_ENDS))]


def _share(spans: tuple[Span, ...], text: str) -> float:
    return sum([stop - start for start, stop in spans]) / len(text)


def _covered(spans: tuple[Span, ...], sentences: list[Span]) -> list[bool]:
    return [bool(spans) and any(a < (start + stop) // 2 < b for a, b in spans) for start, stop in sentences]


def _sentences(text: str) -> list[Span]:
    """A wrapped sentence counts as one, and so does a heading with its short list. A huge text loses its middle."""
    half = _LONGEST_READ // 2
    spans = []
    for offset, part in (
        [(0, text)] if len(text) <= 2 * half else [(0, text[:half]), (len(text) - half, text[-half:])]
    ):
        if "\n" in part:
            # Blanking keeps the offsets.
            part = _LIST.sub(lambda items: "_" * len(items[0]), _WRAP.sub(lambda wrap: " " * len(wrap[0]), part))
        for start, stop in sentence_spans(part):
            if sentence := part[start:stop].strip():
                first = offset + part.index(sentence[0], start)
                spans.append((first, first + len(sentence)))
    return spans


def _with_context(text: str, sentences: list[Span], at: int, is_pasted: list[bool]) -> Iterator[Span]:
    """A sentence, with what says whose it is or introduces it, and with a brief remark that may qualify it."""
    start, stop = sentences[at]
    yield clipped(text, (start, stop), _LONGEST_SENTENCE)
    if speaker := _SPEAKER.match(text, text.rfind("\n", 0, start) + 1, start):
        yield speaker.span()
    before = next((earlier for earlier in reversed(range(at)) if not is_pasted[earlier]), 0)
    if is_pasted[at] or text[sentences[before][1] - 1] in (*QUESTION_MARKS, ":", "："):
        yield clipped(text, sentences[before], _LONGEST_FRAME)
    for first, last in sentences[at + 1 : at + 2]:
        if (
            last - first <= _LONGEST_QUALIFIER
            and "\n" not in text[stop:first]
            and text[last - 1] not in QUESTION_MARKS
        ):
            yield first, last
