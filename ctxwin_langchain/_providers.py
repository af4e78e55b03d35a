"""What a request to one provider's client needs once it has been fitted."""

from __future__ import annotations

from typing import Any

from langchain.agents.middleware.types import ModelRequest

from ctxwin_core import Fitted
from ctxwin_core.agents import BETA, with_drop_block

_MOST_BREAKPOINTS = 4


def is_anthropic(model: Any) -> bool:
    return "anthropic" in model._llm_type and hasattr(model, "betas")


def with_dropped_blocks(request: ModelRequest[Any]) -> ModelRequest[Any]:
    model: Any = request.model
    if not is_anthropic(model):
        return request
    betas = list(dict.fromkeys([*(_setting(request, "betas") or ()), BETA]))
    # The model's own `thinking` wins over a call's, and a call's `betas` over the model's.
    thinking = with_drop_block(model.thinking or _setting(request, "thinking"))
    settings = {**request.model_settings, "betas": betas}
    return request.override(model=model.model_copy(update={"thinking": thinking}), model_settings=settings)


def with_cache_breakpoint(request: ModelRequest[Any], fitted: Fitted[Any]) -> list[Any]:
    """Under explicit caching, a breakpoint after the recall note never hits, so one goes on the message before."""
    messages = fitted.messages
    if not 0 < fitted.stable < len(messages):
        return messages
    marks = [block["cache_control"] for m in messages for block in _blocks(m) if "cache_control" in block]
    marks += [
        extras["cache_control"]
        for t in request.tools
        if "cache_control" in (extras := getattr(t, "extras", None) or {})
    ]
    marks += filter(None, [_setting(request, "cache_control")])
    if marks and len(marks) < _MOST_BREAKPOINTS:
        mark = {"cache_control": marks[-1]}
    elif _setting(request, "prompt_cache_options"):
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    else:
        return messages
    for at in reversed(range(fitted.stable)):
        if (blocks := _blocks(messages[at])) and blocks[-1].get("type") == "text":
            marked = messages[at].model_copy(update={"content": [*blocks[:-1], {**blocks[-1], **mark}]})
            return [*messages[:at], marked, *messages[at + 1 :]]
    return messages


def _setting(request: ModelRequest[Any], name: str) -> Any:
    model = request.model
    return (
        request.model_settings.get(name)
        or getattr(model, name, None)
        or getattr(model, "model_kwargs", {}).get(name)
    )


def _blocks(message: Any) -> list[dict[str, Any]]:
    content = message.content if isinstance(message.content, list) else [message.content]
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in content if block]
