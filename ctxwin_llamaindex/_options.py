"""LlamaIndex's models, embeddings and stores as the plain values that the core's options take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.constants import DEFAULT_CHUNK_SIZE, DEFAULT_NUM_OUTPUTS, DEFAULT_SIMILARITY_TOP_K
from llama_index.core.llms.llm import LLM
from llama_index.core.memory.chat_memory_buffer import DEFAULT_TOKEN_LIMIT, DEFAULT_TOKEN_LIMIT_RATIO
from llama_index.core.storage.kvstore.types import BaseKVStore

from ctxwin_core import ContextWindow, WindowOptions, profile_extractor
from ctxwin_core.formats import Hook

from ._stores import KeyValueMemo

# A default retrieval, with its template and a system prompt.
_RETRIEVED_TOKENS = DEFAULT_SIMILARITY_TOP_K * DEFAULT_CHUNK_SIZE + 768


def translated(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given)
    if isinstance(embedder := options.get("embedder"), BaseEmbedding):
        options["embedder"] = _embedder(embedder)
    if isinstance(extractor := options.get("extractor"), LLM):
        options["extractor"] = profile_extractor(_completion(extractor))
    if isinstance(summarizer := options.get("summarizer"), LLM):
        options["summarizer"] = _completion(summarizer)
    if isinstance(memo := options.get("memo"), BaseKVStore):
        options["memo"] = KeyValueMemo(memo)
    return options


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


def defaults_for(llm: LLM | None, named: set[str]) -> WindowOptions:
    """The options that `llm` implies, given the names of those that the user set."""
    has_limit = bool(named & {"token_limit", "max_tokens", "context_window"})
    if llm is None:
        return {} if has_limit or "model" in named else {"max_tokens": DEFAULT_TOKEN_LIMIT}
    metadata = llm.metadata
    defaults: WindowOptions = {"model": None if metadata.model_name == "unknown" else metadata.model_name}
    size = metadata.context_window
    if not has_limit or named & {"reserve_output", "window_share"}:
        defaults["context_window"] = size
    if not has_limit and not named & {"reserve_output", "window_share"}:
        defaults["max_tokens"] = int(size * DEFAULT_TOKEN_LIMIT_RATIO)
    if not has_limit and metadata.num_output > size * (1 - DEFAULT_TOKEN_LIMIT_RATIO):
        defaults["reserve_output"] = metadata.num_output
    return defaults


def room_for_retrieval(window: ContextWindow) -> int:
    """What to keep free for a context engine, which never says how much it adds, if the limit came from an LLM."""
    options = window.options
    size = options.get("context_window") or 0
    if options.get("max_tokens") != int(size * DEFAULT_TOKEN_LIMIT_RATIO) or "reserve_prompt" in options:
        return 0
    left = size - (options.get("reserve_output") or DEFAULT_NUM_OUTPUTS) - _RETRIEVED_TOKENS
    return max(0, window.budget - max(left, size // 5))
