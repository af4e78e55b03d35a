"""Summaries made by Celery workers, so that no request of any web process waits for one.

pip install ".[celery]"
redis-server &                                    # the broker and the store
celery --workdir examples --app fleet worker &    # as many as you like
python examples/fleet.py
"""

import os
import time

from celery import Celery

from ctxwin_core import ContextWindow
from ctxwin_core.celery import on_celery
from ctxwin_core.stores import RedisStore

REDIS_URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379/0")


def summarize(prompt: str) -> str:
    return "They are planning a long trip."  # call any model here


app = Celery(broker=REDIS_URL)
window = on_celery(app, ContextWindow(max_tokens=1000, summarizer=summarize, memo=RedisStore(REDIS_URL)))

if __name__ == "__main__":
    log = []
    for day in range(1, 61):
        log.append({"role": "user", "content": f"What is worth seeing on day {day}?"})
        fitted = window.fit(log, scope="trip-42")
        log.append({"role": "assistant", "content": "Walk along the river and then visit the old market."})
        time.sleep(0.1)  # the user reads
    print(fitted.report)
    window.wait()
