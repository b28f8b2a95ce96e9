"""Taint rules in `lockgate check`. In each case, a finding is due on just the lines that end in `# !`."""

import json
import textwrap

import pytest
from checking import check_folder, check_texts, rules_of


def focus(pattern, name="$X", **keys):
    return {"patterns": [{"pattern": pattern}, {"focus-metavariable": name}], **keys}


def write_rule(folder, **keys):
    rule = {
        "id": "leak",
        "mode": "taint",
        "languages": ["python"],
        "severity": "ERROR",
        "message": "It leaks.",
        "pattern-sources": [{"pattern": "source(...)"}],
        "pattern-sinks": [{"pattern": "sink(...)"}],
        "pattern-sanitizers": [{"pattern": "clean(...)"}],
    }
    rule.update({key if key in ("options", "message") else f"pattern-{key}": v for key, v in keys.items()})
    path = folder / "taint.yaml"
    path.write_text(json.dumps({"rules": [rule]}))
    return path


def findings_in(folder, code, **keys):
    (report,) = check_texts([textwrap.dedent(code)], "--rules", write_rule(folder, **keys))
    return report["findings"]


def assert_marked_lines(folder, code, **keys):
    marked = [("leak", n) for n, line in enumerate(code.split("\n"), 1) if line.endswith("# !")]
    assert [(finding["rule"], finding["line"]) for finding in findings_in(folder, code, **keys)] == marked


