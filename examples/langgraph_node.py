"""ContextTrimmer in a plain LangGraph node. The graph's state keeps every message; the model sees a window."""

from langchain_core.language_models import FakeListChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from ctxwin_langchain import ContextTrimmer

reports = []
model = ContextTrimmer(max_tokens=500, on_fit=reports.append) | FakeListChatModel(responses=["Noted."])  # any model


def reply(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([("system", "Be brief."), *state["messages"]])]}


graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    for text in ["I'm allergic to peanuts.", *(f"Tell me about day {day}." for day in range(60))]:
        state = graph.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "mei"}})
    print(f"The state has {len(state['messages'])} messages.\n{reports[-1]}")
