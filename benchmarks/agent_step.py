"""CPU time of one step of a 2,000-message agent run, beside LangChain's own tools. The model costs nothing."""

import itertools
from statistics import median

from generated import turns
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware
from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import convert_to_messages
from speed import peer_trimmer, timed

from ctxwin_langchain import ContextWindowMiddleware

BUDGET, MESSAGES, STEPS = 32_768, 2_000, 20


def step_time(step, seed):
    """One task, then nothing but calls and results."""
    source = list(itertools.islice(turns("tools", seed), MESSAGES // 2 + STEPS))
    log = convert_to_messages([source[0][0], *(message for turn in source for message in turn[1:3])])
    return median([timed(step, log[:end]) for end in range(MESSAGES + 1, len(log) + 1, 2)][1:])


def through(middleware):
    model = FakeListChatModel(responses=["Done"])
    return lambda log: middleware.wrap_model_call(
        ModelRequest(model=model, messages=log), lambda _: ModelResponse([])
    )


if __name__ == "__main__":
    ours = step_time(through(ContextWindowMiddleware(max_tokens=BUDGET)), 0)
    editing = step_time(through(ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=BUDGET)])), 1)
    trimming = step_time(peer_trimmer(BUDGET, cached=False), 2)
    print(f"A step takes {ours * 1e3:.1f} ms: {editing / ours:.0f}x less than ContextEditingMiddleware,", end=" ")
    print(f"and {trimming / ours:.0f}x less than trim_messages with exact counts.")
