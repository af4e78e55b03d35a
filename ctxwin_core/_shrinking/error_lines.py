"""This module finds the lines of a tool's output that report an error, and not code that only mentions one."""

from __future__ import annotations

import re

ERROR_WORDS = "error|erreur|fehler|errore|erro|fout|błąd|hata|ошибка|помилка|错误|錯誤|异常|エラー|오류"
FAILED_STATUS = (
    r"fail\w*|error\w*|declined|denied|rejected|refused|timed?[ _]?out|aborted|unauthorized|forbidden|invalid"
    r"|insufficient\w*|not[ _]found|unsuccessful"
    r"|\w*(?:失败|失敗|拒绝|실패)|错误|超时|ошибка|fehlgeschlagen|échec|fallido|rechazado"
)

# A substring search is many times faster than the pattern, so only lines with one of these are matched.
_CUES = {
    **{
        cue: cue
        for cue in "ERR FAIL atal ATAL anic xception CRITICAL Erreur Fehler FEHLER Erro: Failed Killed".split()
    },
    **{
        cue: cue
        for cue in ("o such file", "d not found", "not ok", "tion fault", "n denied", "n refused", "timed out")
    },
    "CONFLICT": "CONFLICT",
    "<title>": r"<title>[45]\d\d ",
    # These are common in prose too, so they count only beside a colon, a bracket, a quote or a number.
    **{
        cue: rf"""{cue}(?:(?<=[\d:="'].{cue})|(?<=[\d:]..{cue})|(?<=[="']{cue})| ?[:：\[\]]| [A-Z]+\d)"""
        for cue in "rror fail failed denied declined rejected".split()
    },
}
_WIDE_CUES = {
    **_CUES,
    **{cue: cue for cue in "错误 錯誤 异常 失败 失敗 エラー 오류 실패 шибка ✗ ✕ ✖ ❌ ● chec".split()},
}
_ERROR_LINE = re.compile(
    r"""(?<![\w."'`=-])(?:FAIL(?:ED|URE)?|ERROR|FATAL|CRITICAL|ERR!)(?![\w"'`,;)]| ?=)"""
    rf"|(?:^|[:\]-] |\[|\d )(?i:{ERROR_WORDS}|fatal(?: error)?|panic)(?: [A-Z]+\d+|\[\w+\])? ?[:：\]]"
    r"|(?:^\s*(?:E +)?|: )(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception)(?: \[\w+\])?: |^Exception in |' panicked at "
    r"|(?:^\s*|[,:=] +|[Ff]ound )[1-9]\d* (?:failed|failing|errors?)\b"
    r"|^\s*(?:not ok \d|[✗✕✖❌●] |Failed to |Killed\b|Échec |CONFLICT \()"
    r"|(?<=\.\.\.)(?:Failed|FAIL(?:ED)?|ERROR)\s*$|(?<=<title>)[45]\d\d [A-Z]"
    r"|^[\w\s:./\[\]-]{1,120} (?:failed: |timed out|错误 )"
    r"|: (?:No such file or directory|command not found|Permission denied|Connection refused)|Segmentation fault"
    rf"""|\b(?i:(?:status|state|level|severity)["']? ?[:=] ?["']?(?:{FAILED_STATUS}|fatal))\b"""
    r"""|^[^"'#/]{0,80}(?<![未无0有])(?:失败|失敗|실패)(?![:： ]{0,2}0)"""
)
_AROUND_CUE = 200
COLOURS = re.compile(r"\x1b\[[\d;]{0,20}[A-Za-z]")


def error_lines(text: str) -> list[tuple[int, int]]:
    """The start and stop of each such line, in order. Of a very long line it gives the part around the error."""
    candidates: dict[int, tuple[int, int]] = {}
    cues = _CUES if text.isascii() else _WIDE_CUES
    for cue in filter(text.__contains__, cues):
        search, stop = re.compile(cues[cue]).search, 0
        while found := search(text, stop):
            at = found.start()
            first, last = max(0, at - _AROUND_CUE), min(len(text), at + _AROUND_CUE)
            start, stop = text.rfind("\n", first, at) + 1 or first, text.find("\n", at, last)
            stop = last if stop < 0 else stop
            candidates[start] = (start, stop)
    return sorted(span for span in candidates.values() if error_in(text[span[0] : span[1]]) >= 0)


def error_in(line: str) -> int:
    """Where a line starts to report an error, or -1."""
    found = _ERROR_LINE.search(COLOURS.sub("", line) if "\x1b" in line else line)
    return found.start() if found else -1
