"""Tokens that the built-in compression saves on whole conversations, and what it does to the bill.

Usage: python benchmarks/compression.py CONVERSATIONS.jsonl ...
"""

import sys
from pathlib import Path

from recorded import conversations

from ctxwin_core import ContextWindow
from ctxwin_core.evaluate import replay

WINDOW = ContextWindow(max_tokens=10**7, compress=True)


def row(path):
    logs = [chat["messages"] for chat in conversations(path)]
    messages = [message for log in logs for message in WINDOW.fit(log).report.messages]
    results = [message for message in messages if message.role == "tool"]
    saved = [
        1 - sum(m.tokens_after for m in part) / sum(m.tokens_before for m in part) for part in (messages, results)
    ]
    requests = [request for log in logs for request in replay(log, WINDOW, progress=False).to_records()]
    billed = sum(request["billed"] for request in requests[1::2]) / sum(
        request["billed"] for request in requests[::2]
    )
    return f"| {Path(path).name} | {len(logs)} | {saved[0]:.1%} | {saved[1]:.1%} | {1 - billed:.1%} |"


if __name__ == "__main__":
    print(
        "| Runs | Number | Tokens saved | Of tool results | Bill lowered, under a cache |",
        "|---" * 5 + "|",
        sep="\n",
    )
    print(*map(row, sys.argv[1:]), sep="\n")
