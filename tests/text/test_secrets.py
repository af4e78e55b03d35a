import pytest
from chats import assistant, user

from ctxwin_core import ContextWindow
from ctxwin_core._recall.credentials import without_secrets
from ctxwin_core._recall.query import query_for
from ctxwin_core._text.secrets import WITHHELD, masked, secret_spans
from ctxwin_core.stores import SQLiteStore

RANDOM = "q7Zp3LmX9aT2vB8nK4cR6yH1wD5sF0gJ"


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("Use ", "sk-" + RANDOM, "."),
        ("用这个", "ghp_" + RANDOM, "登录"),
        ("id ", "AKIA" + "ABCD2345" * 2, ""),
        ("here you go ", RANDOM, " thanks"),
        ("My API key is ", "0123456789abcdef" * 2, "."),
        ("OPENAI_API_KEY=", "abc12345xyz", "\nDEBUG=1"),
        ("postgres://app:", "swordfish", "@db/main"),
        ("My password is ", "hunter2", ". Log in."),
        ("My password is ", "swordfish", "."),
        ("the wifi PASSWORD for guests is ", "Tr0ub4dor&3", " ok"),
        ("password: ", "letmein", ""),
        ("DB_PASS=", "Xk29fjq0Lm", "\nDB_HOST=db"),
        ('{"smtp_pass": "', "letmein", '"}'),
        ('{"password": "', "letmein", '"}'),
        ("我的密码是", "abc123", "，别告诉别人"),
        ("Mein Passwort lautet ", "Sommer2024!", ""),
        ("мой пароль ", "qwerty12", ""),
        ("My PIN is ", "4821", "."),
        ("Card ", "4111 1111 1111 1111", ", expires 09/28"),
        ("PGPASSWORD=", "s3cretPw9", " psql -h db"),
        ('{"authToken": "', "abc12345xyz", '"}'),
        ("mysql -uroot -p", "S3cretPw9", " billing"),
        ("mysqldump -p'", "swordfish", "' billing"),
        ("sshpass -p ", "swordfish", " ssh db"),
        ("docker login -u dana -p ", "swordfish", ""),
        ("redis-cli -h db -a ", "swordfish", " ping"),
        ("curl -u dana:", "swordfish", " localhost"),
        ("deploy --password ", "swordfish", " --now"),
        ("my login is dana@x.com / ", "Tulip!2291", ""),
        ("Credentials: admin/", "Passw0rd", "."),
        ("账号是dana@x.com/", "Tulip2291", "，帮我看看"),
        ("背面三位是", "737", "，订单88213"),
        ("The three digits on the back are ", "737", "."),
        ("Security code: ", "737", ""),
        ("密码是", "Tulip2291", "，订单88213请改送苏州平江路9号"),
        ("my password is ", "Tulip2291", ", please cancel order 48377"),
        ("The password for dana@x.com is ", "Tulip2291", "."),
        ("The password for user42 is ", "Tulip2291", "."),
        ("I changed my PIN, now it's ", "4821", "."),
        ("密码改了，现在是", "882134", ""),
        ("Card ", "4111 1111 1111 1111", " 09/28"),
        ("卡号", "4242424242424242", "。"),
        ("", "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----", "\nIs it valid?"),
    ],
)
def test_a_secret_is_found_and_no_more(before, secret, after):
    assert secret_spans(before + secret + after) == [(len(before), len(before + secret))]
    assert masked(before + secret + after) == before + WITHHELD + after
    assert secret_spans(before + WITHHELD + after) == []


def test_the_code_after_a_card_is_found_without_a_name():
    assert masked("4111 1111 1111 1111, 09/28, 737") == f"{WITHHELD}, 09/28, {WITHHELD}"


