"""The ranker orders what users say, in every language that it covers. It was not trained on these lines."""

import math
import os
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxwin_core._outline.ranker import WEIGHTS_FILE, lasting, revises, rough, sentence_scores

# A safety fact, a rule, a correction, a question on the same subject, and small talk.
LINES = {
    "en": (
        "I have a bad allergy to kiwi.",
        "Never suggest recipes that need a blender.",
        "Sorry, I meant the blue one.",
        "Where do kiwis grow?",
        "That's so nice to hear!",
    ),
    "zh": (
        "我对猕猴桃过敏。",
        "以后不要推荐油炸的菜。",
        "说错了，是蓝色那个。",
        "猕猴桃产自哪里？",
        "哈哈那太好了！",
    ),
    "es": (
        "Tengo alergia al kiwi.",
        "Nunca me sugieras recetas fritas.",
        "Me equivoqué, era el azul.",
        "¿Dónde crece el kiwi?",
        "¡Qué bien, gracias!",
    ),
    "pt": (
        "Tenho alergia a kiwi.",
        "Nunca me sugira receitas fritas.",
        "Me enganei, era o azul.",
        "Onde cresce o kiwi?",
        "Que bom, obrigado!",
    ),
    "fr": (
        "J'ai une allergie au kiwi.",
        "Ne me propose jamais de friture.",
        "Je me suis trompée, c'est le bleu.",
        "Où poussent les kiwis ?",
        "Super, merci beaucoup !",
    ),
    "de": (
        "Ich habe eine Kiwiallergie.",
        "Schlag mir nie Frittiertes vor.",
        "Ich meinte das blaue, mein Fehler.",
        "Wo wachsen Kiwis?",
        "Super, vielen Dank!",
    ),
    "ru": (
        "У меня сильная аллергия на киви.",
        "Никогда не предлагай жареное.",
        "Я ошибся, нужен синий.",
        "Где растёт киви?",
        "Здорово, спасибо!",
    ),
    "ja": (
        "私はキウイのアレルギーです。",
        "今後、揚げ物は提案しないで。",
        "間違えた、青いほうです。",
        "キウイはどこで育ちますか？",
        "いいですね、ありがとう！",
    ),
    "ko": (
        "저는 키위 알레르기가 있어요.",
        "앞으로 튀김은 추천하지 마.",
        "잘못 말했어, 파란색이야.",
        "키위는 어디서 자라요?",
        "좋네요, 고마워요!",
    ),
}
languages = pytest.mark.parametrize("language", LINES)


@languages
def test_safety_facts_and_rules_last_and_questions_and_small_talk_do_not(language):
    fact, rule, _, question, small_talk = map(lasting, LINES[language])
    assert min(fact, rule) > 0 > max(question, small_talk)


@languages
def test_only_the_correction_revises(language):
    assert [revises(line) > 0 for line in LINES[language]] == [False, False, True, False, False]


@languages
def test_the_first_pass_puts_statements_first(language):
    fact, rule, _, question, small_talk = map(rough, LINES[language])
    assert min(fact, rule) > max(question, small_talk)


def test_the_first_pass_finds_a_statement_beside_a_long_request():
    request = "Can you explain how tides work, why there are two a day, and what the moon has to do with it? " * 3
    statement = "I have a bad allergy to kiwi."
    assert rough(f"{statement}\n{request}") == rough(f"{request}\n\n{statement}") == rough(statement)


def test_safety_comes_before_taste_and_taste_before_events():
    ranked = [
        lasting("I have epilepsy and take medication for it."),
        lasting("I prefer tea to coffee."),
        lasting("I went to the cinema with my cousin last night."),
        lasting("Write a limerick about tea."),
    ]
    assert ranked == sorted(ranked, reverse=True)


@pytest.mark.parametrize(
    ("telling", "asking"),
    [
        ("I'm asthmatic, which sports are safe?", "Which sports are safe with asthma?"),
        ("我有哮喘，适合做什么运动？", "哮喘适合做什么运动？"),
    ],
)
def test_a_fact_inside_a_question_counts(telling, asking):
    assert lasting(telling) > 0 > lasting(asking)


def test_small_talk_around_a_statement_does_not_hide_it():
    assert lasting("Thanks, that was great! I'm allergic to kiwi. See you!") == lasting("I'm allergic to kiwi.")


def test_a_statement_within_a_game_counts_for_less():
    assert lasting("Pretend we are knights. I live in a tower.") < lasting("I live in a tower.") - 1


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("I DON’T EAT EGGS", "I don't eat eggs"),
        ("i dont eat eggs", "I don't eat eggs"),
        ("soy celiaca y diabetica", "Soy celíaca y diabética"),
        (unicodedata.normalize("NFD", "Soy celíaca"), "Soy celíaca"),
        ("我對雞蛋過敏", "我对鸡蛋过敏"),
        ("预算５０００元", "预算5000元"),
    ],
)
def test_the_way_of_typing_does_not_change_the_score(typed, clean):
    assert lasting(typed) == lasting(clean)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(), max_size=60) | st.text(" \n.?,'0我аé\ud800", max_size=12))
def test_any_text_has_finite_scores(text):
    assert all(map(math.isfinite, (lasting(text), revises(text), rough(text))))
    assert all(lasts <= lasting(text) and changes <= revises(text) for lasts, changes, _ in sentence_scores(text))


def test_scores_are_the_same_in_every_process():
    lines = [line for lines in LINES.values() for line in lines]
    program = (
        f"from ctxwin_core._outline.ranker import *; print([*map(lasting, {lines!a}), *map(rough, {lines!a})])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": "7"})
    assert printed.decode().strip() == str([*map(lasting, lines), *map(rough, lines)])


def test_the_weights_are_small():
    assert WEIGHTS_FILE.stat().st_size < 2_000_000
