"""Random Python, from a small grammar that leans towards the places where parsers disagree."""

import random
import re

# <name> expands to one of the lines under that name. In a statement, a line end keeps the present indent.
GRAMMAR = {
    "name": ["a", "b", "eval", "eval", "match", "case", "type", "print", "exec", "_", "\uff45val", "\u00e9"],
    "fresh": ["p", "q", "r", "s", "eval", "match", "type"],
    "number": ["0", "1_0", "0x_f", "1.", ".5", "1e3", "2j", "0o7", "00"],
    "text": [
        *["", "x", "#", "eval(a)", " ", "\\\\", "\\n", "\\'", '\\"', "\\\n", "\\N{BULLET}", "\\x41"],
        *["{{", "}}", "<text><text>", "\u00e9", "\\N", "\\u", "\f"],
    ],
    "field": [
        *["{<e>}", "{<e>!r}", "{<e>=}", "{ <e> = !s:>4}", "{<e>:=^9}", "{<e>:=#x}", "{<e>:{<e>}.{<e>}}"],
        *["{<e>:='{<e>}'}", "{<e>,}", "{*<atom>,}", "{<e>:}", "{(<name>:=<e>)}", "{<e> # <text>\n}"],
    ],
    "string": [
        *["'<text>'", '"<text>"', "'''<text>\n<text>'''", "b'<text>'", "R'<text>'", 'rb"<text>"', "u'' 'x'"],
        *['f"<text><field><text>"', "f'''<field>\n<field>'''", "rf'<text><field>'", "t'<field>'"],
        "'' F'<field>'",
    ],
    "gap": ["", "", "", " ", "\n", "\n\t", " # <text>\n", "\\\n", "\r", "\r\n  "],
    "items": ["<e>", "<e>,", "<e>,<gap><items>", "*<atom>,", "*<operand>, <items>", "<name> := <e>, <e>"],
    "arguments": [
        *["", "<items>", "<fresh>=<e>", "<e>, <fresh>=<e>, **<e>", "*<e>", "<e> <loops>", "**<e>"],
        "<fresh>=<e>, *<e>",
    ],
    "loops": ["for <target> in <operand>", "<loops> if <operand>", "<loops> <loops>", "async <loops>"],
    "slice": ["<e>", ":", "<e>:<e>", "::<e>", "<slice>, <slice>", "*<e>", "<name> := <e>", "<slice>,"],
    "atom": [
        *["<name>", "<name>", "<name>", "<name>", "<number>", "<string>", "<string>", "None", "...", "()"],
        *["(<gap><e><gap>)", "(<items><gap>)", "[<gap><items>]", "{<items>}", "{<e>:<gap><e>, **<atom>}"],
        *["[<e> <loops>]", "{<e>: <e> <loops>}", "(<e> <loops>)", "(<name> := <e>)", "(yield <e>)"],
        *[
            "<atom>.secret",
            "<name> . <name>",
            "<atom>(<gap><arguments>)",
            "<name>[<slice>]",
            "<atom>[<slice>]",
        ],
    ],
    "operator": ["+", "-", "*", "**", "//", "@", "%", "|", ">>", "&"],
    "operand": ["<atom>", "<atom>", "<atom>", "-<operand>", "await <atom>", "<operand> <operator> <operand>"],
    "test": ["==", "<", "is not", "not in", "in", "and", "or", "and not", "!="],
    "e": [
        *["<name>", "<atom>", "<atom>", "<operand>", "<operand>", "<operand> <test> <operand>"],
        *["not <operand>", "<operand> if <operand> else <e>", "lambda <names>: <e>", "1if <atom>else <e>"],
    ],
    "names": [
        *["", "<fresh>", "<fresh>=<e>", "*<fresh>", "**<fresh>", "*, <fresh>", "k, /, <names>"],
        "*m, <fresh>=<e>, **n",
    ],
    "parameters": [
        *["<names>", "<names>", "<fresh>: <e>", "<fresh>: <e> = <e>", "*<fresh>: <e>", "**<fresh>: <e>"],
        "*<fresh>: *<atom>",
    ],
    "single": ["<name>", "<name>", "<atom>.secret", "<atom>[<slice>]", "(<name>)", "type(<e>).a"],
    "target": ["<single>", "<single>", "<single>, <target>", "(<target>)", "[<target>]", "*<single>,", "()"],
    "values": ["<e>", "<e>", "<e>, <e>", "*<operand>, <e>", "<e>,", "<e>, *<operand>"],
    "generic": [
        "",
        "",
        "",
        "[T]",
        "[T: <e>]",
        "[T: <e> = <e>, *U, **V]",
        "[T = <e>, *U = *<atom>, **V = <e>]",
    ],
    "simple": [
        *["<values>", "<values>", "<target> = <values>", "<target> = <target> = <values>", "pass"],
        *["<single> += <values>", "<single>: <e>", "<single>: <e> = <values>", "del <single>, (<single>)"],
        *["assert <e>, <e>", "raise <e> from <e>", "import m.n, o as <name>", "from m import (n as <name>,)"],
        *["from .. import <name>", "global <fresh>", "type <name><generic> = <e>", "print >> <e>, <e>"],
        *["<simple>; <simple>", "<name> = \\\n<e>", "print -<atom>", "print [<e>]", "match [<e>]: <e>"],
        *["from __future__ import annotations", "match(<e>)", "match *<atom>, <e>"],
    ],
    "inner": ["<line>", "<line>", "return <values>", "yield <values>", "<name> = yield from <e>"],
    "pattern": [
        *["<fresh>", "_", "-1", "1+2j", "'a' 'b'", "None", "<name>.secret", "[<pattern>, *_]", "(<pattern>)"],
        *["<name>(<pattern>, k=<pattern>)", "{'k': <pattern>, **z}", "(0 | 1 as y)", "<name>()", "(*w,)"],
        *["<name>.a(k=<pattern> as v)", "{<name>.secret: _}", "()"],
    ],
    "caught": ["<e>", "<e> as <name>", "(<e>, <e>)", "A, B", "<e>, B, <e>", "<e>,"],
    "managers": ["<e>", "<e> as <single>", "<e> as (<target>), <e>", "(<e> as <single>, <e>,)"],
    "line": [
        *["<simple>", "<simple>", "<simple>", "<simple>;", "<simple> # <text>", "<line>\n<line>"],
        *["# <text>\r<simple>", "\n<line>", "if <e>:<block>\nelif <name> := <e>:<block>\nelse:<block>"],
        *["while <e>:<block>", "for <target> in <values>:<block>\nelse:<block>", "with <managers>:<block>"],
        *["try:<block>\nexcept <caught>:<block>\nfinally:<block>", "try:<block>\nexcept* <caught>:<block>"],
        *["def <name><generic>(<parameters>):<body>", "async def f(<parameters>) -> <e>:<body>"],
        *[
            "@<e>\ndef f(<parameters>):<body>",
            "class <name><generic>(<arguments>):<block>",
            "class C:<block>",
        ],
        *["match <values>:<cases>", "async with <managers>:<block>"],
    ],
    "case": ["case <pattern>:<block>", "case <pattern> if <e>:<block>\n<case>", "case <pattern>, *u:<block>"],
}
SUITES = {"block": "<line>", "body": "<inner>\n<inner>", "cases": "<case>"}
INSERTS = [*"'\"\\#{}()[]:=*,;.!\n\r\t\f ", "'''", "\\\n", "eval", " if ", " as ", "f'", "b'", "\\N", ":="]
MAX_DEPTH = 9


def expand(template, rng, depth=0):
    def replace(found):
        name = found[1]
        if name == "block" and rng.random() < 0.3:
            return expand(" <simple>", rng, depth + 1)
        if name in SUITES:
            indent = rng.choice([" ", "    "])
            return ("\n" + expand(SUITES[name], rng, depth + 1)).replace("\n", "\n" + indent)
        choices = GRAMMAR[name]
        return expand(rng.choice(choices) if rng.random() > depth / MAX_DEPTH else choices[0], rng, depth + 1)

    return re.sub("<([a-z]+)>", replace, template)


def mutate(text, rng):
    at = rng.randrange(len(text) + 1)
    return text[:at] + rng.choice([rng.choice(INSERTS), ""]) + text[at + rng.choice([0, 0, 1, 2]) :]


def generate(seed, count):
    """Every third program has a slip of the pen. The first line keeps the gate from removing an indent."""
    rng = random.Random(seed)
    programs = [expand("<line>\n", rng) for _ in range(count)]
    return ["pass\n" + (text if index % 3 else mutate(text, rng)) for index, text in enumerate(programs)]
