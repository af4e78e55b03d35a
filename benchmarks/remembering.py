"""Does what a question needs reach the model? Text counts only if it is in the window word for word.

Usage: python benchmarks/remembering.py evidence CONVERSATIONS.jsonl BUDGET [--embedder | --plain]
       python benchmarks/remembering.py statements STATEMENTS.jsonl FILLER.jsonl BUDGET [--plain]
"""

import argparse
import itertools
import random
import re
from statistics import mean

from recorded import conversations

from ctxwin_core import ContextWindow

NOT_STANDING = ("small talk", "question", "role-play", "one-off request")


def sent_text(window, history, question):
    fitted = window.fit([*history, {"role": "user", "content": question}])
    return re.sub(r"\s", "", "".join(message["content"] for message in fitted.messages)), fitted.report


def share_found(text, sent):
    sentences = [re.sub(r"\s", "", sentence) for sentence in re.findall(r"[^.!?。！？\n]+", text)]
    return sum(len(sentence) for sentence in sentences if sentence in sent) / max(1, sum(map(len, sentences)))


def evidence(window, path):
    shares = []
    for chat in conversations(path):
        for asked in chat["questions"]:
            sent, _ = sent_text(window, chat["messages"], asked["question"])
            shares.append(mean(share_found(chat["messages"][at]["content"], sent) for at in asked["evidence"]))
    print(f"{len(shares)} questions, {mean(shares):.1%} of the evidence kept")


def statements(window, path, filler_path):
    """Each line is said once, early in a chat of ten budgets, on its own or beside another message."""
    rng, kept, pinned = random.Random(1), [], []
    filler = [message for chat in conversations(filler_path) for message in chat["messages"]]
    sums = list(itertools.accumulate(window.count([message]) for message in filler))
    length = next(at for at, tokens in enumerate(sums) if tokens > 10 * window.budget)
    for row in conversations(path):
        start = rng.randrange(len(filler) - length)
        history = filler[start : start + length]
        at = rng.choice([at for at in range(length * 2 // 3) if history[at]["role"] == "user"])
        beside, said = history[at]["content"], row["statement"]
        history[at] = {"role": "user", "content": rng.choice([said, f"{said}\n{beside}", f"{beside}\n{said}"])}
        sent, report = sent_text(window, history, row.get("question", "Thanks."))
        if row.get("kind") in NOT_STANDING:
            pinned.append(any(quote.kind == "anchor" and quote.text in said for quote in report.quotes))
        else:
            kept.append(share_found(said, sent) == 1)
    print(f"{sum(kept)} of {len(kept)} statements kept; {sum(pinned)} of {len(pinned)} other lines anchored")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["evidence", "statements"])
    parser.add_argument("files", nargs="+")
    parser.add_argument("budget", type=int)
    parser.add_argument("--embedder", action="store_true", help="add all-MiniLM-L6-v2")
    parser.add_argument("--plain", action="store_true", help="switch anchors and recall off")
    given = parser.parse_args()
    window = ContextWindow(max_tokens=given.budget, anchors=not given.plain, recall=not given.plain)
    if given.embedder:
        from minilm import embed

        window = ContextWindow(window, embedder=embed)
    {"evidence": evidence, "statements": statements}[given.measure](window, *given.files)
