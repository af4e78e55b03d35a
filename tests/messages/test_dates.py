import datetime
from decimal import Decimal

import pytest
from chats import DIALECTS, chat, user
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxwin_core import ContextWindow
from ctxwin_core._messages.dicts import DICTS


def day(when, **fields):
    return DICTS.describe({**user(), "timestamp": when, **fields}).date


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.datetimes(datetime.datetime(2001, 1, 1), datetime.datetime(2032, 1, 1)))
def test_every_unit_gives_the_same_day(when):
    seconds = int(when.replace(tzinfo=datetime.timezone.utc).timestamp())
    numbers = [seconds * 10**power for power in (0, 3, 6, 9)]
    numbers += [int(when.strftime(form)) for form in ("%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S123")]
    written = [when.strftime(form) for form in ("%Y/%m/%d", "%Y.%m.%d %H:%M", "%Y%m%dT%H%M%SZ", "%Y%m%d_%H%M%S")]
    others = [seconds + 0.5, float(seconds * 1000), Decimal(seconds), when, when.date(), when.isoformat()]
    spellings = [*numbers, *map(str, numbers), *written, *others, f"{when.year}年{when.month}月{when.day}日"]
    assert set(map(day, spellings)) == {when.date().isoformat()}


@pytest.mark.parametrize(
    "when",
    [
        *(0, 7, True, -1_700_000_000, 86_400.5, float("nan"), float("inf"), 10**40, "12345", 20231345, 2023111409),
        *(638_355_000_000_000_000, "2023-02-30", "1970-01-01T00:00:00Z", "0001-01-01", {"seconds": 5}, [2023]),
    ],
)
def test_what_is_not_clearly_a_time_gives_no_date(when):
    assert day(when) == ""


def test_a_date_in_words_is_kept_and_a_later_field_is_tried():
    assert day("8 May 2023") == "8 May 2023"
    assert day(7, created_at=1_700_000_000) == "2023-11-14"


@pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
@pytest.mark.parametrize("turns", [1, 60])
def test_the_date_mark_dates_a_quote_and_is_never_sent(dialect, turns):
    log = dialect.natives([{**message, "ctxwin_date": "2026-03-02"} for message in [*chat(turns), user()]])
    sent = repr(ContextWindow(max_tokens=900).fit(log, format=dialect.format).messages)
    assert "ctxwin_date" not in sent and ("[2026-03-02]" in sent) == (turns > 1)
    assert "ctxwin_date" in repr(log[-1])


def test_the_applications_own_date_field_stays():
    log = [{**user(), "date": "2026-03-02"}]
    assert ContextWindow(max_tokens=900).fit(log).messages[0] is log[0]
