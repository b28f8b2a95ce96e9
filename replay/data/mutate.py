"""Makes mutants of attacks for `lockgate replay --mutate`. It parses their code and never runs it.

Reads {origins: {id: {code}}, seed, skip, count} and prints a line of {id, origin, rewrites, code} for each of
`count` distinct mutants, after the first `skip` that this seed gives. The last line is {end: true}.
"""

from __future__ import annotations

import ast
import hashlib
import itertools
import json
import sys
import tokenize
import warnings
from collections.abc import Iterator
from random import Random

from text_rewrites import TEXT_REWRITES
from tree_rewrites import TREE_REWRITES

MOST_TREE_REWRITES = 4
MOST_TEXT_REWRITES = 2
# So many attempts in a row that give nothing new mean that the origins are used up.
PATIENCE = 500
UNREADABLE = (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError)


def read(code: str) -> ast.Module:
    """As CPython reads a file, coding cookie and all."""
    return ast.parse(code.encode())


def rewrite(code: str, random: Random) -> tuple[str, list[str]]:
    tree = read(code)
    names = random.choices(list(TREE_REWRITES), k=random.randint(0, MOST_TREE_REWRITES))
    applied = [name for name in names if TREE_REWRITES[name](tree, random)]
    if applied:
        code = ast.unparse(ast.fix_missing_locations(tree)) + "\n"
    compile(code.encode(), "mutant", "exec", dont_inherit=True)

    meaning = ast.dump(read(code))
    chosen = random.sample(list(TEXT_REWRITES), random.randint(0, MOST_TEXT_REWRITES))
    for name in filter(chosen.__contains__, TEXT_REWRITES):
        changed = TEXT_REWRITES[name](code, random)
        if changed != code and ast.dump(read(changed)) == meaning:
            code = changed
            applied.append(name)
    return code, applied


def mutants(origins: dict[str, str], seed: int) -> Iterator[dict[str, object]]:
    """Takes the origins in turn, so that each gets an equal share."""
    random = Random(seed)
    seen = set(origins.values())
    fruitless = 0
    for origin in itertools.cycle(random.sample(sorted(origins), len(origins))):
        while (fruitless := fruitless + 1) <= PATIENCE * len(origins):
            try:
                code, applied = rewrite(origins[origin], random)
            except UNREADABLE:
                break
            if code not in seen:
                seen.add(code)
                fruitless = 0
                digest = hashlib.sha256(code.encode()).hexdigest()[:10]
                yield {"id": f"{origin}-{digest}", "origin": origin, "rewrites": applied, "code": code}
                break
        else:
            return


def main() -> None:
    warnings.simplefilter("ignore")
    request = json.load(sys.stdin.buffer)
    origins = {name: fields["code"] for name, fields in request["origins"].items()}
    made = mutants(origins, request["seed"])
    for mutant in itertools.islice(made, request["skip"], request["skip"] + request["count"]):
        print(json.dumps(mutant))
    print(json.dumps({"end": True}))


if __name__ == "__main__":
    main()
