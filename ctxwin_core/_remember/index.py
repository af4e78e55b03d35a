"""The passages of one conversation, and which of them hold a term. SQLite's FTS5 stems and stores the terms."""

from __future__ import annotations

import json
import sqlite3
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from .terms import forms_of, indexable

USER, ASSISTANT, VALUES = range(3)

_BYTES_AN_INDEX = 80_000
_BYTES_A_PASSAGE = 60
_SCHEMA = (
    "CREATE VIRTUAL TABLE terms USING fts5(text, content='', detail=none, columnsize=0, tokenize='porter ascii')"
)
_HOLDING = """SELECT (SELECT json_group_array(rowid) FROM (
    SELECT rowid FROM terms WHERE terms MATCH value AND rowid < ? ORDER BY rowid DESC LIMIT ?)) FROM json_each(?)"""


class Index:
    """Passages are numbered in the order said. A search sees only those below a limit, and takes its
    statistics from them alone, so it gives the same answer however far the index has been filled."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.positions = array("l")
        self.tokens = array("l")
        self.kinds = bytearray()
        self.speakers: dict[str, int] = {}
        """Each name, and the position at which it first speaks."""
        self.bytes_held = _BYTES_AN_INDEX
        self.priors: dict[int, float] = {}
        self.quotes: dict[int, Any] = {}
        """What ranking and quoting have worked out about a passage, kept for later turns."""
        self._unquoted: list[str] = []
        self._committed = 0
        # A ledger is lent to one thread at a time.
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute(_SCHEMA)

    def __del__(self) -> None:
        self._database.close()

    def add(self, position: int, kind: int, text: str, tokens: int, unquoted: str = "") -> None:
        """`unquoted` is searched with the passage, but is never shown."""
        self._unquoted.append(unquoted)
        self.texts.append(text)
        self.positions.append(position)
        self.tokens.append(tokens)
        self.kinds.append(kind)
        self.bytes_held += _BYTES_A_PASSAGE + 8 * tokens + 2 * len(unquoted)

    def commit(self) -> None:
        self._write("INSERT INTO terms(rowid, text) VALUES (?, ?)", self._committed)

    def truncate(self, position: int) -> None:
        length = self.count_before(position)
        self._write("INSERT INTO terms(terms, rowid, text) VALUES ('delete', ?, ?)", length)
        self.bytes_held -= _BYTES_A_PASSAGE * (len(self.texts) - length) + 8 * sum(self.tokens[length:])
        self.bytes_held -= 2 * sum(map(len, self._unquoted[length:]))
        for column in (self.texts, self.positions, self.tokens, self.kinds, self._unquoted):
            del column[length:]
        self.priors.clear()
        self.quotes.clear()
        self.speakers = {name: first for name, first in self.speakers.items() if first < position}
        self._committed = length

    def _write(self, statement: str, start: int) -> None:
        if start < len(self.texts):
            pairs = zip(self.texts[start:], self._unquoted[start:], strict=True)
            texts = [f"{text} {unquoted}" if unquoted else text for text, unquoted in pairs]
            with self._database:
                self._database.executemany(statement, enumerate(map(indexable, texts), start))
        self._committed = len(self.texts)

    def count_before(self, position: int) -> int:
        return bisect_left(self.positions, position)

    def holding(self, terms: Sequence[str], limit: int, most: int) -> list[list[int]]:
        """For each term, the latest `most` passages below `limit` that hold it, latest first."""
        # A term is letters and digits alone, and quoted, so it is never query syntax.
        queries = ['"' + '" OR "'.join(forms_of(term)) + '"' for term in terms]
        rows = self._database.execute(_HOLDING, (limit, most, json.dumps(queries))).fetchall()
        holders: list[list[int]] = json.loads(f"[{','.join(row[0] for row in rows)}]")
        return holders
