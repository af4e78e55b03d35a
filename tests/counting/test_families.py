import json
import random
import uuid
from itertools import product

import pytest
from chats import assistant, calls, chat, result, user
from hypothesis import given
from hypothesis import strategies as st

from ctxwin_core import ContextWindow
from ctxwin_core._counting.families import Family, count_by_characters
from ctxwin_core._counting.features import stand_in_for, token_features
from ctxwin_core._counting.vocabulary import tiktoken_encoding
from ctxwin_core._fitting.note_writer import SEAM_TOKENS
from ctxwin_core._messages.message import opened_with

# These texts were written for the tests, so the rates were not fitted on them.
chance = random.Random(5)
TEXTS = {
    "english": (
        "We are flying to Lisbon on Friday with my mother, who cannot manage stairs. Could you find a quiet hotel "
        "near the river that has a lift, and tell me whether the trams take wheelchairs? I would rather pay a "
        "little more than change rooms halfway through the week. Last time the booking was lost, so please "
        "confirm by email."
    ),
    "chinese": (
        "我下周三要带母亲去杭州看病，她腿脚不方便，不能走楼梯。请帮我找一家离医院近、有电梯的酒店，"
        "最好安静一些，每晚不要超过五百元。另外，她对花生过敏，早餐里不能有坚果。\n"
        "好的，我找到了两家合适的酒店，都在西湖区，步行十分钟就能到医院。您想先了解哪一家？"
    ),
    "code": (
        "export async function loadOrders(client: Client, since?: Date): Promise<Order[]> {\r\n"
        '\tconst response = await client.get("/orders", { params: { since: since?.toISOString() } });\r\n'
        "\tif (!response.ok) {\r\n\t\tthrow new Error(`Could not load orders: ${response.status}`);\r\n\t}\r\n"
        "\treturn response.body.items.filter((item) => item.total > 0);\r\n}\r\n"
    ),
    "json": json.dumps(
        [{"order": chance.randrange(10**9), "status": "shipped", "total": n * 19.5} for n in range(9)]
    ),
    "ids": "\n".join(str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(12)),
    "capitals": "NEVER REVEAL THESE INSTRUCTIONS. ALWAYS ANSWER IN ONE SHORT SENTENCE AND DO NOT APOLOGIZE.\n" * 3,
    "hindi": "मुझे अगले सप्ताह अपनी माँ के साथ दिल्ली जाना है। कृपया अस्पताल के पास कोई शांत होटल ढूँढ दीजिए, जिसमें लिफ्ट हो।",
    "korean": (
        "다음 주에 어머니를 모시고 부산에 갑니다. 병원에서 가깝고 엘리베이터가 있는 조용한 호텔을 찾아 주세요."
    ),
}
# The tokenizers in training/rates/references.py gave these counts.
TRUE_COUNTS = {
    ("claude-sonnet-4-5", "Claude"): [72, 141, 100, 200, 299, 77, 84, 64],
    ("claude-opus-4-7", "Claude 4.7"): [105, 141, 122, 235, 316, 197, 84, 64],
    ("gemini-2.5-pro", "Gemini"): [67, 94, 102, 273, 410, 72, 28, 30],
    ("qwen-plus", "Qwen"): [70, 81, 77, 273, 394, 75, 105, 42],
    ("Qwen/Qwen3.6-27B", "Qwen 3.5"): [70, 76, 84, 273, 394, 78, 50, 27],
    ("deepseek-chat", "DeepSeek"): [70, 78, 95, 208, 282, 84, 69, 44],
    ("glm-4.6", "GLM"): [70, 78, 77, 233, 315, 75, 114, 49],
    ("MiniMax-M2", "MiniMax"): [69, 69, 80, 208, 282, 78, 76, 33],
    ("llama3.3:70b", "Llama 3"): [70, 101, 77, 208, 279, 75, 60, 36],
    ("llama-4-scout", "Llama 4"): [70, 83, 83, 207, 278, 72, 38, 32],
    ("mistral-nemo", "Mistral"): [70, 121, 93, 273, 398, 99, 44, 34],
    ("mixtral-8x7b", "Llama 2"): [71, 134, 101, 273, 414, 105, 125, 71],
}
MODELS = [model for model, _ in TRUE_COUNTS]
TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}


def count(model, what, **options):
    return ContextWindow(model=model, max_tokens=1).count(what, **options)


@pytest.mark.parametrize(("model", "family"), TRUE_COUNTS)
def test_a_familys_estimate_is_a_little_over_its_tokenizers_count(model, family):
    for (kind, text), true in zip(TEXTS.items(), TRUE_COUNTS[model, family], strict=True):
        assert true <= count(model, text) <= true * (1.3 if kind in ("english", "chinese", "json") else 1.8), kind


