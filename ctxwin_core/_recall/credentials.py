"""A key, a password or a card number comes back only when the question asks for its value."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from .._text.languages import common_words
from .._text.secrets import WITHHELD, secret_spans_after
from .._text.terms import content_words, folded
from .cues import Cues
from .query import Query

_KEY, _PASSWORD, _CARD, _CARD_CODE = range(1, 5)
_NAMED_WITHIN, _LONGEST_KEY, _LONGEST_CARD_CODE = 100, 7_000, 4
_CLAUSE_END = re.compile(r"[,;!?，。；！？\n]|\.(?!\w)")
_SPACE_IN_CHINESE = re.compile(r"(?<=[^\0-\u2e7f]) | (?=[^\0-\u2e7f])")
_IN_COMMAND = re.compile(r"(?i)(?:passw(?:or)?d\W{1,4}| -[pa][ '\"]{0,2}| -u ?\S+:|://[^\s/]*:)$")

_PURPOSE_WORDS, _STEM = 3, 4
_FOR = re.compile(r"(?:for|of|to) (?:(?:my|our|the) )?(\w+(?: (?!is\b|was\b)\w+)?)")
_SAYS_NOTHING = frozenset(
    "new old current previous last first account login user access secret private api auth".split()
    + "账号 账户 登录 之前 刚才 上次 原来".split()
)

# These read a folded clause, before and after the name of a secret.
_WHICH_ONE = (
    r"(?:(?!(?:a|an|to|of|for|with|about|on|in|if|how|why|when|is|was|my|your|best|right|safest)\b)\w+ ){0,4}"
)
_KNOWN = rf"(?:my|our|the|that|this) {_WHICH_ONE}"
_START = r"(?:^|\b(?:please|just|now|and|then|(?:can|could|would|will) you) )"
_TELL = re.compile(
    r"(?:\bwhat (?:is|was|s|are|were) |\bwhats "
    r"|\b(?:remind|tell|give|show|send|read) (?:me|us) (?:of |back |what )?"
    rf"|\b(?:repeat|recall|you remember|you know|i need) (?:what )?|^(?:and )?)"
    rf"{_KNOWN}$|(?:告诉我|发我|给我|提醒我|重复|记得|再发|再说)[^怎如改置换办绑删设]{{0,12}}$"
)
_USE = re.compile(
    rf"{_START}(?:use|reuse|try|charge|bill|put|paste|enter|include|(?:log|sign|login|connect|authenticate|call|run"
    rf"|retry|try|pay|book|buy|order|deploy|fetch|query|send|write|charge|put)(?: \w+){{0,8}} (?:with|using|to|on))"
    rf" {_KNOWN}$"
    rf"|(?<![不没能法么何别要可以])(?<![不没能法么何别要可以]使)(?:用|刷)(?:我|之前|刚才|上次|那|这).{{0,12}}$"
)
_WHICH = re.compile(rf"\b(?:what|which) {_WHICH_ONE}$")
_GIVEN = re.compile(r"(?:(?:did|have|had) (?:i|we)|was (?:it|that)|(?:i|we) (?:gave|sent|told|used|shared))\b")
# The name has to end its phrase: "my card payment" and "the password rules" are something else.
_PHRASE_ENDS = re.compile(
    r"$|(?:i|we|you|that|from|for|to|of|on|in|and|or|again|please|is|was|did|have|earlier|ending|here|above)\b"
    r"|[^\0-\x7f](?<![规策要长强格支付被过错不失])"
)
_OF_THE_VALUE = re.compile(r"^(?:(?:number|code|details|value|info)\b|号码?|码|信息) ?")
_WHAT_IS_IT = re.compile(
    r"^(?:[和与跟].{1,8}?)?"
    r"(?:是?(?:什么|多少|啥|哪个|几)(?:来着|呢|啊|呀)?$"
    r"|来着|再?(?:发|告诉|给)我|再[发说])"
)
_ASKS_AFTERWARDS = re.compile(r"(?:^|you )(?:what (?:is|was) it|remind me|tell me)(?: again)?$|^是(?:什么|多少|啥)")
_ASKS_IN_OTHER_LANGUAGES = re.compile(
    r"\b(?:cual|quel|quelle|qual|welche[rs]?|lautet|(?:wie|was) (?:ist|war) mein\w*|как(?:о[ий]|ая|ов)|напомни\w*"
    r"|rappelle|recuerdame)\b|は何|教えて|뭐|알려"
)


def without_secrets(query: Query, text: str, start: int, stop: int, *before: str, is_search: bool = False) -> str:
    """A span of a text, less the secrets that the question does not ask for. `before` has the messages before it.

    A search is made of keywords, so it asks for a secret just by naming it.
    """
    # A secret may begin, or be named, before the span does. Only a private key is long.
    offset = text.rfind("-----BEGIN", max(0, start - _LONGEST_KEY), start + _NAMED_WITHIN)
    offset = max(0, min(start - _NAMED_WITHIN, offset if offset >= 0 else start))
    around, pieces = text[offset : stop + _NAMED_WITHIN], []
    for first, last in secret_spans_after(before, around):
        if offset + last <= start or offset + first >= stop:
            continue
        asked = _kinds_asked_for(query, is_search) if query.cues["secret"] else None
        kinds = asked & _kinds_of(around, first, last, before, query.language) if asked else None
        if not kinds or (kinds <= {_KEY, _PASSWORD} and _is_for_something_else(query, around[:first], before)):
            pieces += [text[start : offset + first], WITHHELD]
            start = offset + last
    return "".join([*pieces, text[start:stop]])


def _kinds_asked_for(query: Query, is_search: bool) -> set[int]:
    """To name a secret is not to ask for it: "my password doesn't work" and "do you take cards?" need no value."""
    clauses, kinds = [folded(clause).split() for clause in _CLAUSE_END.split(query.question)], set[int]()
    for words, following in zip(clauses, [*clauses[1:], []], strict=True):
        cues = Cues(words, query.language)
        for cue in cues["secret"]:
            before, rest = _joined([*words[: cue.start], ""]), _joined(words[cue.stop :])
            after = _OF_THE_VALUE.sub("", rest)
            if _ASKS_IN_OTHER_LANGUAGES.search(_joined(words)):
                kinds.add(cue.value)
            if not _PHRASE_ENDS.match(after) or (cues["how"] and not cues["talk"]):
                continue
            is_used = _USE.search(before)
            if (
                is_search
                or is_used
                or (_TELL.search(before) and not (after and re.fullmatch(_KNOWN, before)))
                or (_WHICH.search(before) and _GIVEN.match(after))
                or _WHAT_IS_IT.match(after)
                or _ASKS_AFTERWARDS.search(_joined(following))
            ):
                is_whole_card = cue.value == _CARD and (is_used or rest.startswith(("details", "info", "信息")))
                kinds |= {_CARD, _CARD_CODE} if is_whole_card else {cue.value}
    return kinds


def _is_for_something_else(query: Query, lead: str, before: Sequence[str]) -> bool:
    """The bank's password is no answer to "What is my wifi password?". `lead` is the text up to the secret."""
    named = next(
        filter(None, (_purposes(text[-_NAMED_WITHIN:], query.language) for text in (lead, *before[::-1]))), []
    )
    if not (named and named[-1] and any(_purposes(query.question, query.language))):
        return False
    return named[-1].isdisjoint(_stems(folded(query.question)))


