"""A secret comes back to a question that asks for its value, and to no other."""

import pytest
from chats import assistant, chat, text, user

from ctxwin_core import ContextWindow
from ctxwin_core._recall.credentials import without_secrets
from ctxwin_core._recall.query import query_for

CARD, CODE, PASSWORD, KEY = "4111 1111 1111 1111", "737", "Sunflower88", "sk-" + "a1B2c3D4" * 4
SAID = [
    [f"my card is {CARD} cvv {CODE}", f"my password is {PASSWORD}", f"the API token is {KEY}"],
    [f"卡号{CARD}，背面三位是{CODE}", f"密码是{PASSWORD}", f"密钥是{KEY}"],
    [f"{CARD} {CODE}", f"PGPASSWORD={PASSWORD} psql", KEY],
]
ASKING = {
    "what was my card number?": {CARD},
    "What's my credit card number and CVV?": {CARD, CODE},
    "what was the security code?": {CODE},
    "Charge the card I gave you.": {CARD, CODE},
    "Which card did I give you?": {CARD},
    "remind me of the API key": {KEY},
    "use the token I gave you": {KEY},
    "Can you call the billing API with my key?": {KEY},
    "I forgot my password, what was it?": {PASSWORD},
    "Do you remember what my password is?": {PASSWORD},
    "my password?": {PASSWORD},
    "Log in with my password and check the order": {PASSWORD},
    "我的卡号是多少？": {CARD},
    "我的银行卡号是多少": {CARD},
    "背面三位是多少来着": {CODE},
    "我的密码是什么？": {PASSWORD},
    "把密码再发我一遍": {PASSWORD},
    "告诉我之前的密钥": {KEY},
    "用我给你的令牌调用接口": {KEY},
    "¿Cuál es mi contraseña?": {PASSWORD},
    "Wie lautet mein Passwort?": {PASSWORD},
    "Какой у меня пароль?": {PASSWORD},
    "パスワードを教えて": {PASSWORD},
}
MENTIONING = [
    "do you take card payments?",
    "can I pay by card?",
    "Can I use my card abroad?",
    "Which card do you accept?",
    "What is the best card for travel?",
    "What was my card payment for?",
    "Why was my card declined?",
    "my card was charged twice",
    "my wifi password doesn't work on the smart lamp",
    "I can't log in with my password",
    "What are the password rules?",
    "What is wrong with my password?",
    "Please reset my password",
    "Tell me how to change my password",
    "I need my password reset",
    "The token I gave you earlier has expired",
    "Don't use the key I gave you",
    "你们支持信用卡吗？",
    "可以用我的信用卡吗？",
    "我的信用卡为什么被拒了？",
    "我的wifi密码在台灯上用不了",
    "密码规则是什么？",
    "怎么修改我的密码？",
    "给我重置密码",
    "不要用我之前的密钥",
]


@pytest.mark.parametrize("question", [*ASKING, *MENTIONING])
def test_only_the_value_that_is_asked_for_is_shown(question):
    for messages in SAID:
        shown = str([without_secrets(query_for(question), said, 0, len(said)) for said in messages])
        assert {secret for secret in (CARD, CODE, PASSWORD, KEY) if secret in shown} == ASKING.get(question, set())


@pytest.mark.parametrize("question", ["what was my card number?", "do you take card payments?"])
def test_a_window_has_the_card_only_when_it_is_asked_for(question):
    log = [user(SAID[0][0]), assistant(), *chat(90), user(question)]
    sent = "".join(map(text, ContextWindow(max_tokens=2000).fit(log).messages))
    assert (CARD in sent) == (question in ASKING)


@pytest.mark.parametrize("question", ["my password?", "Please reset my password"])
def test_a_bare_answer_is_known_by_the_question_before_it(question):
    shown = without_secrets(query_for(question), PASSWORD, 0, len(PASSWORD), "What is your password?")
    assert (shown == PASSWORD) == (question in ASKING)


@pytest.mark.parametrize(
    ("question", "said", "is_shown"),
    [
        ("What's my wifi password?", "my bank password is", False),
        ("What's my wifi password?", "the password for my bank account is", False),
        ("What's my wifi password?", "the wifi password is below, and the bank password is", False),
        ("What is the password for the router?", "my email password is", False),
        ("remind me of the Stripe API key", "the OpenAI API key is", False),
        ("我的邮箱密码是什么？", "银行卡的密码是", False),
        ("What's my wifi password?", "the Wi-Fi password is", True),
        ("What's my wifi password?", "the password for our home wifi is", True),
        ("What's my wifi password?", "my password is", True),
        ("What's my banking password?", "my new bank password is", True),
        ("What are my wifi and bank passwords?", "the wifi password is", True),
        ("What's my new password?", "my bank password is", True),
        ("remind me of the Stripe API key", "the API token is", True),
        ("我的邮箱密码是什么？", "我邮箱的密码是", True),
        ("告诉我之前的密码", "银行卡的密码是", True),
    ],
)
def test_a_secret_for_one_thing_does_not_answer_a_question_about_another(question, said, is_shown):
    line = f"{said} Zx81qLm20"
    assert ("Zx81qLm20" in without_secrets(query_for(question), line, 0, len(line))) == is_shown
