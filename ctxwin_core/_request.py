"""One request on its way through the engine: the fixed order of steps from a log to a window."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._budget import Budget
from ._counter import Counter, is_plain
from ._errors import BudgetError
from ._fates import Fates
from ._layout import Layout, Layouts
from ._ledger import Shape
from ._ledgers import LEDGERS
from ._message import Format, Message, describe
from ._options import WindowOptions
from ._report import Fitted, Report
from ._search import search
from ._template import count_templated
from ._tokenizers import size_of

MAX_MESSAGES = 2_000_000


class Request:
    def __init__(self, options: WindowOptions, counter: Counter, format: Format, messages: Any, tools: Any) -> None:
        self._options, self._counter, self._format = options, counter, format
        self._log = _listed(messages, "messages")
        if len(self._log) > MAX_MESSAGES:
            raise ValueError(f"The log has {len(self._log):,} messages; the limit is {MAX_MESSAGES:,}.")
        self._tools = [] if tools is None else _schemas(tools)
        self._counts_whole = bool(options.get("token_counter") or counter.tokenizer.templated)

    def count(self) -> int:
        if self._counts_whole:
            return self._measure(self._log)
        return self._overhead() + sum(map(self._counter.message, self._described(self._log)))

    def fit(self, budget: Budget, reserve: int, question: str | None) -> Fitted[Any]:
        """`question` follows the window without being part of it. It is fitted with the rest, then taken off."""
        options, counter = self._options, self._counter
        reserved = self._reserved(budget, reserve, question)
        system = self._system()
        history = self._log[len(system) :]
        if question is not None:
            history.append(self._format.question(question or "?"))
        system_tokens = list(map(counter.message, system))
        fixed = sum(system_tokens) + self._overhead()

        with LEDGERS.lend(self._shape(), history, len(system)) as ledger:
            layouts = Layouts(ledger, history, options.get("max_turns"), options.get("keep_first_turns") or 0)
            may_shorten = bool(options.get("shorten_question")) and question is None
            layout, tokens = self._choose(layouts, len(system), fixed, budget, reserved, may_shorten)
            if tokens + reserved > budget.tokens and (self._log or question or self._tools):
                raise self._refusal(layouts, layout, sum(system_tokens), tokens, reserved, budget, question)

            sent = self._log[: len(system)] + layouts.render(layout)
            length = len(self._log) - len(system)
            before = fixed + ledger.given[length]
            if self._counts_whole:
                before = round(before * tokens / max(1, fixed + layout.tokens))
            if question is not None:
                sent.pop()
                asked = round((ledger.full[-1] - ledger.full[-2]) * tokens / max(1, fixed + layout.tokens))
                tokens, reserved = tokens - asked, reserved + asked
            plain = all(map(is_plain, system)) and all(ledger.plain.find(0, *s) < 0 for s in layout.spans)
            report = Report(
                budget=budget.tokens,
                reserved=reserved,
                tokens_before=before,
                tokens_after=tokens,
                messages_before=len(self._log),
                messages_after=len(sent),
                exact=self._is_exact(sent, plain, question),
                counter=self._counter_name(),
                _expand=Fates(layouts, layout, system_tokens, length),
            )
        return Fitted(self._format.export(sent), tokens, budget.left_for_answer(tokens + reserved), report)

    def _reserved(self, budget: Budget, reserve: int, question: str | None) -> int:
        standing = self._options.get("reserve_prompt", budget.default_prompt_reserve if question == "" else 0)
        # A template's framing is not known in advance, and may be longer than OpenAI's.
        framing = self._counter.framing * (2 if self._counts_whole else 1)
        return (standing or 0) + (reserve + framing if reserve else 0)

    def _choose(
        self, layouts: Layouts, lead: int, fixed: int, budget: Budget, reserved: int, may_shorten: bool
    ) -> tuple[Layout, int]:
        def within(room: int) -> Layout:
            return layouts.within(room, budget.tokens, may_shorten)

        def measure(layout: Layout) -> int:
            return self._measure(self._log[:lead] + layouts.render(layout))

        if self._counts_whole:
            return search(within, measure, layouts.uncut, fixed, budget.tokens - reserved)
        layout = within(budget.tokens - reserved - fixed)
        return layout, fixed + layout.tokens

    def _shape(self) -> Shape:
        options = self._options
        return Shape(
            self._format,
            self._counter,
            bool(options.get("drop_tool_steps")),
            options.get("max_message_tokens"),
            bool(options.get("shorten_question")),
            options.get("keep") or "both",
        )

    def _described(self, messages: Iterable[Any]) -> Iterable[Message]:
        return (describe(self._format, message, index) for index, message in enumerate(messages))

    def _system(self) -> list[Message]:
        system = []
        for message in self._described(self._log):
            if message.role != "system":
                break
            system.append(message)
        return system

    def _overhead(self) -> int:
        return self._counter.overhead(self._tools) if self._log or self._tools else 0

    def _measure(self, messages: list[Any]) -> int:
        if not (own := self._options.get("token_counter")):
            return count_templated(self._counter, list(self._described(messages)), self._tools)
        tokens = size_of(own(self._format.export(messages)), "token_counter") if messages else 0
        return tokens + self._counter.tools(self._tools)

    def _is_exact(self, sent: list[Any], plain: bool, question: str | None) -> bool:
        if not self._counts_whole:
            return self._counter.exact and plain and not self._tools
        if "token_counter" in self._options:
            return question is None and not self._tools
        bodies = () if plain else (body for message in self._described(sent) for body in message.bodies)
        return question is None and not any(body.media for body in bodies)

    def _counter_name(self) -> str:
        if "token_counter" in self._options:
            return "your token_counter"
        return f"the chat template of {self._counter.name}" if self._counts_whole else self._counter.name

    def _refusal(
        self,
        layouts: Layouts,
        smallest: Layout,
        system: int,
        tokens: int,
        reserved: int,
        budget: Budget,
        question: str | None,
    ) -> BudgetError:
        at = layouts.cutter.question
        asked = layouts.tokens_at(smallest, at) if at >= 0 else 0
        parts = {
            "system prompt": system,
            "tool schemas": self._counter.tools(self._tools),
            "latest user message": asked,
            "newest step": smallest.tokens - asked,
            "reserved": reserved,
            "framing": self._counter.overhead(()),
        }
        largest = max(parts, key=parts.__getitem__)
        advice = "Raise the budget, or " + _ADVICE[largest]
        if largest == "latest user message" and question is None and not self._options.get("shorten_question"):
            advice += ", or pass shorten_question=True"
        sizes = {name: size for name, size in parts.items() if size}
        return BudgetError(tokens + reserved, budget.tokens, sizes, advice + ".")


_ADVICE = {
    "system prompt": "shorten the system prompt",
    "tool schemas": "bind fewer tools",
    "latest user message": "send a shorter message",
    "newest step": "have the model write less at a time: calls and reasoning cannot be shortened",
    "reserved": "lower reserve_prompt or initial_token_count",
    "framing": "leave out model= if it is not the one in use",
}


def _listed(items: Any, name: str) -> list[Any]:
    if isinstance(items, list):
        return items
    if isinstance(items, (str, bytes, Mapping)) or hasattr(items, "model_dump") or not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list, not {type(items).__name__}.")
    return list(items)


def _schemas(tools: Any) -> Sequence[Mapping[str, Any]]:
    listed = _listed(tools, "tools")
    for index, tool in enumerate(listed):
        if not isinstance(tool, Mapping):
            raise TypeError(f"Tool {index} is {type(tool).__name__}; pass its JSON schema as a dict.")
    return [dict(tool) for tool in listed]
