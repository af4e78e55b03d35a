"""This module finds keys, passwords and card numbers, so that no note sends them with every request."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

Span = tuple[int, int]

WITHHELD = "[secret withheld]"

_ISSUED_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----(?:[^-]|-(?!----))*(?:-----END [A-Z ]{0,48}-----)?"
    r"|(?<![\w-])(?:(?:[spr]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|gsk|xai|npm|pypi|whsec|shpat)[-_](?=[\w-]{0,80}[\dA-Z])"
    r"[\w-]{16,}|(?:AKIA|ASIA)[A-Z\d]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    re.ASCII,
)
_IN_ADDRESS = re.compile(r"://[^\s/:@]{0,64}:([^\s/@]{1,128})@")
_LONG_RUN = re.compile(r"[A-Za-z\d+_-]{32,}")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_LEAST_RANDOM = 0.3
_LEAST_CARD_DIGITS = 13
_CARD = re.compile(r"(?<![\d.-])[2-6]\d{3}(?:[ -]?\d){9,15}(?![\d-])")
_CARD_AND_MORE = re.compile(r"\d{4}[ -]?\d{4}[ -]?\d{4}[ -]?\d{4}(?= )|\d{4}[ -]?\d{6}[ -]?\d{5}(?= )")
_CODE_AFTER_CARD = re.compile(
    r"(?:[ ,，|]{1,3}(?:exp[a-z]*\W{1,2}|有效期)?\d\d/\d{2,4}[ ,，|]{1,3}| )(\d{3})(?![\w/])"
)
# Each of these programs takes a password after a short option. "-p 80:80" maps a port.
_OPTIONS = r"(?= )[^\n|;&]{0,200}? "
_IN_COMMAND = re.compile(
    rf"(?:(?:mysql|mariadb)[a-z-]{{0,8}}{_OPTIONS}-p|(?:sshpass|mongo[a-z]{{0,8}}|login){_OPTIONS}-p ?"
    rf"|redis-cli{_OPTIONS}-a |curl{_OPTIONS}(?:-u ?|--user[ =])[^\s:]{{1,64}}:)"
    r"""(?:\\?["'])?(?![$<{\[-]|\d+:\d)([^\s"'`\\]{3,128})"""
)
_USER_AND_PASSWORD = re.compile(
    r"(?:log ?in|sign ?in|cred(?:ential)?s|username|[账帐][号户]|用户名|登录)"
    r"(?:[^.。\n]{0,24}?(?: is| are| with| as|[:：=是为]))? {0,2}"
    r"(?P<user>[\w.+@-]{2,64})(?P<mark> [/|] |[/／:])(?P<value>[^\s\"'`/:,;\x80-\U0010ffff]{6,64})(?![\w/])",
    re.ASCII,
)
_SECOND_OF_PAIR = re.compile(r"[/|／:](?:(?<= .) )?(?<!: )[^\s/:]{0,63}[\d!@#$%^&*]")
_NAMES = {
    name.replace("_", " "): kind
    for kind, names in {
        "password": "password passwd passcode passphrase pass passwort kennwort pwd pw contraseña contrasena "
        "passe mdp senha wachtwoord hasło şifre пароль пароля 密码 密碼 口令 パスワード 비밀번호 비번",
        "key": "key apikey accesskey secretkey token secret bearer clé clave chave schlüssel ключ токен "
        "密钥 秘钥 金鑰 令牌 キー トークン 토큰",
        "code": "pin cvv cvc cvn otp security_code digits_on_the_back code_on_the_back number_on_the_back "
        "пин 验证码 安全码 背面三位 背面的三位 背面3位 背面的3位 背后三位 卡背 暗証番号",
    }.items()
    for name in names.split()
}
# These also count at the end of a longer name, as in PGPASSWORD or authToken.
_ENDINGS = ("password", "passwd", "token", "secret", "apikey")
# This one is a common word, so it counts only in a setting such as DB_PASS=.
_ONLY_AS = {"pass": r"""pass(?<=[a-z]_pass)(?=["']? ?[=:])"""}
_NAME = re.compile(
    "|".join(
        _ONLY_AS.get(name)
        or name + "(?![a-z])" * name.isascii() + f"(?<![a-z]{name})" * (name.isascii() and name not in _ENDINGS)
        for name in _NAMES
    )
)
# A text that has a name has one of these, which are quicker to look for.
_TELLING_WORDS = frozenset(name.encode() for name in _NAMES if name.isascii())
_TELLING_PARTS = ("passw", "token", "secret", "apikey", "security code", "on the back")
_OTHER_NAME = re.compile("|".join(name for name in _NAMES if not name.isascii()))
# The first turns all but letters and digits into spaces, and every digit into 0. The second shows where words are.
_SHAPE = bytes(ord("a" if c.isalnum() or c in "_+.-" else " ") for c in map(chr, range(128))) + b" " * 128
_PLAIN = (
    bytes(ord("0" if c.isdigit() else c.lower() if c.isalpha() else " ") for c in map(chr, range(128))) + b" " * 128
)
_WORD = re.compile(r"""[^\s"'`=:：,，。;；、“”「」\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+""")
_ASSIGNS = re.compile(r"""["']?[ \t]*[:=：是为は][ \t]*["'`“「]?| (?:is|ist|es|est|é|to) ["'`“]""")
_IS = re.compile(r"(?:'s| is| ist| es| est| é| lautet) ")
_ENDS_SENTENCE = re.compile(r"[.!?] |[。！？]|\n\n")
_REFERENCE = re.compile(r"[$<{%]|[A-Za-z_][\w.]*[(\[]|(?:self|os|process|req|request|config|settings)\.")
# Where a secret has been taken out already, the next figure is not its value.
_LEFT_OUT = (WITHHELD, "withheld]", "[…]", "…")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}")
_STATES = frozenset("incorrect required forgotten rejected accepted different missing expired invalid".split())
_NEW_CLAUSE = re.compile(r"[,，;；]| (?:and|but|so|please) ")
_REFERS_BACK = re.compile(
    r"(?:\b(?:it|which|that|one)(?:['’]?s| is| was| to)|[,，](?:就|应该|现在|新的)?[是为]?|改[成为]了?)\W*$"
)
_OTHER_LABEL = re.compile(
    r"(?:\b(?:order|invoice|ticket|booking|error|port|room)(?: number| no| id| code)?|#"
    r"|订单|单号|工单|电话|手机号|错误码)[ 号#]*$"
)
_OWNER = re.compile(r" (?:for|of|on) (?:\w+ )?")
_OWNER_ENDS = re.compile(r" is |: | ?的?是")
_LETTER_BY_DIGIT = re.compile(r"\d(?:[a-z]|(?<=[a-z]\d)|(?<=[a-z][!@#$%^&*_]\d))")
_REACH, _LONGEST_ANSWER, _LONGEST_RETRY = 48, 64, 400
_MESSAGES_BEFORE = 6


