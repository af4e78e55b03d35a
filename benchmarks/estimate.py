"""The error of the estimate that stands in when no vocabulary can be had.

Usage: python benchmarks/estimate.py CONVERSATIONS.jsonl ...
"""

import sys
from pathlib import Path

from recorded import conversations

from ctxwin_core._estimate import estimate
from ctxwin_core._vocabulary import tiktoken_encoding

if __name__ == "__main__":
    encode = tiktoken_encoding("o200k_base").encode_ordinary
    print("| Text | Messages | Estimate / true count | Messages under |\n|---|---|---|---|")
    for path in sys.argv[1:]:
        texts = {message["content"] for chat in conversations(path) for message in chat["messages"]} - {None, ""}
        pairs = [(estimate(text), len(encode(text))) for text in texts]
        ratio = sum(guess for guess, _ in pairs) / sum(true for _, true in pairs)
        under = sum(guess < true for guess, true in pairs)
        print(f"| {Path(path).name.partition('.')[0]} | {len(pairs):,} | {ratio:.2f}x | {under} |")