FLOWS = {
    "assignment": """
        a = b = source()
        sink(a)  # !
        a = 1
        sink(a)
        c: str = b
        c += "x"
        sink(c)  # !
        sink(clean(b))
        sink(clean(b), b)  # !
        """,
    "expressions": """
        x = source()
        sink(f"a {x!r}")  # !
        sink(f"{1:{x}}")  # !
        sink("%s" % x)  # !
        sink("{}".format(x))  # !
        sink(x.strip().lower()[1:])  # !
        sink(key=[{1: (x,)}])  # !
        sink(*x)  # !
        sink(y or x)  # !
        sink(x if y else 1)  # !
        sink(1 if x else 2)
        sink(table[x])  # !
        sink(lambda: x)
        """,
    "walrus": """
        if (a := source()):
            sink(a)  # !
        (b := 1 if c else source())
        sink(b)  # !
        c and (a := 1)
        sink(a)  # !
        """,
    "unpacking": """
        a, (b, c) = 1, (source(), 2)
        sink(a, c)
        sink(b)  # !
        a, b = b, a
        sink(a)  # !
        sink(b)
        first, *rest = 1, 2, source()
        sink(first)
        sink(rest)  # !
        """,
    "fields": """
        a.b.c = source()
        sink(a.b.d, a.e)
        sink(a.b.c.f)  # !
        sink(a)  # !
        sink(a.method())  # !
        sink(a.__dict__["b"])  # !
        whole = source()
        whole.name = "x"
        sink(whole.name)
        sink(whole.other)  # !
        """,
    "items": """
        d = {"key": source(), "name": "x"}
        sink(d["name"])
        sink(d['key'])  # !
        sink(d["k\\x65y"])  # !
        sink(d[which])  # !
        d[which] = 1
        sink(d["key"])  # !
        d["key"] = 1
        sink(d)
        d[which] = source()
        sink(d["name"])  # !
        """,
    "items-that-move": """
        row = [source(), 1]
        row[1] = 2
        sink(row[1])
        row.reverse()
        sink(row[1])  # !
        """,
    "containers": """
        x = source()
        a.append(x)
        sink(a)  # !
        b.update(k=x)
        sink(b)  # !
        c.setdefault("k", []).extend([x])
        sink(c)  # !
        setattr(d, "k", x)
        sink(d.k)  # !
        list.append(e, x)
        sink(e)  # !
        add = f.append
        add(x)
        sink(f)  # !
        print(x, file=g)
        sink(g.getvalue())  # !
        h.count(x)
        sink(h)
        import requests
        requests.put(x)
        sink(requests.get())
        """,
    "aliases": """
        a = []
        b = a
        holder = {"list": a}
        b.append(source())
        sink(a)  # !
        sink(holder)  # !
        for row in rows:
            row["k"] = source()
        sink(rows)  # !
        c = d = []
        d += [source()]
        sink(c)  # !
        """,
    "not-aliases": """
        name = "x"
        out = [name]
        out.append(source())
        text = name
        text += source()
        o.field = name
        o.field = source()
        sink(name)
        for each in (first, second):
            pass
        first.append(source())
        sink(second)
        """,
    "branches": """
        x = y = source()
        if a:
            x = y = 1
        elif b:
            x = 2
        else:
            x = y = 3
        sink(x)
        sink(y)  # !
        """,
    "loops": """
        a = b = c = 0
        while more():
            sink(a)  # !
            a = b
            b = c
            c = source()
        for i in source():
            sink(i)  # !
            if i:
                d = i
                break
            if j:
                e = i
                continue
            d = e = 0
        else:
            sink(d)
            sink(e)  # !
        sink(d)  # !
        """,
    "unreachable": """
        def f():
            for i in range(3):
                continue
                sink(source())
            if a:
                return
            else:
                raise Error()
            sink(source())
        """,
    "exceptions": """
        try:
            x = source()
            risky()
            x = 1
        except Error:
            sink(x)  # !
        else:
            sink(x)
        try:
            raise Error(source())
        except Error as e:
            sink(e)  # !
        try:
            pass
        except Error:
            sink(source())
        try:
            assert a, source()
        except AssertionError as e:
            sink(e)  # !
        """,
    "finally": """
        def f():
            try:
                x = source()
                return
            finally:
                sink(x)  # !
            sink(x)
        while a:
            try:
                break
            finally:
                y = source()
        sink(y)  # !
        """,
    "with": """
        with source() as a, other() as b:
            sink(a)  # !
            sink(b)
        with (other() as c, source() as d):
            sink(c)
            sink(d)  # !
        with contextlib.suppress(Error):
            e = source()
            raise Error()
        sink(e)  # !
        """,
    "match": """
        match source():
            case [a, *b] if sink(a):  # !
                sink(b)  # !
            case Point(x=c) | {"k": c}:
                sink(c)  # !
            case str() as d:
                sink(d)  # !
            case _:
                sink(x)
        """,
    "comprehensions": """
        x = source()
        sink([i for i in x])  # !
        sink({k: 1 for row in x for k in row})  # !
        sink([1 for i in x])
        [sink(x) for x in range(3)]
        sink(i)
        """,
    "returns": """
        def same(a): return a
        def constant(a): return 1
        def fetch(): return source()
        def stub(a): ...
        def washed(a): return clean(a)
        def pair(a): return a, 1
        def each(a): yield a
        async def later(a): return a
        async def main():
            x = source()
            sink(same(x))  # !
            sink(same(1), constant(x), washed(x), pair(x)[1])
            sink(fetch())  # !
            sink(stub(x))  # !
            sink(list(each(x)))  # !
            sink(await later(x))  # !
        """,
    "arguments": """
        def a(p, q): sink(q)
        def b(p, q): sink(q)  # !
        def c(p, *, q): sink(q)  # !
        def d(p, *rest): sink(rest)  # !
        def e(**named): sink(named["q"])  # !
        def f(p, q): sink(q)  # !
        def g(p, q): sink(q)
        def h(p, q): sink(q)  # !
        x = source()
        a(x, 1); a(q=1, p=x)
        b(q=x, p=1)
        c(1, q=x)
        d(1, 2, x)
        e(q=x)
        f(*[1, x])
        g(*(x, 1)); g(**{"p": x, "q": 1})
        h(**{"p": 1, "q": x})
        """,
    "defaults": """
        x = source()
        def f(a=x): return a
        x = 1
        sink(f())  # !
        """,
    "recursion": """
        def even(n, a, b): return a if n == 0 else odd(n - 1, b, a)
        def odd(n, a, b): return 0 if n == 0 else even(n - 1, a, b)
        def twice(f, a): return f(f, a)
        sink(even(2, 0, source()))  # !
        sink(even(2, 0, 0))
        sink(twice(twice, source()))  # !
        """,
    "globals": """
        def put(a):
            global kept
            kept = a
        def get(): return kept
        def fill(box): box.append(source())
        sink(get())
        put(source())
        sink(get())  # !
        fill(mine)
        sink(mine)  # !
        def never_called(): sink(kept)  # !
        def shadows(kept): sink(kept)
        sink(globals()["kept"])  # !
        """,
    "a-global-that-a-callback-fills": """
        def pass_on(callback): callback(shared)
        def show(): sink(shared)  # !
        show()
        pass_on(lambda box: box.append(source()))
        """,
    "uncalled-functions": """
        def start(): Relay(source())
        class Relay:
            def __init__(self, a): middle(a)
        def middle(a): last(a)
        last = lambda a: sink(a)  # !
        """,
    "closures": """
        def hold(a): return lambda: a
        sink(hold(source())())  # !
        sink(hold(1)())
        def outer():
            def put(a):
                nonlocal kept
                kept = a
            kept = 1
            put(source())
            sink(kept)  # !
        def printer(a):
            def show(): sink(a)  # !
            return show
        printer(source())
        """,
    "raising-functions": """
        def fail(a): raise Error(a)
        try:
            fail(source())
        except Error as e:
            sink(e)  # !
        """,
    "functions-as-values": """
        def a(v): sink(v)  # !
        def b(v): sink(v)  # !
        def c(v): sink(v)  # !
        def d(v): sink(v)  # !
        def e(v): sink(v)  # !
        def f(v): sink(v)
        def g(v): sink(v)  # !
        def apply(function, v): return function(v)
        def apply_to_all(function, v): return list(map(function, v))
        x = source()
        list(map(a, x))
        apply(b, x)
        apply(f, 1)
        apply_to_all(g, x)
        Thread(target=c, args=(x,))
        {"k": d}["k"](x)
        list(map(functools.partial(e), x))
        (lambda v: sink(v))(x)  # !
        """,
    "a-name-that-may-be-something-else": """
        def f(a): return 1
        if c:
            f = str
        sink(f(source()))  # !
        if 0:
            def repr(a): return 1
        sink(repr(source()))  # !
        """,
    "decorators": """
        def logged(function):
            def wrapper(*args, **named):
                sink(args)  # !
                return function(*args, **named)
            return wrapper
        @logged
        def f(name, key):
            sink(name)
            sink(key)  # !
        f("x", source())
        @functools.cache
        def g(): return source()
        sink(g())  # !
        """,
    "methods": """
        class Client:
            def __init__(self, name, key):
                self.name = name
                self.key = key
            def get_name(self): return self.name
            def get_key(self): return self.key
            def greet(self): sink(self.get_name())
            def leak(self): sink(self.get_key())  # !
            @property
            def token(self): return self.key
            @staticmethod
            def show(a): sink(a)  # !
            @classmethod
            def make(cls, key): return cls("x", key)
        c = Client("x", source())
        c.greet()
        c.leak()
        sink(c.name, c.get_name(), Client("x", "y").get_key())
        sink(c.token)  # !
        Client.show(source())
        sink(Client.make(source()).key)  # !
        getter = c.get_key
        sink(getter())  # !
        """,
    "inheritance": """
        class Base:
            KEY = source()
            def __init__(self, name, key): self.name, self.key = name, key
            def run(self): self.step(self.key)
            def step(self, a): pass
        class Child(Base):
            def __init__(self, key): super().__init__("x", key)
            def step(self, a): sink(a)  # !
        child = Child(source())
        child.run()
        sink(child.name)
        sink(Child.KEY)  # !
        """,
    "special-methods": """
        class Odd:
            def __str__(self): return source()
            def __call__(self, a): sink(a)  # !
            def __add__(self, a): sink(a)  # !
            def __setitem__(self, k, a): sink(a)  # !
        sink(f"{Odd()}")  # !
        sink(Odd())  # !
        odd = Odd()
        odd(source())
        odd + source()
        odd[0] = source()
        """,
    "methods-by-name": """
        class A:
            def one(self, a): sink(a)  # !
            def two(self, a): sink(a)
        class B:
            def one(self, a): sink(a)  # !
        getattr(A(), "one")(source())
        getattr(B(), which)(source())
        """,
    "a-method-that-is-replaced": """
        class A:
            def hide(self, a): return 1
        a = A()
        a.hide = str
        sink(a.hide(source()))  # !
        """,
    "managers-that-may-swallow": """
        def f(manager):
            with manager:
                x = source()
                risky()
                x = 1
            sink(x)  # !
        with open(path):
            y = source()
            y = clean(y)
        sink(y)
        with library.quiet():
            raise Error()
        sink(source())  # !
        """,
    "positions-that-change": """
        row = [1, source()]
        row[0] = 1
        del row[0]
        sink(row[0])  # !
        row = [1, source()]
        row[0] = 1
        row[:1] = []
        sink(row[0])  # !
        row = [1, source()]
        row[0] = 1
        random.shuffle(row)
        sink(row[0])  # !
        pair = (1, source())
        pair *= 2
        sink(pair[3])  # !
        first, second = {source(): 1, 0: 1}
        sink(first)  # !
        """,
    "aliases-without-an-assignment": """
        with a as b:
            b.write(source())
        sink(a)  # !
        (d := c)
        d.append(source())
        sink(c)  # !
        (e.append)(source())
        sink(e)  # !
        """,
    "positional-only-parameters": """
        def f(a=1, /, **named):
            sink(a)
            sink(named)  # !
        def g(a, /, b): sink(a)  # !
        f(a=source())
        g(source(), 1)
        """,
    "a-callback-that-reads-what-its-caller-wrote": """
        def run(callback):
            global kept
            kept = source()
            callback()
        def show(): sink(kept)  # !
        run(show)
        kept = 1
        """,
    "a-function-that-is-passed-to-itself": """
        def call(function, *rest): return function(*rest)
        def show(a): sink(a)  # !
        call(call, call, call, show, source())
        """,
    "calls-that-python-makes": """
        class A:
            def __new__(cls, a): sink(a)  # !
        @dataclass
        class B:
            key: str
            def __post_init__(self): sink(self.key)  # !
        class C:
            def __xor__(self, a): sink(a)  # !
        def show(a): sink(a)  # !
        A(source())
        B(source())
        C() ^ source()
        show.__call__(source())
        """,
    "a-method-that-may-not-be-defined": """
        class A:
            def hide(self, a): return a
        class B(A):
            if c:
                def hide(self, a): return 1
        sink(B().hide(source()))  # !
        """,
    "a-long-chain-of-attributes": f"a{'.b' * 70} = source()\nsink(a)  # !",
    "a-long-chain-of-aliases": f"b = a{' or c' * 70}\nb.append(source())\nsink(a)  # !",
    "a-function-past-the-caps": "def f(a): sink(a)  # !\ndef g(a): sink(a)  # !\n"
    + "".join(f"o.f{i} = source()\n" for i in range(70))
    + "o.show = f\no.show(source())\np.a.b.c.d.show = g\np.a.b.c.d.show(source())",
    "past-the-caps": "\n"
    + "".join(f"o.f{i} = source()\n" for i in range(100))
    + "sink(o.f99)  # !\nd.a.b.c.d.e.f.g = source()\nsink(d.a.b.c.d.e.f.g)  # !\n"
    + "sink(("
    + "1, " * 40
    + "source())[40])  # !\n",
}


