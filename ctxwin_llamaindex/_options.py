"""LlamaIndex's models and embeddings as the plain functions that the core's options take."""

from __future__ import annotations

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.llms.llm import LLM

from ctxwin_core import ContextWindow, WindowOptions, profile_extractor
from ctxwin_core.formats import Hook


def window_from(base: ContextWindow | None, given: WindowOptions) -> ContextWindow:
    options = given.copy()
    if isinstance(embedder := options.get("embedder"), BaseEmbedding):
        options["embedder"] = _embedder(embedder)
    if isinstance(extractor := options.get("extractor"), LLM):
        options["extractor"] = profile_extractor(_completion(extractor))
    return ContextWindow(base, **options)


def _embedder(model: BaseEmbedding) -> Hook:
    async def aembed_query(texts: list[str]) -> list[list[float]]:
        return [await model.aget_query_embedding(texts[0])]

    query = Hook(model, lambda texts: [model.get_query_embedding(texts[0])], aembed_query)
    return Hook(model, model.get_text_embedding_batch, model.aget_text_embedding_batch, query)


def _completion(llm: LLM) -> Hook:
    async def acomplete(prompt: str) -> str:
        return (await llm.acomplete(prompt)).text

    return Hook(llm, lambda prompt: llm.complete(prompt).text, acomplete)