def secret_spans(text: str) -> list[Span]:
    """Where the text has a key, a password or a card number. The spans are in order and do not overlap."""
    # Most messages have no long figure, no long word and no telling name, which is far quicker to see.
    encoded, found = text.encode("ascii", "replace"), list[Span]()
    plain = encoded.translate(_PLAIN)
    if b"a" * 19 in encoded.translate(_SHAPE) or "-----" in text:
        found += [key.span() for key in _ISSUED_KEY.finditer(text)]
        found += [run.span() for run in _LONG_RUN.finditer(text) if _is_random(text, run)]
    if "://" in text:
        found += [password.span(1) for password in _IN_ADDRESS.finditer(text)]
    if " -" in text:
        found += [password.span(1) for password in _IN_COMMAND.finditer(text)]
    if plain.count(b"0") >= _LEAST_CARD_DIGITS:
        found += _cards(text)
    if ("/" in text or ":" in text or "|" in text or "／" in text) and _SECOND_OF_PAIR.search(text):
        found += _after_user_names(text)
    if _may_have_name(text, plain):
        found += _named(text)
    return _merged(found) if found else []


def said_before(messages: Sequence[str], at: int) -> Sequence[str]:
    """The messages that can show a word of this one to be a secret, oldest first."""
    return messages[max(0, at - _MESSAGES_BEFORE) : at]


def secret_spans_after(before: Sequence[str], text: str) -> list[Span]:
    """`secret_spans` of a message that may answer the one before it, or give an earlier password again."""
    spans = secret_spans(text)
    if before and len(text) <= _LONGEST_ANSWER and len(text.split()) == 1 and not text.strip().isalpha():
        # A bare "hunter2" is known for a password only by the question before it.
        asked = before[-1][-_LONGEST_ANSWER:].rstrip("?？.。:：! ") + ": "
        answers = [(start - len(asked), stop - len(asked)) for start, stop in secret_spans(asked + text)]
        spans = _merged([*spans, *(span for span in answers if span[0] >= 0)])
    # "Sorry, it's hunter3" names no secret, and has the real one.
    if before and (retries := like_passwords(text)) and _has_password(before):
        spans = _merged([*spans, *retries])
    return spans


def like_passwords(text: str) -> list[Span]:
    """The words of a short message that mix small letters and digits. An order's number seldom does."""
    if len(text) > _LONGEST_RETRY or not _LETTER_BY_DIGIT.search(text):
        return []
    words = ((word.start(), word[0].rstrip(".?)")) for word in _WORD.finditer(text))
    return [
        (start, start + len(word))
        for start, word in words
        if len(word) >= 6
        and _LETTER_BY_DIGIT.search(word)
        and "/" not in word
        and _is_value("password", word, False)
    ]


def masked(text: str, *before: str) -> str:
    """The text with a marker in place of each secret. `before` has the messages before it, oldest first."""
    pieces, reached = [], 0
    for start, stop in secret_spans_after(before, text):
        pieces.append(text[reached:start])
        reached = stop
    return WITHHELD.join([*pieces, text[reached:]])


