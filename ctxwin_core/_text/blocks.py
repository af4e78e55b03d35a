"""Code, tables and lists mean little in part. This module finds them, so that they are quoted whole."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

_BULLET = r"[-*+•] "
_NUMERALS = "一二三四五六七八九"
_MARKER = rf"(?:{_BULLET}|(?:\*\*)?(?:\d{{1,3}}(?:[.)] |[、）]|\.(?=[^\x00-\x7f]))|[a-z]\) |[{_NUMERALS}]、))"
_ITEM = rf"[ \t]{{0,12}}{_MARKER}.*(?:\n{{1,2}}(?![ \t]{{0,12}}{_MARKER})[ \t]{{2}}.*)*"
_INDENTED = rf"\S.*[:{{(\[]\r?(?:\n{{1,3}}(?![ \t]{{0,12}}{_MARKER})(?:  |\t).*)+(?:\n[}})\]].*)?"
_BLOCK = re.compile(
    r"^(?:(?P<code>[ \t]{0,12}(?P<fence>`{3,12}|~{3,12})[^\n`~]*$(?s:.*?)(?:\n[ \t]{0,12}(?P=fence)[ \t\r]*$|\Z)"
    rf"|{_INDENTED}(?:\n{{1,3}}{_INDENTED})*)"
    r"|(?P<table>[^\n|]*\|.*\n[ \t|:]{0,12}-[-|: \t\r]*$(?:\n[^\n|]*\|.*)+|[ \t]{0,12}\|.*(?:\n[ \t]{0,12}\|.*)+)"
    rf"|(?P<list>{_ITEM}(?:\n(?:\r?\n)?{_ITEM})+))",
    re.MULTILINE,
)
# An item's number may open a heading, follow a word as in "Option 2:", or stand inside a line.
_NUMBERED = re.compile(rf"(?<![\d.,:])(\d\d?)[.):、）：](?!\d)|([{_NUMERALS}])[、：是，]")
_SECOND = re.compile(r"2[.):、）：](?!\d)|二[、：是，]")
_BULLETED = re.compile(rf"^{_BULLET}", re.MULTILINE)
_LONGEST_LEAD_IN = 200


class Block(NamedTuple):
    """A block is code, a table or a list, which should be quoted whole."""

    kind: str
    """It is "code", "table" or "list"."""
    start: int
    stop: int


def blocks_in(text: str, start: int = 0, stop: int | None = None) -> list[Block]:
    """The blocks of a text or of a part of it. Each begins with the line that leads into it, if that is short."""
    blocks: list[Block] = []
    for found in _BLOCK.finditer(text, start, len(text) if stop is None else stop):
        least = max(blocks[-1].stop if blocks else start, found.start() - _LONGEST_LEAD_IN)
        before = text[least : found.start()].rstrip()
        has_lead_in = before.rstrip("*").endswith((":", "：")) and ("\n" in before or least == start)
        first = least + before.rfind("\n") + 1 if has_lead_in else found.start()
        blocks.append(Block(found.lastgroup or "", first, found.end()))
    return blocks


def has_second_item(text: str) -> bool:
    """False for most texts that count nothing off, and far quicker than `items_in`."""
    return ("2" in text or "二" in text) and bool(_SECOND.search(text))


def items_in(text: str) -> list[tuple[int, int]]:
    """The spans of the things that a text counts off from one, or else of its outermost bullet points."""
    starts: list[int] = []
    for found in _NUMBERED.finditer(text):
        if int(found[1] or _NUMERALS.index(found[2]) + 1) == len(starts) + 1:
            line = text.rfind("\n", starts[-1] if starts else 0, found.start()) + 1
            starts.append(line if line or not starts else found.start())
    if len(starts) < 2:
        starts = [found.start() for found in _BULLETED.finditer(text)]
    return list(pairwise([*starts, len(text)])) if len(starts) > 1 else []
