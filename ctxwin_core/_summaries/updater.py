"""The updater brings the summary and the profile up to what a layout hides, in a bounded number of calls."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from .._counting.counter import Counter
from .._history.ledger import Ledger
from .._layout.cut import Cutter
from .._layout.layouts import Layout, Layouts
from .._layout.shares import WantedNotes, full_shares
from .._messages.message import Body
from .._notes import markup
from .._runtime.identity import digest_of
from .._runtime.plans import Plan
from .._settings import Settings
from .._shrinking.reduce import CAPPED
from .._shrinking.shorten import first_piece, shortened
from .._storage.access import StoreAccess
from .chunks import chunks
from .digests import Digests
from .job import Job, Piece
from .jobs import Jobs
from .kinds import KINDS, Profile, Summary, profile_in
from .progress import Filing, Finder, Progress, latest_key, read_state

_MOST_CALLS = 2
_EARLIER_POINTS = 16
# In the background, the first stretch is summarized once the log fills this much of the room.
NEARLY_FULL = 0.75


class Summaries(NamedTuple):
    """What a model has made of the hidden history, and how many hidden messages it has yet to read."""

    summary: str
    profile: Mapping[str, str]
    backlog: int


NO_SUMMARIES = Summaries("", {}, 0)


class SummaryUpdater:
    """Decides, for one fit, which stretch each model reads next."""

    def __init__(
        self,
        settings: Settings,
        counter: Counter,
        jobs: Jobs,
        access: StoreAccess,
        ledger: Ledger,
        wanted: WantedNotes,
    ) -> None:
        self._settings, self._counter, self._jobs = settings, counter, jobs
        self._access, self._ledger, self._wanted = access, ledger, wanted
        self._calls_left = dict.fromkeys(KINDS, _MOST_CALLS)
        digests = ledger.derived(Digests)
        digests.extend(ledger)
        self._kinds = _kinds_of(settings, counter)
        self._finders = {
            role: Finder(access.cache(kind.function), kind.name, digests) for role, kind in self._kinds.items()
        }
        in_note = {"summarizer": wanted.summary_tokens, "extractor": wanted.anchors}
        self._roles = [role for role in self._kinds if in_note[role]]

    def needs_note_without_cut(self, layouts: Layouts, layout: Layout) -> Plan[bool]:
        """Whether a window that has every message needs a summary: of its stubs, or of a rolling log's past."""
        if self._cut_of(layout):
            return False
        for role in self._roles if self._access.is_named else ():
            if (latest := (yield from self._finders[role].latest())) and latest.is_carried:
                return True
        return "summarizer" in self._roles and _stubbed_until(layouts, layout) > 0

    def update(self, layouts: Layouts, layout: Layout, room: int) -> Plan[Summaries]:
        cut, states, backlog = self._cut_of(layout), dict.fromkeys(KINDS, ""), 0
        # The first cut will fall about here, in tokens.
        is_nearly_full = self._ledger.sizes.stubbed[-1] > NEARLY_FULL * room
        first_cut = sum(full_shares(self._settings.budget.tokens, self._wanted)) if is_nearly_full else None
        for role in self._roles:
            hidden = max(cut, _stubbed_until(layouts, layout)) if role == "summarizer" else cut
            progress = yield from self._reach(role, layouts, cut, hidden, first_cut)
            states[role], backlog = progress.state, max(backlog, hidden - progress.position)
        return Summaries(states["summarizer"], profile_in(states["extractor"]), backlog)

    def with_summarized_messages(self, layouts: Layouts, layout: Layout) -> Plan[Layout]:
        """The layout with a summary, where one can be had, in place of each text that was shortened to fit."""
        if not self._settings.summarize_oversized:
            return layout
        counter, edits, tokens = self._counter, dict(layout.shortened), layout.tokens
        for entry, edit in reversed(list(layouts.changes(layout))):
            is_shortened = entry.position in layout.shortened or (
                entry.why_smaller == CAPPED and edit is entry.smaller
            )
            if not (edit and is_shortened) or entry.position in layouts.ledger.treatments.deadlines:
                continue
            bodies: dict[int, Body | None] = dict(edit.bodies)
            for at, body in edit.bodies.items():
                whole = layouts.original(entry.position).bodies[at].text
                if body and body.text != whole and (summary := (yield from self._summary_of(whole))):
                    size = counter.text(body.text)
                    text = shortened(f"[summary of {len(whole):,} characters]\n{summary}", size, "head", counter)
                    if counter.text(text) <= size:
                        bodies[at], tokens = body._replace(text=text), tokens + counter.text(text) - size
                        edits[entry.position] = edit._replace(bodies=bodies)
        return layout._replace(shortened=edits, tokens=tokens)

    def _cut_of(self, layout: Layout) -> int:
        has_gap = sum(stop - start for start, stop in layout.spans) < len(self._ledger)
        return layout.spans[-1][0] if has_gap and layout.spans else 0

    def _reach(self, role: str, layouts: Layouts, cut: int, hidden: int, first_cut: int | None) -> Plan[Progress]:
        """The best state for a window that hides something of all the messages before `hidden`."""
        cutter, finder, background = layouts.cutter, self._finders[role], self._settings.background
        # Stubs advance in small steps, so for their sake everything up to the newest step is read at once.
        target = max(cut, cutter.coarse_point(cut)) if cut else 0
        target = target if target >= hidden else max(hidden, cutter.newest)
        likely = [target, *cutter.coarse_points_before(cut, _EARLIER_POINTS)]

        def best() -> Plan[Progress]:
            found = yield from finder.find(hidden, likely) if hidden else _only_carried(finder, self._access)
            fed_back = [line for notes in self._ledger.transcript.old_notes.values() for line in notes.remembered]
            return found or Progress(self._kinds[role].seed(fed_back), 0)

        progress, needed = (yield from best()), hidden
        if progress.is_carried:
            if not self._access.is_verified:
                # Its messages are gone, and with the store down it may have been forgotten by another process.
                return Progress("", 0)
            # The store will soon drop the oldest messages, whether or not the window has. And since the grid of
            # such a log slides every turn, a whole grid step is read ahead.
            needed, early = (
                max(hidden, cutter.newest // 4),
                self._ledger.structure.step_start(cutter.newest * 3 // 4),
            )
            target = max(target, cutter.coarse_point(min(target + 1, cutter.newest)) if cut else early, needed)
            target = self._ledger.structure.next_step(target, cutter.end)
        if progress.position < needed:
            if done := (yield from self._advance(role, layouts, progress, target)):
                return done
            if not background:
                finder.look_again()  # Another request may have done it.
                progress = yield from best()
        elif background and (cut or first_cut is not None):
            upcoming = self._upcoming(cutter, progress, cut, first_cut or 0)
            if progress.position < upcoming < cutter.newest and finder.cache.peek(finder.key(upcoming)) is None:
                yield from self._advance(role, layouts, progress, upcoming)
        return progress

    def _upcoming(self, cutter: Cutter, progress: Progress, cut: int, first_cut: int) -> int:
        """Where the next cut will fall, for a background job to get there first."""
        upcoming = cutter.coarse_point(min(progress.position + 1, cutter.newest), 0 if cut else first_cut)
        if not progress.is_carried:
            return upcoming
        if progress.position > cutter.coarse_point(cut):
            return 0
        further = cutter.coarse_point(min(upcoming + 1, cutter.newest))
        return min(further, self._ledger.structure.step_start(cutter.newest - 1))

    def _advance(self, role: str, layouts: Layouts, start: Progress, target: int) -> Plan[Progress | None]:
        finder, remaining = (
            self._finders[role],
            chunks(self._kinds[role], layouts, start.position, start.offset, target),
        )
        if not (taken := list(islice(remaining, self._calls_left[role]))):
            return None
        pieces = [Piece(*chunk[:3], finder.filing(chunk, start.is_carried)) for chunk in taken]
        # Requests that race for one stretch must agree on its name, though their logs may end differently.
        stretch = finder.conversation if start.is_carried else finder.key(start.position or taken[0].checked)
        return (yield from self._run(role, digest_of(stretch, start.state, start.offset), start, pieces))

    def _summary_of(self, text: str) -> Plan[str | None]:
        kind, cache = self._kinds["summarizer"], self._finders["summarizer"].cache
        key, calls = f"{kind.name}-message-{digest_of(text)}", self._calls_left[kind.role]
        if (known := (yield from cache.load([key], read_state))) or not calls:
            return known.get(key)
        rest = markup.escaped(shortened(text, calls * kind.chunk_tokens * 4 // 5, "both", self._counter))
        pieces: list[Piece] = []
        while rest and len(pieces) < calls:
            part = first_piece(rest, 0, kind.chunk_tokens, self._counter)
            rest = rest[len(part) :]
            pieces.append(Piece([part], 0, 0, Filing(None)))
        pieces[-1] = pieces[-1]._replace(filing=Filing(key))
        yield from self._run(kind.role, digest_of(key), Progress("", 0), pieces)
        return read_state(cache.peek(key) or "")

    def _run(self, role: str, name: str, start: Progress, pieces: list[Piece]) -> Plan[Progress | None]:
        finder = self._finders[role]
        self._calls_left[role] -= len(pieces)
        job = Job(role, finder.conversation, name, start, pieces)
        return self._jobs.run(job, self._kinds[role], finder.cache, self._settings.background)


def may_carry_state(settings: Settings, counter: Counter, access: StoreAccess) -> Plan[bool]:
    """False if the conversation surely has no summary or profile, which a rolling log would need even if it fits.

    Nothing that is read is kept or sent, so the scope need not be opened.
    """
    if not access.is_named:
        return False
    keys = {latest_key(kind.name): kind.function for kind in _kinds_of(settings, counter).values()}
    if any(access.cache(function).peek(key) for key, function in keys.items()):
        return True
    return access.store is not None and [len(found) for found in (yield from access.ask("load", list(keys)))] != [0]


def _kinds_of(settings: Settings, counter: Counter) -> dict[str, Summary | Profile]:
    return {role: kind(settings, counter) for role, kind in KINDS.items() if getattr(settings, role) is not None}


def _only_carried(finder: Finder, access: StoreAccess) -> Plan[Progress | None]:
    latest = (yield from finder.latest()) if access.is_named else None
    return latest if latest and latest.is_carried else None


def _stubbed_until(layouts: Layouts, layout: Layout) -> int:
    """The end of the last step that is sent with a stub in place of a result, or 0."""
    start = layout.spans[-1][0] if layout.spans else 0
    entries = reversed(layouts.ledger.treatments.entries_in(start, layout.stubs_before))
    return next((layouts.cutter.step_at(entry.position)[1] for entry in entries if entry.stubbed), 0)