def is_bare_secret(messages: Sequence[str], at: int) -> bool:
    """Whether a message is one word and a secret, such as the answer to "What is your password?"."""
    text = messages[at].strip()
    return at > 0 and " " not in text and text.isascii() and masked(text, messages[at - 1]) == WITHHELD


def _merged(found: list[Span]) -> list[Span]:
    spans: list[Span] = []
    for start, stop in sorted(found):
        if spans and start <= spans[-1][1]:
            start, reached = spans.pop()
            stop = max(stop, reached)
        spans.append((start, stop))
    return spans


def _has_password(messages: Sequence[str]) -> bool:
    text = "\n".join([message[-_LONGEST_RETRY:] for message in messages])
    names_one = any(_NAMES[name] == "password" for name in _NAME.findall(_lowered(text)))
    return any(_named(text) if names_one else _after_user_names(text))


def _may_have_name(text: str, plain: bytes) -> bool:
    if plain.islower() and (
        not _TELLING_WORDS.isdisjoint(plain.replace(b"0", b" ").split())
        or any(map(plain.decode().__contains__, _TELLING_PARTS))
    ):
        return True
    return not text.isascii() and bool(_OTHER_NAME.search(text.lower()))


def _after_user_names(text: str) -> Iterator[Span]:
    """The second of a pair such as "dana / hunter2", after a word such as "login"."""
    for pair in _USER_AND_PASSWORD.finditer(_lowered(text)):
        value = pair["value"].rstrip(".?)")
        # A path and an address with a port look much the same.
        is_plain_pair = " " in pair["mark"] or "@" in pair["user"] or not ("." in value or value.isdecimal())
        if is_plain_pair and _is_value("password", value, False) and not _REFERENCE.match(value):
            yield pair.start("value"), pair.start("value") + len(value)


def _cards(text: str) -> Iterator[Span]:
    for digits in _CARD.finditer(text):
        # The figures after a card's number may be its date or its code.
        card = digits if _passes_luhn(digits[0]) else _CARD_AND_MORE.match(text, digits.start())
        if card and _passes_luhn(card[0]):
            yield card.span()
            if code := _CODE_AFTER_CARD.match(text, card.end()):
                yield code.span(1)


def _is_random(text: str, run: re.Match[str]) -> bool:
    """A hash has letters of one case, a long name seldom changes case, and a link is there to be followed."""
    word = run[0]
    if word in (word.lower(), word.upper()) or text[run.start() - 1 : run.start()] == "/":
        return False
    return len(_CHANGE_OF_KIND.findall(word)) >= _LEAST_RANDOM * len(word)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _named(text: str) -> Iterator[Span]:
    """The values that follow a word such as "password" in the same sentence."""
    for name in _NAME.finditer(_lowered(text)):
        for word in _WORD.finditer(text, name.end(), name.end() + 8 * _REACH):
            between = text[name.end() : word.start()]
            if len(between) > _REACH or _ENDS_SENTENCE.search(between) or text.startswith(_LEFT_OUT, word.start()):
                break
            value = word[0].rstrip(".?)")
            is_last = text[word.start() + len(value) : word.start() + len(value) + 1] != " "
            is_assigned = _ASSIGNS.fullmatch(between) or (is_last and _IS.fullmatch(between) and len(value) > 7)
            is_assigned = is_assigned or (between == " " and text.endswith("--", 0, name.start()))
            if _REFERENCE.match(value) or not _is_value(_NAMES[name[0]], value, bool(is_assigned)):
                continue
            # In "the password for user42 is", the value is still to come.
            is_owner = _OWNER.fullmatch(between) and _OWNER_ENDS.match(text, word.end())
            if is_assigned or not (is_owner or _is_something_else(between.lower(), value)):
                yield word.start(), word.start() + len(value)
                break


def _lowered(text: str) -> str:
    # This one letter would grow when lowered, and move the offsets.
    return text.replace("İ", "i").lower()


def _is_something_else(between: str, value: str) -> bool:
    """An order number or a date may follow a password's name, as in "I forgot my password, cancel order 48377"."""
    is_apart = _OTHER_LABEL.search(between) or (_NEW_CLAUSE.search(between) and not _REFERS_BACK.search(between))
    return bool(is_apart) and value == value.upper()


def _is_value(kind: str, word: str, is_assigned: bool) -> bool:
    has_digit = any(map(str.isdecimal, word))
    if kind == "code":
        return word.isdecimal() and 3 <= len(word) <= 8
    if kind == "key":
        return has_digit and len(word) >= (8 if is_assigned else 16) and word.isascii() and "://" not in word
    if word in _STATES or (not is_assigned and _EMAIL.fullmatch(word)):
        return False
    is_odd = has_digit or not set(word[:-1]).isdisjoint("!@#$%^&*")
    return len(word) >= 4 and (is_assigned or (is_odd and (len(word) >= 6 or word.isdecimal())))
