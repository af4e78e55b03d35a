"""One process's share of an agent's thread, for `test_middleware`: it prints what its models were sent."""

import json
import sys

from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.sqlite import SqliteSaver

from ctxwin_langchain import ContextWindowMiddleware

summarized, sent = [], []


class Prompts(BaseCallbackHandler):
    def on_chat_model_start(self, serialized, messages, **kwargs):
        sent.append([message.text for message in messages[0]])


def summarize(prompt):
    summarized.append(prompt)
    return f"Digest of {len(prompt)}."


if __name__ == "__main__":
    path, config, questions = json.loads(sys.stdin.read())
    with SqliteSaver.from_conn_string(path) as saver:
        middleware = ContextWindowMiddleware(max_tokens=1000, summarizer=summarize, recall=False)
        model = FakeListChatModel(responses=["Noted"], callbacks=[Prompts()])
        agent = create_agent(model, middleware=[middleware], checkpointer=saver)
        for question in questions:
            agent.invoke({"messages": [question]}, config)
        print(json.dumps({"sent": sent, "summarized": summarized, "config": agent.get_state(config).config}))