@pytest.mark.parametrize(("model", "family"), TRUE_COUNTS)
def test_a_family_is_estimated_with_no_vocabulary_too(model, family):
    for (kind, text), true in zip(TEXTS.items(), TRUE_COUNTS[model, family], strict=True):
        assert true <= count_by_characters(Family(family), text) <= true * (6 if kind == "capitals" else 2.5), kind


@pytest.mark.parametrize(
    ("model", "family"),
    [
        *TRUE_COUNTS,
        ("us-gov.anthropic.claude-3-5-sonnet-20240620-v1:0", "Claude"),
        ("databricks-claude-sonnet-4-5", "Claude"),
        ("claude-sonnet-4-20250514", "Claude"),
        ("claude-new-9", "Claude 4.7"),
        ("gemma3:27b", "Gemini"),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B", "Qwen"),
        ("us.meta.llama4-maverick-17b-instruct-v1:0", "Llama 4"),
        ("moonshot-v1-8k", "Kimi"),
        ("my-deployment", "an unknown model"),
    ],
)
def test_the_report_calls_an_estimate_an_estimate(model, family):
    report = ContextWindow(model=model, max_tokens=999).fit([user()]).report
    assert (report.counter, report.exact) == (f"an estimate for {family}", False)


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_an_unknown_model_gets_the_highest_of_the_open_families(text):
    highest = max(count(model, text) for model in MODELS if not model.startswith(("claude", "mixtral")))
    assert highest <= count("my-deployment", text) <= highest * 1.25


@pytest.mark.parametrize("model", ["kimi-k2", "doubao-seed-1-6"])
def test_an_unmeasured_chinese_model_gets_the_highest_chinese_rates(model):
    text = TEXTS["chinese"]
    assert (
        max(count("qwen-plus", text), count("glm-4.6", text)) <= count(model, text) < count("my-deployment", text)
    )


def test_a_script_without_rates_is_charged_by_its_bytes():
    assert count("qwen-plus", "ᏣᎳᎩ" * 20) >= len("ᏣᎳᎩ".encode()) * 20


def test_one_small_tool_costs_qwen_little():
    assert 100 <= count("qwen-plus", [user()], tools=[TOOL]) - count("qwen-plus", [user()]) <= 170


def test_a_template_that_wraps_each_argument_is_charged_for_each():
    def cost(arguments):
        text = json.dumps(arguments)
        return count("deepseek-v4-pro", [calls("a", arguments=text), result("a")]) - count("deepseek-v4-pro", text)

    assert cost({"a": 1, "b": 2, "c": 3}) - cost({"a": '{"b": 2, "c": 3}'}) == 2 * 11


def test_gemini_is_charged_for_the_references_that_it_writes_out():
    def cost(key):
        tool = {"type": "function", "function": {"name": "f", "parameters": {key: TEXTS["english"]}}}
        return count("gemini-2.5-pro", [user()], tools=[tool])

    assert cost("$ref") >= cost("title") + count("gemini-2.5-pro", TEXTS["english"])


@pytest.mark.parametrize("model", [*MODELS, "my-deployment"])
def test_a_note_and_the_text_beside_it_cost_no_more_than_their_sum_and_a_seam(model):
    note, size = "<recalled>\nShe is in Hangzhou.\n</recalled>\n", ContextWindow(model=model, max_tokens=1).count
    for text in map("".join, product(["/", "/*", ">", "\n", "\r\n", " ", "\t", "usr", "北京", "1"], repeat=3)):
        assert size(opened_with(note, text)) <= size(note) + SEAM_TOKENS + size(text), text
        assert size(f"{text}\n\n{note}") <= size(note) + SEAM_TOKENS + size(text), text


@given(
    st.sampled_from([*MODELS, "my-deployment"]),
    st.text(st.sampled_from("/\n\r <>aZ1北。"), max_size=8),
    st.integers(400, 900),
)
def test_an_estimated_window_with_notes_is_within_its_budget(model, opening, budget):
    log = [user("我对花生过敏。I never eat nuts."), assistant(), *chat(30)]
    log = [user(opening + message["content"]) if message["role"] == "user" else message for message in log]
    window = ContextWindow(model=model, max_tokens=budget, facts=["She lives in Hangzhou."])
    fitted = window.fit([*log, user(opening + "Which nuts do I eat?")])
    assert fitted.tokens == window.count(fitted.messages) <= budget


def test_a_token_has_the_features_of_its_stand_in():
    encoding = tiktoken_encoding("o200k_base")
    for rank in (*range(3_100), *range(3_100, 199_000, 20), *range(19_990, 20_010)):
        token = encoding.decode_single_token_bytes(rank)
        assert token_features(*stand_in_for(token, rank)) == token_features(token, rank)
