"""LlamaIndex's models, embeddings and stores as the plain values that the core's options take."""

from __future__ import annotations

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.llms.llm import LLM
from llama_index.core.storage.kvstore.types import BaseKVStore

from ctxwin_core import ContextWindow, WindowOptions, profile_extractor
from ctxwin_core.formats import Hook

from ._stores import KeyValueMemo


def window_from(base: ContextWindow | None, given: WindowOptions) -> ContextWindow:
    options = given.copy()
    if isinstance(embedder := options.get("embedder"), BaseEmbedding):
        options["embedder"] = _embedder(embedder)
    if isinstance(extractor := options.get("extractor"), LLM):
        options["extractor"] = profile_extractor(_completion(extractor))
    if isinstance(summarizer := options.get("summarizer"), LLM):
        options["summarizer"] = _completion(summarizer)
    if isinstance(memo := options.get("memo"), BaseKVStore):
        options["memo"] = KeyValueMemo(memo)
    return ContextWindow(base, **options)


def _embedder(model: BaseEmbedding) -> Hook:
    async def aembed_query(texts: list[str]) -> list[list[float]]:
        return [await model.aget_query_embedding(texts[0])]

    query = Hook(model, lambda texts: [model.get_query_embedding(texts[0])], aembed_query)
    return Hook(model, model.get_text_embedding_batch, model.aget_text_embedding_batch, query)


def _completion(llm: LLM) -> Hook:
    """Through `chat`, which applies a chat model's template and which any LLM has."""

    async def acomplete(prompt: str) -> str:
        return (await llm.achat([ChatMessage(prompt)])).message.content or ""

    return Hook(llm, lambda prompt: llm.chat([ChatMessage(prompt)]).message.content or "", acomplete)
