"""This module describes a text by the features that predict its size under another maker's tokenizer.

`training/rates` fits a rate for each feature, so a change here needs a new fit.
"""

from __future__ import annotations

import functools
import unicodedata
from bisect import bisect
from collections import Counter
from string import ascii_letters

from .estimate import ascii_tokens

Features = dict[str, float]

BYTES_A_CHARACTER = 3
"""A character whose kind has no fitted rate is charged this, which is a token for each of its bytes."""

# A vocabulary is in order of frequency, and other vocabularies more often split the rarer tokens.
_RANKS = (1_000, 3_000, 8_000, 20_000, 40_000, 70_000, 110_000, 150_000)
_COMMON_RANK = 20_000
_FREQUENT_PUNCTUATION = 3_000
_LONGEST = 12
_LETTERS_ALIKE = bytes.maketrans(ascii_letters.encode(), b"a" * 26 + b"A" * 26)


def stand_in_for(token: bytes, rank: int) -> tuple[bytes, int]:
    """Return a token and a rank that have the same features as these, and that many other words share."""
    return token.translate(_LETTERS_ALIKE), (0, *_RANKS)[bisect(_RANKS, rank)]


def token_features(token: bytes, rank: int) -> tuple[str, Features]:
    """Return the kind of an o200k token, such as its script, and its features."""
    try:
        text = token.decode()
    except UnicodeDecodeError:
        # The first byte of a character tells its block of Unicode.
        lead = next((f"{byte:x}" for byte in token if byte >= 0xC0), "none")
        return "bytes", {"": 1, "bytes": len(token), f"lead {lead}": 1, f"lead {lead} bytes": len(token)}
    if text.isascii() and text.isdigit():
        # The rank is left out, because the cache of words takes all digits for zeros.
        return "digits", {f"length {len(text)}": 1}
    rarity = bisect(_RANKS, rank)
    if letters := [character for character in text if unicodedata.category(character)[0] in "LM"]:
        return _word_features(text, letters, rank, rarity)
    features: Features = {
        "": 1,
        "rarity": rarity / len(_RANKS),
        "breaks": text.count("\n"),
        "returns": text.count("\r"),
    }
    if text.isascii() and text.isspace():
        kind = "spaces"
        features |= {"tabs": text.count("\t"), "length": len(text) / _LONGEST, "kinds": len(set(text))}
    else:
        kind, marks = "punctuation" if text.isascii() else max(map(kind_of, text)), text.strip(" \r\n")
        features |= {"length": len(marks), "kinds": len(set(marks)), "space": text[0] == " ", "ends": "\n" in text}
    if rank < _FREQUENT_PUNCTUATION:
        features[f"is {text}"] = 1
    return kind, features


def _word_features(text: str, letters: list[str], rank: int, rarity: int) -> tuple[str, Features]:
    kind, length = max(map(kind_of, letters)) or "latin", len(letters)
    lead = "bare" if text[0] == letters[0] else "space" if text[0] == " " else "mark"
    features: Features = {"": 1, "length": length, lead: 1, "rare length": (length - 1) * rarity / len(_RANKS)}
    if kind in ("latin", "han"):
        features |= {f"length {min(length, _LONGEST)}": 1, f"rarity {rarity}": 1, f"rarity {rarity} length": length}
    if kind == "latin":
        case = "lower" if text.islower() else "upper" if text.isupper() and length > 1 else "title"
        kind = "capitals" if case == "upper" else "latin" if rank < _COMMON_RANK else "rare latin"
        features |= {f"{lead} {case}": 1, f"{lead} {case} length": length, "apostrophe": "'" in text}
        if lead == "mark" and text[0] in "._-/(\t\\":
            features[f"after {text[0]}"] = 1
    elif letters[0].isupper():
        features["title"] = 1
    return kind, features


def character_features(text: str) -> Features:
    """Return the features that need no vocabulary: how much the text has of each kind of character."""
    features: Features = {"ascii": ascii_tokens(text), "digits": sum(map(text.count, "0123456789"))}
    if not text.isascii():
        for character, times in Counter(text).items():
            if kind := kind_of(character):
                features[kind] = features.get(kind, 0) + times
    return features


@functools.lru_cache(4_096)
def kind_of(character: str) -> str:
    """Return the script of a letter or the sort of a symbol, or "" for ASCII."""
    if character.isascii():
        return ""
    category, script = unicodedata.category(character)[0], unicodedata.name(character, "unnamed").split()[0].lower()
    if category not in "LM":
        return "emoji" if character > "\uffff" else "wide punctuation" if category in "PZ" else "symbol"
    if script == "cjk":
        return "han" if character.encode("gb2312", "ignore") else "rare han"
    if script == "latin":
        if character >= "\u1ea0" or character in "ƠơƯư":
            return "vietnamese"
        return "latin-1" if character <= "\xff" else "latin-extended"
    if script == "hangul" and len(character.encode("euc_kr", "ignore")) != 2:
        return "rare hangul"
    if script == "cyrillic" and not "А" <= character <= "я":
        return "slavic cyrillic" if character < "\u0460" else "rare cyrillic"
    if script == "arabic" and character > "\u0652":
        return "rare arabic"
    return "katakana" if script == "katakana-hiragana" else script
