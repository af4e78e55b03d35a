"""A real small model as the summarizer, through each framework.

pip install ".[langchain,llamaindex]" torch langchain-huggingface llama-index-llms-huggingface
python examples/local_summarizer.py
"""

from langchain_huggingface import ChatHuggingFace, HuggingFacePipeline
from llama_index.core.llms import ChatMessage
from llama_index.llms.huggingface import HuggingFaceLLM

from ctxwin_langchain import ContextTrimmer
from ctxwin_llamaindex import ContextWindowMemory

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CITIES = "Rome Florence Venice Milan Turin Genoa Naples Bari Palermo Verona Bologna Pisa".split()
LOG = [
    {"role": role, "content": content}
    for day, city in enumerate(CITIES * 2, 1)
    for role, content in (
        ("user", f"Book day {day} in {city}."),
        ("assistant", f"Day {day}: a hotel in {city} is booked."),
    )
] + [{"role": "user", "content": "What have we planned?"}]
OPTIONS = {"max_tokens": 500, "summary_tokens": 100, "tokenizer": MODEL, "summarizer_timeout": 300}


def show(framework, report):
    print(f"{framework}: {report.summary()}", *report.problems, sep="\n")
    print(*(quote.text for quote in report.quotes if quote.kind == "summary"), end="\n\n")


if __name__ == "__main__":
    generation = {"max_new_tokens": 80, "do_sample": False, "return_full_text": False}
    llm = ChatHuggingFace(
        llm=HuggingFacePipeline.from_model_id(MODEL, "text-generation", pipeline_kwargs=generation)
    )
    show("LangChain", ContextTrimmer(summarizer=llm, **OPTIONS).fit(LOG).report)

    llm = HuggingFaceLLM(model_name=MODEL, tokenizer_name=MODEL, max_new_tokens=80, is_chat_model=True)
    memory = ContextWindowMemory.from_defaults(
        [ChatMessage(**message) for message in LOG], summarizer=llm, **OPTIONS
    )
    show("LlamaIndex", memory.fit().report)
