"""Seeded shell text, from a grammar of bash's forms, for comparing parsers. It is never run."""

import random

MARKER = "marker"
WORDS = [
    "a",
    "-y",
    "'q r'",
    '"s \\" \'"',
    "$v",
    "$'\\''",
    "\\;",
    "{b,c}",
    "$((1+(2)))",
    "a#",
    "${#v[@]}",
    "${v//\\//_}",
]
PREFIXES = ["", "", "x=1 ", 'y=(1 "2") ', ">f ", "z[1 + 1]=2 "]
JOINTS = ["; ", " && ", " | ", "\n", " & ", " ||\n", " # (\n"]
COMPOUNDS = [
    "if LIST; then LIST; elif LIST; then LIST; else LIST; fi",
    "until LIST; do LIST; done",
    "for i in WORD; do LIST; done",
    "for ((;;)) { LIST; }",
    "case WORD in WORD|b) LIST;; (*) LIST;& c) esac",
    "{ LIST; } >f",
    "( LIST )",
    "f() { LIST; }",
    "function g { LIST; }",
    "[[ WORD == WORD && ( -f a || a =~ ^(a| b)$ ) ]]",
    "((i<<2))",
    "{ cat <<E <<-'F' | marker\n$(marker) )\nE\n\t$(\n\tF\n}",
]
SUBSTITUTIONS = ["$( LIST )", '"$( LIST\n)"', "<( LIST )", "${v:-WORD}", "`marker`"]
DAMAGE = [*"'\"`\\){}$#;&|\n", "\\\n", "${", ";;", " fi ", " do ", " marker ", ""]


class Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)

    def fill(self, form, depth):
        while "LIST" in form:
            form = form.replace("LIST", self.commands(depth - 1), 1)
        while "WORD" in form:
            form = form.replace("WORD", self.word(depth - 1), 1)
        return form

    def word(self, depth):
        return self.fill(self.chance.choice(WORDS + SUBSTITUTIONS * (depth > 0)), depth)

    def command(self, depth):
        if depth > 0 and self.chance.random() < 0.6:
            return self.fill(self.chance.choice(COMPOUNDS), depth)
        words = [
            self.chance.choice(["", "", "2>", "<<<"]) + self.word(depth)
            for _ in range(self.chance.randrange(3))
        ]
        return self.chance.choice(PREFIXES) + " ".join([self.chance.choice([MARKER, "echo"]), *words])

    def commands(self, depth):
        text = self.command(depth)
        return text + self.chance.choice(JOINTS) + self.command(depth) if self.chance.random() < 0.3 else text

    def damaged(self, text):
        place = self.chance.randrange(len(text))
        return text[:place] + self.chance.choice(DAMAGE) + text[place + self.chance.randrange(2) :]
