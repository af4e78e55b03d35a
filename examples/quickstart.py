"""A long chat through a LangChain chain and a LlamaIndex chat engine. It needs no key and no network."""

from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from llama_index.core.chat_engine import SimpleChatEngine
from llama_index.core.llms import ChatMessage, MockLLM

from ctxwin_langchain import ContextTrimmer
from ctxwin_llamaindex import ContextWindowMemory

SYSTEM = "You are a travel assistant."
QUESTION = "Where should we have dinner tonight?"
HISTORY = [
    message
    for day in range(1, 201)
    for message in (
        {"role": "user", "content": f"What is worth seeing on day {day}? 第{day}天去哪里玩？"},
        {"role": "assistant", "content": f"On day {day}, walk along the river and then visit the old market."},
    )
]
HISTORY[2] = {"role": "user", "content": "I'm allergic to peanuts. 我不吃香菜。"}
HISTORY[41] = {"role": "assistant", "content": "For dinner, the noodle house by the market is the best."}


def through_langchain() -> None:
    prompt = ChatPromptTemplate([("system", SYSTEM), ("placeholder", "{history}"), ("human", "{question}")])
    llm = FakeListChatModel(responses=["Try the noodle house by the market."])  # any chat model
    chain = prompt | ContextTrimmer(max_tokens=1000, on_fit=print) | llm
    print("Answer:", chain.invoke({"history": HISTORY, "question": QUESTION}).content)


def through_llamaindex() -> None:
    history = [ChatMessage(**message) for message in HISTORY]
    memory = ContextWindowMemory.from_defaults(chat_history=history, token_limit=1000, on_fit=print)
    engine = SimpleChatEngine.from_defaults(llm=MockLLM(max_tokens=4), memory=memory, system_prompt=SYSTEM)
    print("Answer:", engine.chat(QUESTION))
    print(f"The store still holds all {len(memory.get_all())} messages.")


if __name__ == "__main__":
    print("LangChain chain")
    through_langchain()
    print("\nLlamaIndex chat engine")
    through_llamaindex()
