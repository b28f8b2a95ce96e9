"""Rewrites of a program's spelling. The caller keeps one only if CPython still reads the same tree."""

from __future__ import annotations

import ast
import io
import keyword
import re
import string
import tokenize
from random import Random
from typing import Callable

# Where "A" and "a" are in alphabets that NFKC folds to ASCII: fullwidth, bold, sans-serif and monospace.
ALPHABETS = ((0xFF21, 0xFF41), (0x1D400, 0x1D41A), (0x1D5A0, 0x1D5BA), (0x1D670, 0x1D68A))
SOFT_KEYWORDS = ("match", "case", "type", "_")
COMMENTS = ('# """', "# '", "# nosec", "# \\", "# (")


def map_tokens(code: str, change: Callable[[tokenize.TokenInfo], str]) -> str:
    lines = io.StringIO(code, newline="\n").readlines()
    for token in reversed(list(tokenize.generate_tokens(iter(lines.copy()).__next__))):
        (row, start), (last_row, end) = token.start, token.end
        if row == last_row and token.string.strip():
            lines[row - 1] = lines[row - 1][:start] + change(token) + lines[row - 1][end:]
    return "".join(lines)


def unicode_names(code: str, random: Random) -> str:
    upper, lower = random.choice(ALPHABETS)
    twins = {letter: chr(upper + index) for index, letter in enumerate(string.ascii_uppercase)}
    twins |= {letter: chr(lower + index) for index, letter in enumerate(string.ascii_lowercase)}
    share = random.choice((0.2, 1.0))

    def change(token: tokenize.TokenInfo) -> str:
        if token.type != tokenize.NAME or keyword.iskeyword(token.string) or token.string in SOFT_KEYWORDS:
            return token.string
        return "".join(
            twins.get(letter, letter) if random.random() < share else letter for letter in token.string
        )

    return map_tokens(code, change)


def escape_strings(code: str, random: Random) -> str:
    """Spells strings with escapes, as two literals side by side."""

    def spell(text: str) -> str:
        form = random.choice(("\\x{:02x}", "\\{:03o}", "\\u{:04x}"))
        return "'" + "".join(form.format(ord(letter)) for letter in text) + "'"

    def change(token: tokenize.TokenInfo) -> str:
        if token.type != tokenize.STRING or token.string[0] not in "'\"" or random.random() < 0.3:
            return token.string
        text = ast.literal_eval(token.string)
        cut = random.randint(0, len(text))
        return f"{spell(text[:cut])} {spell(text[cut:])}" if text.isascii() else token.string

    return map_tokens(code, change)


def break_lines(code: str, random: Random) -> str:
    """Parts a name from its attribute, and a call from its arguments."""
    forms = {".": (" . ", "\\\n.", ".\\\n  "), "(": (" (", "(\n", "(  # )\n"), ")": ("\n)",)}

    def change(token: tokenize.TokenInfo) -> str:
        if token.type != tokenize.OP or token.string not in forms or random.random() < 0.5:
            return token.string
        return random.choice(forms[token.string])

    return map_tokens(code, change)


def add_comments(code: str, random: Random) -> str:
    """Comments that seem to open a string or a bracket, some ended by a lone carriage return."""
    return re.sub(r"(?m)^(?=\w)", lambda _: random.choice(COMMENTS) + random.choice("\n\r"), code)


def reindent(code: str, random: Random) -> str:
    step, lead = random.choice(("\t", " ", " " * 7)), random.choice(("", "\f"))
    return re.sub(r"(?m)^(    )*(?=\S)", lambda match: lead + step * (len(match[0]) // 4), code)


def change_line_ends(code: str, random: Random) -> str:
    ends = random.choice((("\r\n",), ("\r",), ("\r", "\r\n", "\n")))
    return random.choice(("", "\ufeff")) + re.sub("\n", lambda _: random.choice(ends), code)


# In the order in which they are applied: the first three need plain line ends.
TEXT_REWRITES: dict[str, Callable[[str, Random], str]] = {
    "escapes": escape_strings,
    "line-breaks": break_lines,
    "unicode": unicode_names,
    "indentation": reindent,
    "comments": add_comments,
    "line-ends": change_line_ends,
}
