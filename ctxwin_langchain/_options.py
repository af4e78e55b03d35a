"""LangChain's models and embeddings as the plain functions that the core's options take."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableConfig

from ctxwin_core import ContextWindow, WindowOptions, profile_extractor
from ctxwin_core.formats import Hook


def window_from(base: ContextWindow | None, given: WindowOptions) -> ContextWindow:
    options = given.copy()
    if isinstance(embedder := options.get("embedder"), Embeddings):
        options["embedder"] = _embedder(embedder)
    if isinstance(extractor := options.get("extractor"), Runnable):
        options["extractor"] = profile_extractor(_completion(extractor))
    if (counter := options.get("token_counter")) is not None:
        options["token_counter"] = _token_counter(counter)
    return ContextWindow(base, **options)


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
    return str(getattr(reply, "text", reply))


def _token_counter(counter: Any) -> Any:
    """`trim_messages` also takes a model, and a function that is annotated as taking one message."""
    if isinstance(counter, BaseLanguageModel):
        return counter.get_num_tokens_from_messages
    if inspect.isfunction(counter):
        first = next(iter(inspect.signature(counter).parameters.values()), None)
        if first and getattr(first.annotation, "__name__", first.annotation) == "BaseMessage":
            return functools.partial(_summed, counter)
    return counter


def _summed(counter: Any, messages: list[Any]) -> int:
    return sum(map(counter, messages))
