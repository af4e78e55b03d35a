"""Conversations from a file that the user names: JSON Lines, plain or gzipped, one conversation a line."""

import gzip
import json
from pathlib import Path


def conversations(path: str | Path) -> list[dict]:
    opener = gzip.open if str(path).endswith(".gz") else open
    with opener(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