@pytest.mark.parametrize(
    ("before", "said", "kept"),
    [
        ("What is your password?", "hunter2x", WITHHELD),
        ("请提供密码。", "Tulip2291，订单88213", f"{WITHHELD}，订单88213"),
        ("你好", "密码是Tulip2291，订单88213请改送平江路9号", f"密码是{WITHHELD}，订单88213请改送平江路9号"),
        ("Which order?", "48377", "48377"),
    ],
)
def test_an_answer_loses_its_secret_and_nothing_else(before, said, kept):
    assert masked(said, before) == kept


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password. Order 123456 is late.",
        "The password is too short, and the key point is speed.",
        "The password is wrong.",
        "My password is incorrect, and my order number is 48377.",
        "I forgot the password for order 48377",
        "T恤背面印上2024",
        "Boarding pass: LH4021, and --- PASS: TestFee2 in first_pass mode 12345",
        "密码忘了，订单是88213",
        "验证码收不到，手机尾号8821",
        "Send the password link to dana@x.com",
        "mkdir -p build2024 && mysql -u root -p billing && ssh -p2222 db",
        "docker run --name mysql -p3306:3306 mysql",
        "mysql -p$DB_PASS billing",
        "The login is in src/auth2.py, and the login: localhost:808080",
        "password = os.environ['DB_PASSWORD']",
        "Keep it under max_tokens=40000000.",
        "Revert commit 0123456789abcdef0123456789abcdef01234567.",
        "Order 4111111111111112, phone 13812345678, id 123e4567-e89b-12d3-a456-426614174000.",
        "Rename AbstractSingletonProxyFactoryBeanBuilder, and use sk-learn-compatible-estimators.",
        f"See https://example.com/d/{RANDOM}/edit",
    ],
)
def test_ordinary_words_and_ids_are_no_secrets(text):
    assert secret_spans(text) == []


@pytest.mark.parametrize(("asked", "is_kept"), [("What is your password?", False), ("Which model is it?", True)])
def test_a_bare_password_is_not_carried_in_the_outline(asked, is_kept):
    log = [user("I cannot log in"), assistant(asked), user("hunter2x"), assistant()]
    log += [*[user("Go on"), assistant("We stock that in oak and in walnut.")] * 200, user("hi")]
    assert ("hunter2x" in str(ContextWindow(max_tokens=2000).fit(log).messages)) == is_kept


@pytest.mark.parametrize(
    ("early", "retry", "word"),
    [
        (["My password is Tulip!2291", "Thanks."], "Sorry, typo, it's Tulip!2293.", "Tulip!2293"),
        (
            ["My password is Tulip!2291", "Try again.", "No luck", "Hm."],
            "I also tried maple7741 twice",
            "maple7741",
        ),
        (["密码是 lihua1988", "好的。"], "打错了，是 lihua1989", "lihua1989"),
        (["Hi", "What is your password?", "hunter2x", "Wrong."], "oh, then hunter3x I think", "hunter3x"),
    ],
)
def test_a_password_that_is_given_again_is_left_out_until_it_is_asked_for(early, retry, word, tmp_path):
    def log_after(early):
        said = [(user, assistant)[at % 2](words) for at, words in enumerate([*early, retry, "OK."])]
        return [*said, *[user("Go on"), assistant("We stock that in oak and in walnut.")] * 200]

    prompts, store = [], SQLiteStore(tmp_path / "memo.db")
    window = ContextWindow(max_tokens=2000, memo=store, summarizer=lambda prompt: prompts.append(prompt) or "Done.")
    question = "What did I say earlier? " + retry.replace(word, "")
    sent = window.fit([*log_after(early), user(question)], scope="1", user="dana").messages
    assert prompts and word not in str([sent, prompts, window.held_about("dana")])
    assert word in str(ContextWindow(max_tokens=2000).fit([*log_after(["Hi", "Hello"]), user(question)]).messages)
    asked = query_for("What is my password?")
    assert without_secrets(asked, retry, 0, len(retry), *early) == retry


def test_an_order_number_or_an_address_after_a_password_is_no_retry():
    said = "Order NW-48231 goes to dana88@example.com, see docs/page2b"
    assert masked(said, "My password is Tulip!2291", "Thanks.") == said