@pytest.mark.parametrize("name", FLOWS)
def test_taint_follows_the_code(scratch, name):
    assert_marked_lines(scratch, FLOWS[name])


LABELLED = [
    {"pattern": "a()", "label": "A"},
    {"pattern": "b()", "label": "B"},
    {"pattern": "upgrade(...)", "label": "C", "requires": "A"},
]

RULES = {
    "resolved-names": (
        {"sources": [{"pattern": "os.environ"}], "sinks": [{"pattern": "print(...)"}]},
        """
        from os import environ as e
        show = print
        show(e.get("KEY"))  # !
        show(other.environ)
        """,
    ),
    "parameter-as-source": (
        {"sources": [focus("def handle($X, ...):\n  ...")]},
        """
        def handle(request, other):
            sink(request.body)  # !
            sink(other)
            request = 1
            sink(request)
        """,
    ),
    "exact-sources": (
        {"sources": [{"pattern": "wide(...)"}, {"pattern": "narrow(...)", "exact": True}]},
        """
        wide(sink(x))  # !
        narrow(sink(x))
        sink(narrow())  # !
        """,
    ),
    "exact-sanitizers": (
        {"sanitizers": [{"pattern": "wide(...)"}, {"pattern": "narrow(...)", "exact": True}]},
        """
        wide(sink(source()))
        narrow(sink(source()))  # !
        sink(narrow(source()))
        """,
    ),
    "a-sanitizer-must-be-certain": (
        {"sanitizers": [{"pattern": "shlex.quote(...)"}]},
        """
        from shlex import quote, quote as perhaps
        if c:
            perhaps = str
        sink(quote(source()))
        sink(perhaps(source()))  # !
        """,
    ),
    "sinks": (
        {
            "sinks": [
                focus("second($A, $X)"),
                {"pattern": "wide(...)", "exact": False},
                {"pattern": "return ..."},
                {"pattern": "$O.field = $V"},
                {"pattern": "sink(...)"},
            ]
        },
        """
        def f():
            x = source()
            second(x, 1)
            second(1,
                   x)  # !
            wide(1 if x else 2)  # !
            o.field = x  # !
            sink(  # !
                sink(x))
            sink(1 if
                 sink(x) else 2)  # !
            return x  # !
        """,
    ),
    "side-effects": (
        {
            "sources": [
                focus("fill($X)", **{"by-side-effect": True}),
                focus("sink($X, once=True)", **{"by-side-effect": "only"}),
            ],
            "sanitizers": [focus("check($X)", **{"by-side-effect": True})],
        },
        """
        fill(a)
        sink(a)  # !
        c and check(a)
        sink(a)  # !
        check(a.name)
        sink(a.name)
        check(a)
        sink(a)
        sink(b, once=True)
        sink(b, once=True)  # !
        """,
    ),
    "not-conflicting": (
        {"sanitizers": [{"pattern": "$F(...)", "not_conflicting": True}]},
        """
        sink(source())  # !
        sink(other(source()))
        """,
    ),
    "propagators": (
        {
            "propagators": [
                {"pattern": "$A.keep($B)", "from": "$B", "to": "$A"},
                {"pattern": "copy($A, $B)", "from": "$B", "to": "$A"},
                {"pattern": "$A.wrap($B)", "from": "$B", "to": "$A", "by-side-effect": False},
            ],
            "options": {"taint_assume_safe_functions": True},
        },
        """
        x = source()
        a.b.keep(x)
        sink(a.b)  # !
        sink(a.c)
        copy(d, x)
        sink(d)  # !
        sink(e.wrap(x))  # !
        sink(e, e.other(x))
        """,
    ),
    "labels": (
        {
            "sources": LABELLED,
            "sinks": [
                {"pattern": "both(...)", "requires": "A and B"},
                {"pattern": "only(...)", "requires": "A and not (B or C)"},
                {"pattern": "third(...)", "requires": "C"},
                {"pattern": "sink(...)"},
            ],
        },
        """
        both(a())
        both(a(), b())  # !
        only(a())  # !
        only(a() + b())
        third(upgrade(a()))  # !
        third(upgrade(b()))
        sink(a())
        def f(p): both(p, b())  # !
        def g(p): return upgrade(p)
        f(a())
        third(g(a()))  # !
        third(g(b()))
        """,
    ),
    "propagated-labels": (
        {
            "sources": LABELLED,
            "propagators": [
                {"pattern": "$O.keep($V)", "from": "$V", "to": "$O", "label": "K", "replace-labels": ["A"]}
            ],
            "sinks": [{"pattern": "kept(...)", "requires": "K"}, {"pattern": "first(...)", "requires": "A"}],
        },
        """
        x.keep(a())
        kept(x)  # !
        first(x)
        y.keep(b())
        kept(y)
        """,
    ),
    "safe-indexes-and-comparisons": (
        {"options": {"taint_assume_safe_indexes": True, "taint_assume_safe_comparisons": True}},
        """
        x = source()
        sink(table[x], x == 1, x in y)
        sink(x[0])  # !
        sink(not x)  # !
        """,
    ),
    "safe-numbers-and-booleans": (
        {"options": {"taint_assume_safe_numbers": True, "taint_assume_safe_booleans": True}},
        """
        x = source()
        sink(x + 1, not x, x < y)
        sink(x + y)  # !
        sink(x % 2)  # !
        """,
    ),
    "only-assignments": (
        {"options": {"taint_only_propagate_through_assignments": True}},
        """
        x = y = source()
        sink(y)  # !
        sink(x + "a", f"{x}", x.a, x[0], f(x))
        """,
    ),
    "unified-metavariables": (
        {
            "sources": [{"pattern": "source($NAME)"}],
            "sinks": [{"pattern": "sink($NAME, ...)"}],
            "options": {"taint_unify_mvars": True},
        },
        """
        x = source("a")
        sink("a", x)  # !
        sink("b", x)
        """,
    ),
    "focus-on-the-source": (
        {"options": {"taint_focus_on": "source"}},
        """
        x = source()  # !
        y = source()
        sink(x)
        """,
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_each_key_of_a_rule_does_what_the_manual_says(scratch, name):
    keys, code = RULES[name]
    assert_marked_lines(scratch, code, **keys)


def test_a_message_quotes_the_source_and_the_sink(scratch):
    findings = findings_in(
        scratch,
        "sink(out, source('a') + source('b'))",
        message="$NAME goes to $WHERE",
        sources=[{"pattern": "source($NAME)"}],
        sinks=[{"pattern": "sink($WHERE, ...)"}],
    )
    assert sorted(finding["message"] for finding in findings) == ["'a' goes to out", "'b' goes to out"]


def test_a_trace_leads_from_the_source_through_a_function_to_the_sink(scratch):
    (finding,) = findings_in(scratch, "def show(a):\n    b = a\n    sink(b)\nkey = source()\nshow(key)")
    assert [(step["line"], step["column"], step["code"]) for step in finding["trace"]] == [
        (4, 7, "source()"),
        (4, 1, "key = source()"),
        (5, 1, "show(key)"),
        (2, 5, "b = a"),
        (3, 5, "sink(b)"),
    ]


def test_a_long_trace_keeps_its_ends_and_cuts_its_code(scratch):
    steps = "".join(f"x = x + '{'é' * 200}'\n" for _ in range(100))
    (finding,) = findings_in(scratch, f"x = source()\n{steps}sink(x)")
    codes = [step["code"] for step in finding["trace"]]
    assert (codes[0], codes[-1]) == ("source()", "sink(x)")
    assert len(codes) <= 12 and max(len(code.encode()) for code in codes) <= 80


@pytest.mark.parametrize(
    ("condition", "words"), [("A and", "expected a label"), ("A B", 'at "B"'), ("(" * 999, "256 words")]
)
def test_a_faulty_condition_is_refused_at_load(lockgate, scratch, condition, words):
    path = write_rule(scratch, sinks=[{"pattern": "sink(...)", "requires": condition}])
    done = lockgate("check", "--rules", path, "-", input="pass")
    assert done.returncode == 2 and "leak" in done.stderr and words in done.stderr


def repeat(line, count):
    return "".join(line.format(i=i, next=i + 1) for i in range(count))


def nest(header, depth, body):
    return "".join(" " * level + header + "\n" for level in range(depth)) + " " * depth + body + "\n"


LARGE = {
    "assignments": "v0 = source()\n" + repeat("v{next} = v{i} + 'a'\n", 40000) + "sink(v40000)",
    "branches": "x = source()\n" + repeat("if c:\n    v{i} = x\n", 30000) + "sink(v0)",
    "elif": "x = source()\nif c: pass\n" + repeat("elif c: v{i} = x\n", 20000) + "sink(v0)",
    "try": "x = source()\ntry:\n" + repeat("    v{i} = f(x); v{i} = 1\n", 20000) + "except E:\n    sink(v0)",
    "breaks": "x = source()\nwhile c:\n" + repeat("    v{i} = x\n    if c: break\n", 20000) + "sink(v0)",
    "loops": "x = source()\nwhile c:\n" + repeat("    for v{i} in x: w{i} = v{i}\n", 10000) + "sink(w0)",
    "appends": repeat("v{i} = source(); out.append(v{i})\n", 10000) + "sink(out)",
    "call-chain": repeat("def f{i}(a): return f{next}(a)\n", 10000) + "def f10000(a): sink(a)\nf0(source())",
    "one-name-many-functions": "def f(a): return a\ndef g(a): return f(a)\nx = g(source())\n" * 5000
    + "sink(x)",
    "methods-that-call-each-other": "class A:\n"
    + repeat("    def m{i}(self, a):\n        self.v{i} = str(self) + self.m{next}(a) + self.m0(a)\n", 40)
    + "    def m40(self, a): sink(a)\nA().m0(source())",
    "operator-chain": "sink(source()" + " + a" * 5000 + ")",
    "method-chain": "sink(source()" + ".a()" * 2500 + ")",
    "nested-loops": nest("for i in r:", 90, "a = b; b = c; c = source()") + "sink(a)",
}


@pytest.mark.parametrize("name", LARGE)
def test_large_ordinary_code_is_followed_to_its_end(scratch, name):
    assert [finding["rule"] for finding in findings_in(scratch, LARGE[name])] == ["leak"]


PATHOLOGICAL = {
    "one-step-a-turn": "while c:\n"
    + repeat("    v{i} = v{next}\n", 20000)
    + "    v20000 = source()\nsink(v0)",
    "nested-finally": "x = source()\n"
    + "".join(f"{' ' * i}try: f()\n{' ' * i}finally:\n" for i in range(60))
    + " " * 60
    + "f()\nsink(x)",
    "nested-aliases": "b = a" + " or c" * 800 + "\nb.append(source())\nsink(a)",
    "nested-conditionals": "sink(" + "a if b else " * 2500 + "source())",
}


@pytest.mark.parametrize("name", PATHOLOGICAL)
def test_code_that_is_too_costly_to_follow_is_rejected(scratch, name):
    (report,) = check_texts([PATHOLOGICAL[name]], "--rules", write_rule(scratch))
    assert rules_of(report) == {"gate-limit"}


def test_a_notebook_may_define_one_name_many_times(scratch):
    script = "def task(a): return a\ndef step(a): return task(a)\ndef main(a): return step(a)\n"
    cells = [f"{script}main(source({i}))" for i in range(300)]
    cells += ["class Base:\n    def show(self, a): sink(a)"] * 2 + [f"class Base: n = {i}" for i in range(10)]
    cells += ["def task(a): sink(a)", "main(source())", "class Child(Base): pass\nChild().show(source())"]
    notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    (scratch / "many.ipynb").write_text(json.dumps(notebook))
    (report,) = check_folder(scratch / "many.ipynb", "--rules", write_rule(scratch))
    assert [(finding["rule"], finding["trace"][1]["code"]) for finding in report["findings"]] == [
        ("leak", "main(source())"),
        ("leak", "Child().show(source())"),
    ]