def _purposes(text: str, language: str) -> list[set[str]]:
    """For each name of a secret in a text, the stems of the words that say what it is for."""
    words, common, purposes = folded(text).split(), common_words("LATIN")[language], []
    for cue in Cues(words, language)["secret"]:
        ahead = reversed(words[max(0, cue.start - _PURPOSE_WORDS) : cue.start])
        said = [*takewhile(lambda word: word not in common and word not in "我你这那", ahead)][::-1]
        if owner := _FOR.match(" ".join(words[cue.stop :])):
            said += owner[1].split()
        purposes.append(_stems(" ".join([*said, ""])))
    return purposes


def _stems(text: str) -> set[str]:
    terms = content_words(text.replace("wi fi", "wifi"))
    return {term[:_STEM] for term in terms if len(term) > 1 and term not in _SAYS_NOTHING}


def _joined(words: list[str]) -> str:
    return _SPACE_IN_CHINESE.sub("", " ".join(words))


def _kinds_of(text: str, start: int, stop: int, before: Sequence[str], language: str) -> set[int]:
    """The nearest name says what a secret is. One with no name is known by its look."""
    if _IN_COMMAND.search(text, max(0, start - _NAMED_WITHIN), start):
        return {_PASSWORD}
    named = (
        Cues(folded(words[-_NAMED_WITHIN:]).split(), language)["secret"]
        for words in (text[:start], text[stop : stop + _NAMED_WITHIN], *before[::-1])
    )
    names = next(filter(None, named), [])
    kinds = {cue.value for cue in names if cue.start == names[-1].start}
    if kinds - {_CARD, _CARD_CODE}:
        return kinds
    if any(map(str.isalpha, text[start:stop])):
        return {_KEY}
    return {_CARD if stop - start > _LONGEST_CARD_CODE else _CARD_CODE}
