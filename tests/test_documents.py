import asyncio

import pytest
from chats import words
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from llama_index.core import Document as IndexedDocument
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import MockLLM
from llama_index.core.schema import MetadataMode, NodeWithScore, TextNode

from ctxwin_core import BudgetError, ContextWindow, DocumentWindow
from ctxwin_langchain import ContextDocumentCompressor
from ctxwin_llamaindex import ContextNodePostprocessor

count = ContextWindow(max_tokens=1).count
TEXTS = [f"Passage {n}: {words(20, n)}" for n in range(6)]
POLICY = (
    "Alice may return any unopened item within 30 days of delivery for a full refund to the original payment "
    "method, provided that the receipt is included and the seal is intact."
)


def kept(texts, scores=None, query="q", **options):
    return [at for at, _ in DocumentWindow(**{"max_tokens": 1000, **options}).fit(query, texts, scores=scores)]


def test_the_strongest_are_at_the_ends():
    assert kept(TEXTS) == [0, 2, 4, 5, 3, 1]
    assert kept(TEXTS, [0.1, None, 0.9, float("nan"), 0.5, 0.7], top_k=4) == [2, 4, 0, 5]
    assert kept([]) == kept([" "]) == []


def test_a_reranker_overrules_the_scores_and_its_failure_does_not(caplog):
    assert kept(
        TEXTS, range(6), top_k=1, reranker=lambda query, texts: [query in t for t in texts], query="2:"
    ) == [2]
    assert kept(TEXTS, range(6), top_k=1, reranker=lambda query, texts: [1]) == [5]
    assert "reranker failed" in caplog.text


@given(
    st.lists(st.text(max_size=60) | st.builds(words, st.integers(1, 200), st.integers(0, 9))), st.integers(20, 300)
)
def test_the_joined_passages_fit(texts, budget):
    chosen = DocumentWindow(max_tokens=budget).fit("", texts)
    assert count("\n\n".join(text for _, text in chosen)) <= budget
    assert all(text == texts[at] for at, text in chosen[1:])


def test_a_passage_that_does_not_fit_gives_way_unless_it_is_the_best():
    assert kept([TEXTS[0], words(200), TEXTS[1]], max_tokens=100) == [0, 2]
    assert "characters omitted" in DocumentWindow(max_tokens=100).fit("", [words(200), TEXTS[0]])[0].text
    with pytest.raises(BudgetError, match="best passage"):
        kept([words(200)], max_tokens=100, lossless=True)


@pytest.mark.parametrize(
    ("other", "is_repeat"),
    [
        (POLICY, True),
        (POLICY.upper(), True),
        (POLICY.replace("the ", "").replace(",", ""), True),
        (f"{POLICY} (copy)", True),
        (f"{POLICY} Not true.", False),
        (POLICY.replace("unopened", "opened"), False),
        (POLICY.replace("within", "after"), False),
        (POLICY.replace("30", "-30"), False),
        (POLICY.replace("receipt", "x").replace("seal", "receipt").replace(" x ", " seal "), False),
        (POLICY.replace("30", "60"), False),
        (POLICY.replace("may", "may not"), False),
        (POLICY.replace("Alice", "Bob"), False),
    ],
)
def test_a_near_duplicate_goes_unless_a_word_differs(other, is_repeat):
    assert kept([POLICY, other]) == ([0] if is_repeat else [0, 1])
    assert kept([POLICY, other], lossless=True) == ([0] if other == POLICY else [0, 1])


def test_chinese_and_terse_passages():
    said = "未拆封的商品可以在收货后七天内退货，退款将按照原来的支付方式退回，请保留收据并确保封条完好。"
    assert kept([said, said.replace("，", ","), said.replace("天", "周"), "No.", "++"]) == [0, 3, 4, 2]
    assert kept(["5 MB", "5 Mb"]) == kept(["Ann pays Bo", "Bo pays Ann"]) == [0, 1]


def test_an_embedder_finds_a_paraphrase(minilm):
    class MiniLM(Embeddings):
        embed_documents = staticmethod(minilm)
        embed_query = None

    texts = [
        "To reset your password, open the settings page and choose the security tab.",
        "You can reset your password by opening settings and selecting the security tab.",
        "To delete your account, open the settings page and choose the privacy tab.",
    ]
    assert kept(texts) == [0, 2, 1]
    assert kept([POLICY, POLICY.replace("unopened", "opened")], embedder=minilm) == [0, 1]
    compressor = ContextDocumentCompressor(max_tokens=500, embedder=MiniLM())
    documents = list(map(Document, texts))
    assert asyncio.run(compressor.acompress_documents(documents, "q")) == [documents[0], documents[2]]


def test_langchain_gets_its_own_documents_back():
    documents = [Document(text, metadata={"relevance_score": n}) for n, text in enumerate(TEXTS)]
    chosen = ContextDocumentCompressor(max_tokens=500, top_k=3).compress_documents(documents, "q")
    assert list(map(id, chosen)) == [id(documents[at]) for at in (5, 3, 4)]
    large = Document(words(500), id="a", metadata={"source": "x"})
    (short,) = ContextDocumentCompressor(max_tokens=50).compress_documents([large], "q")
    assert (short.id, short.metadata, large.page_content) == ("a", {"source": "x"}, words(500))
    assert count(short.page_content) <= 50


def test_llamaindex_counts_the_metadata_that_the_llm_sees():
    node = TextNode(text=words(500), metadata={"source": words(30)})
    postprocessor = ContextNodePostprocessor(max_tokens=100)
    (short,) = asyncio.run(postprocessor.apostprocess_nodes([NodeWithScore(node=node, score=0.5)]))
    assert 80 < count(short.get_content(MetadataMode.LLM)) <= 100
    assert (short.node_id, short.score, node.text) == (node.node_id, 0.5, words(500))


def test_one_text_from_two_sources_is_a_repeat_unless_the_question_tells_them_apart():
    nodes = [
        NodeWithScore(node=TextNode(text="Two years.", metadata={"item": item})) for item in ("pan", "toaster")
    ]
    postprocess = ContextNodePostprocessor(max_tokens=100).postprocess_nodes
    assert postprocess(nodes, query_str="How long is the warranty?") == nodes[:1]
    assert postprocess(nodes, query_str="And for the toaster?") == nodes


def test_a_query_engine_sends_only_what_was_chosen():
    documents = [IndexedDocument(text=text) for text in [*TEXTS, *TEXTS]]
    index = VectorStoreIndex.from_documents(documents, embed_model=MockEmbedding(embed_dim=4))
    postprocessor = ContextNodePostprocessor(max_tokens=110)
    engine = index.as_query_engine(MockLLM(), similarity_top_k=12, node_postprocessors=[postprocessor])
    response = engine.query("Which?")
    assert len({node.text for node in response.source_nodes}) == str(response).count("Passage") == 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: DocumentWindow(), "max_tokens must be a whole number"),
        (lambda: DocumentWindow(max_tokens=9, top_n=3), "Unknown option 'top_n'"),
        (lambda: DocumentWindow(max_tokens=9, similarity=2), "similarity must be"),
        (lambda: kept("one text"), "texts must be a list"),
        (lambda: kept([None]), "Item 0 of texts is NoneType"),
        (lambda: kept(TEXTS, [1]), "one item for each"),
        (lambda: kept(["a"] * 10_001), "the limit is 10,000"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
