"""LangChain's models, embeddings and stores as the plain values that the core's options take."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.runnables import Runnable, RunnableConfig

from ctxwin_core import profile_extractor
from ctxwin_core.formats import BadReplyError, Hook

from ._stores import memo_from

_CUT_SHORT = ("length", "max_tokens", "content_filter", "refusal")


def translated(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given)
    if isinstance(embedder := options.get("embedder"), Embeddings):
        options["embedder"] = _embedder(embedder)
    if isinstance(extractor := options.get("extractor"), Runnable):
        options["extractor"] = profile_extractor(_completion(extractor))
    if isinstance(summarizer := options.get("summarizer"), Runnable):
        options["summarizer"] = _completion(summarizer)
    if "memo" in options:
        options["memo"] = memo_from(options["memo"])
    if (counter := options.get("token_counter")) is not None:
        options["token_counter"] = _token_counter(counter)
    return options


def scope_in(config: RunnableConfig | None) -> str | None:
    """The id that LangGraph or `RunnableWithMessageHistory` has for the conversation."""
    configurable = (config or {}).get("configurable", {})
    scope = configurable.get("thread_id", configurable.get("session_id"))
    return None if scope is None else str(scope)


def _embedder(embeddings: Embeddings) -> Hook:
    async def aembed_query(texts: list[str]) -> list[list[float]]:
        return [await embeddings.aembed_query(texts[0])]

    query = Hook(embeddings, lambda texts: [embeddings.embed_query(texts[0])], aembed_query)
    return Hook(embeddings, embeddings.embed_documents, embeddings.aembed_documents, query)


def _completion(model: Runnable[Any, Any]) -> Hook:
    # LangGraph keeps a call with this tag out of the user's stream; tracing still sees it.
    config: RunnableConfig = {"tags": ["nostream"]}

    async def acomplete(prompt: str) -> str:
        return _text_of(await model.ainvoke(prompt, config))

    return Hook(model, lambda prompt: _text_of(model.invoke(prompt, config)), acomplete)


def _text_of(reply: Any) -> str:
    metadata = getattr(reply, "response_metadata", {})
    if str(metadata.get("finish_reason") or metadata.get("stop_reason")).lower() in _CUT_SHORT:
        raise BadReplyError("the model stopped before the end of its reply")
    if not isinstance(text := getattr(reply, "text", reply), str):
        raise BadReplyError("it must give a message or text")
    return str(text)


def _token_counter(counter: Any) -> Any:
    """`trim_messages` also takes a model, "approximate", and a function annotated as taking one message."""
    if counter == "approximate":
        return count_tokens_approximately
    if isinstance(counter, BaseLanguageModel):
        return counter.get_num_tokens_from_messages
    if inspect.isfunction(counter):
        first = next(iter(inspect.signature(counter).parameters.values()), None)
        if first and getattr(first.annotation, "__name__", first.annotation) == "BaseMessage":
            return functools.partial(_summed, counter)
    return counter


def _summed(counter: Any, messages: list[Any]) -> int:
    return sum(map(counter, messages))
