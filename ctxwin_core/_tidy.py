"""The built-in compression of one text. It takes out only what carries no meaning, and leaves code alone."""

from __future__ import annotations

import json
import re

_JSON_STRING_OR_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|[ \t\r\n]+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_FENCED = re.compile(r"(^ {0,3}(`{3,}|~{3,})[^\n]*\n.*?(?:^ {0,3}\2[`~]*[ \t\r]*$|\Z))", re.MULTILINE | re.DOTALL)
# Code that has no fence shows itself by indenting, tabs, a diff's marks, or lines that assign or end as code does.
_CODE = re.compile(r"^ +\S|\t|^@@ |^[\w.\[\]]+ *= |[;{}\\]\r?$", re.MULTILINE)
# Runs of spaces line up the columns of a table, where they also tell which cell is empty.
_COLUMNS = re.compile(r"\S {3,}[^\s|][^\n]*\n[^\n]*\S {3,}[^\s|]")
_QUOTED_OR_SPACES = re.compile(r"""(`[^`\n]*`|"[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w))| {2,}""")
_LINE_END = re.compile(r"(?<! ) +\r?$|\r$", re.MULTILINE)
_BLANK_LINES = re.compile(r"\n{3,}")


def tidied(text: str) -> str:
    if text.lstrip()[:1] in ("{", "[") and _is_json(text):
        return _JSON_STRING_OR_SPACE.sub(_json_part, text)
    if not ("  " in text or " \n" in text or "\n\n\n" in text or "\r" in text):
        return text
    parts = _FENCED.split(text)
    del parts[2::3]
    parts[::2] = map(_prose, parts[::2])
    return "".join(parts)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def _json_part(found: re.Match[str]) -> str:
    """Working on the text keeps the spelling of numbers and any repeated key, which parsing would lose."""
    string = found[1] or ""
    if "\\u" not in string:
        return string
    readable = json.dumps(json.loads(string), ensure_ascii=False)
    return string if _SURROGATE.search(readable) else readable


def _prose(text: str) -> str:
    if _CODE.search(text):
        return text
    text = _BLANK_LINES.sub("\n\n", _LINE_END.sub("", text))
    return text if _COLUMNS.search(text) else _QUOTED_OR_SPACES.sub(lambda found: found[1] or " ", text)
