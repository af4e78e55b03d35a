"""Tokens that the built-in compression saves on whole agent runs, and what it does to the bill."""

from tables import show

from ctxwin_core import ContextWindow
from ctxwin_core.evaluate import replay

WINDOW = ContextWindow(max_tokens=10**7, compress=True)


def compression(sets):
    def rows():
        for name, chats in sets.items():
            logs = [chat["messages"] for chat in chats]
            messages = [message for log in logs for message in WINDOW.fit(log).report.messages]
            if results := [message for message in messages if message.role == "tool"]:
                bills = [row["billed"] for log in logs for row in replay(log, WINDOW, progress=False).to_records()]
                yield (
                    name,
                    len(logs),
                    _saved(messages),
                    _saved(results),
                    f"{1 - sum(bills[1::2]) / sum(bills[::2]):.1%}",
                )

    show("`compress=True`", ["", "Runs", "Tokens saved", "Of tool results", "Bill lowered, under a cache"], rows())


def _saved(messages):
    return f"{1 - sum(row.tokens_after for row in messages) / sum(row.tokens_before for row in messages):.1%}"
