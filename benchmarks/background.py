"""The slowest turn of a chat with a slow summarizer, with and without `background`. It takes about a minute."""

import itertools
import time

from generated import turns
from tables import milliseconds, show

from ctxwin_core import ContextWindow

SUMMARIZER_SECONDS, USER_SECONDS, TURNS = 2.0, 2.2, 24


def slowest_turn(background):
    def summarize(prompt):
        time.sleep(SUMMARIZER_SECONDS)
        return "They discussed Python."

    window, log, times, backlog = (
        ContextWindow(max_tokens=1000, summarizer=summarize, background=background),
        [],
        [],
        0,
    )
    for question, answer in itertools.islice(turns("chat", background), TURNS):
        start = time.perf_counter()
        report = window.fit([*log, question]).report
        times.append(time.perf_counter() - start)
        log, backlog = [*log, question, answer], max(backlog, report.backlog)
        time.sleep(USER_SECONDS if background else 0)
    return max(times), backlog


def background():
    rows = ((on, milliseconds(slowest), backlog) for on in (False, True) for slowest, backlog in [slowest_turn(on)])
    show("A summarizer that takes 2 s", ["`background`", "Slowest turn, ms", "Largest backlog"], rows)
