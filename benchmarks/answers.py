"""How often a small real model answers correctly under a sliding window and under ctxwin, at one budget.

Usage: python benchmarks/answers.py CONVERSATIONS.jsonl BUDGET QUESTIONS [MODEL]   (needs torch)
"""

import random
import sys

from recorded import conversations
from transformers import pipeline

from ctxwin_core import ContextWindow
from ctxwin_core.evaluate import compare

SYSTEM = {"role": "system", "content": "Answer the last question from the conversation, in a few words."}
# An answer is right if it contains the label, which is fair only to short labels that the chat itself contains.
LONGEST_LABEL = 3


def sample(path, size):
    chats = conversations(path)
    usable = [
        (chat, asked)
        for chat in chats
        for asked in chat["questions"]
        if len(label := str(asked["answer"]).lower()) > 2 and len(label.split()) <= LONGEST_LABEL
        if any(label in chat["messages"][at]["content"].lower() for at in asked["evidence"])
    ]
    chosen = random.Random(0).sample(usable, min(size, len(usable)))
    print(f"{len(chosen)} of {len(usable)} usable questions")
    return [
        {
            "messages": [SYSTEM, *chat["messages"]],
            "questions": [
                {**asked, "evidence": [at + 1 for at in asked["evidence"]]} for own, asked in chosen if own is chat
            ],
        }
        for chat in chats
    ]


def sliding(window):
    """The newest whole turns that fit, so that the baseline uses all of the budget."""

    def fit(log):
        start = len(log) - 1
        while window.count([log[0], *log[start - 1 :]]) <= window.budget:
            start -= 1
        return [log[0], *log[next(at for at in range(start, len(log)) if log[at]["role"] == "user") :]]

    return fit


if __name__ == "__main__":
    path, budget, size, name = [*sys.argv[1:], "HuggingFaceTB/SmolLM2-135M-Instruct"][:4]
    generate = pipeline("text-generation", name, dtype="float32")
    window = ContextWindow(max_tokens=int(budget), tokenizer=generate.tokenizer)

    def answer(messages):
        assert window.count(messages) <= window.budget
        return generate(messages, max_new_tokens=40, do_sample=False, return_full_text=False)[0]["generated_text"]

    windows = {"ctxwin": window, "sliding window": sliding(window)}
    print(compare(sample(path, int(size)), windows, model=answer, full=False))
