#include "analyzer/python/names/meaning.h"

#include <stdlib.h>

#include "analyzer/words.h"

/* In strcmp order. */
static const char *const builtins[] = {
    "ArithmeticError",
    "AssertionError",
    "AttributeError",
    "BaseException",
    "BaseExceptionGroup",
    "BlockingIOError",
    "BrokenPipeError",
    "BufferError",
    "BytesWarning",
    "ChildProcessError",
    "ConnectionAbortedError",
    "ConnectionError",
    "ConnectionRefusedError",
    "ConnectionResetError",
    "DeprecationWarning",
    "EOFError",
    "Ellipsis",
    "EncodingWarning",
    "EnvironmentError",
    "Exception",
    "ExceptionGroup",
    "FileExistsError",
    "FileNotFoundError",
    "FloatingPointError",
    "FutureWarning",
    "GeneratorExit",
    "IOError",
    "ImportError",
    "ImportWarning",
    "IndentationError",
    "IndexError",
    "InterruptedError",
    "IsADirectoryError",
    "KeyError",
    "KeyboardInterrupt",
    "LookupError",
    "MemoryError",
    "ModuleNotFoundError",
    "NameError",
    "NotADirectoryError",
    "NotImplemented",
    "NotImplementedError",
    "OSError",
    "OverflowError",
    "PendingDeprecationWarning",
    "PermissionError",
    "ProcessLookupError",
    "PythonFinalizationError",
    "RecursionError",
    "ReferenceError",
    "ResourceWarning",
    "RuntimeError",
    "RuntimeWarning",
    "StopAsyncIteration",
    "StopIteration",
    "SyntaxError",
    "SyntaxWarning",
    "SystemError",
    "SystemExit",
    "TabError",
    "TimeoutError",
    "TypeError",
    "UnboundLocalError",
    "UnicodeDecodeError",
    "UnicodeEncodeError",
    "UnicodeError",
    "UnicodeTranslateError",
    "UnicodeWarning",
    "UserWarning",
    "ValueError",
    "Warning",
    "ZeroDivisionError",
    "__build_class__",
    "__builtins__",
    "__import__",
    "__loader__",
    "__spec__",
    "abs",
    "aiter",
    "all",
    "anext",
    "any",
    "ascii",
    "bin",
    "bool",
    "breakpoint",
    "bytearray",
    "bytes",
    "callable",
    "chr",
    "classmethod",
    "compile",
    "complex",
    "copyright",
    "credits",
    "delattr",
    "dict",
    "dir",
    "divmod",
    "enumerate",
    "eval",
    "exec",
    "exit",
    "filter",
    "float",
    "format",
    "frozenset",
    "getattr",
    "globals",
    "hasattr",
    "hash",
    "help",
    "hex",
    "id",
    "input",
    "int",
    "isinstance",
    "issubclass",
    "iter",
    "len",
    "license",
    "list",
    "locals",
    "map",
    "max",
    "memoryview",
    "min",
    "next",
    "object",
    "oct",
    "open",
    "ord",
    "pow",
    "print",
    "property",
    "quit",
    "range",
    "repr",
    "reversed",
    "round",
    "set",
    "setattr",
    "slice",
    "sorted",
    "staticmethod",
    "str",
    "sum",
    "super",
    "tuple",
    "type",
    "vars",
    "zip",
};

static const struct {
    const char *name;
    const char *usual;
} aliases[] = {
    {"posix", "os"},
    {"nt", "os"},
    {"posixpath", "os.path"},
    {"_io", "io"},
    {"io.open", "builtins.open"},
    {"_operator", "operator"},
    {"_pickle", "pickle"},
    {"_socket", "socket"},
    {"builtins.__builtins__", "builtins"},
    {"_frozen_importlib", "importlib._bootstrap"},
    {"_frozen_importlib_external", "importlib._bootstrap_external"},
};

/* A library's attribute with one of these names, leading underscores aside, is that module. */
static const char *const distinctive_modules[] = {
    "os",       "sys",       "builtins",        "posix",  "subprocess", "ctypes",   "importlib",
    "inspect",  "gc",        "marshal",         "pickle", "runpy",      "pty",      "pkgutil",
    "pydoc",    "shutil",    "socket",          "ssl",    "codecs",     "tempfile", "pathlib",
    "operator", "threading", "multiprocessing", NULL,
};

/* These are as often something else, as in scipy.signal or numpy.random. */
static const char *const ambiguous_modules[] = {
    "array",   "copy", "datetime", "email",  "html",     "http",   "io",     "json",
    "logging", "math", "profile",  "random", "resource", "select", "signal", "stat",
    "string",  "time", "token",    "trace",  "types",    NULL,
};

/* Worth a guess on any object, since a module can be passed around before they are read from it. */
static const char *const guessed_modules[] = {"os", "sys", "builtins", "posix", NULL};

/* Attributes that give the function itself. */
static const char *const transparent_attributes[] = {"__call__", "__func__", "__wrapped__", NULL};

static struct meaning *intern(struct meanings *meanings, struct bytes name, enum certainty certainty)
{
    static const char keys[CERTAINTY_SURE + 1];
    const char *interned =
        pool_intern(meanings->pool, name.length <= MEANING_MAX_LENGTH ? name : bytes_of(MEANING_UNKNOWN));
    void **slot = pool_slot(meanings->pool, &keys[certainty], interned);

    if (*slot)
        return *slot;
    struct meaning *meaning = *slot = POOL_NEW(meanings->pool, struct meaning);
    *meaning = (struct meaning){.name = interned, .certainty = certainty};
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (word_is(interned, aliases[i].name))
            meaning->alias = intern(meanings, bytes_of(aliases[i].usual), certainty);
    return meaning;
}

const struct meaning *meaning_named(struct meanings *meanings, struct bytes name, enum certainty certainty)
{
    return intern(meanings, name, certainty);
}

static struct meaning *join(struct meanings *meanings, const char *start, const char *separator,
                            const char *end, enum certainty certainty)
{
    char name[2 * MEANING_MAX_LENGTH + 2];
    size_t end_length = strnlen(end, MEANING_MAX_LENGTH);

    if (strlen(start) + strlen(separator) + end_length > MEANING_MAX_LENGTH)
        start = MEANING_UNKNOWN;
    char *after = mempcpy(stpcpy(stpcpy(name, start), separator), end, end_length);
    return intern(meanings, (struct bytes){name, (size_t)(after - name)}, certainty);
}

static const char *module_word(const char *attribute)
{
    while (*attribute == '_')
        attribute++;
    return word_is(attribute, "bltns") ? "builtins" : attribute; /* as enum imports it */
}

static const struct meaning *find_module(struct meanings *meanings, const struct meaning *owner,
                                         const char *attribute)
{
    const char *word = module_word(attribute);
    enum certainty certainty = CERTAINTY_SURE;

    /* socket.socket is a class. */
    if (word_is(attribute, owner->name) || word_starts(bytes_of(owner->name), "builtins."))
        return NULL;
    if (!word_in(word, distinctive_modules)) {
        if (word != attribute && globs_have_root(meanings->watched, attribute))
            word = attribute;
        else if (!globs_have_root(meanings->watched, word))
            return NULL;
        certainty = word_in(attribute, ambiguous_modules) ? CERTAINTY_GUESS : CERTAINTY_LIKELY;
    }
    return intern(meanings, bytes_of(word), certainty < owner->certainty ? certainty : owner->certainty);
}

struct attribute_meanings meaning_attribute(struct meanings *meanings, const struct meaning *owner,
                                            const char *attribute)
{
    void **slot = pool_slot(meanings->pool, owner, attribute);

    if (!*slot) {
        struct attribute_meanings *found = *slot = POOL_NEW(meanings->pool, struct attribute_meanings);

        if (word_in(attribute, transparent_attributes)) {
            found->member = owner;
        } else {
            struct meaning *member = join(meanings, owner->name, ".", attribute, owner->certainty);

            member->owner = member->owner ? member->owner : owner;
            *found = (struct attribute_meanings){member, find_module(meanings, owner, attribute)};
        }
    }
    return *(struct attribute_meanings *)*slot;
}

const struct meaning *meaning_guess(struct meanings *meanings, const char *attribute)
{
    const char *word = module_word(attribute);

    if (word_is(attribute, "__dict__"))
        return meaning_attribute(meanings, intern(meanings, bytes_of(MEANING_UNKNOWN), CERTAINTY_GUESS),
                                 attribute)
            .member;
    return word_in(word, guessed_modules) ? intern(meanings, bytes_of(word), CERTAINTY_GUESS) : NULL;
}

const struct meaning *meaning_result(struct meanings *meanings, const struct meaning *callee)
{
    return globs_have_call(meanings->watched, callee->name)
               ? join(meanings, callee->name, "", "()", callee->certainty)
               : NULL;
}

static int compare_words(const void *word, const void *entry)
{
    return strcmp(word, *(const char *const *)entry);
}

bool meaning_is_builtin(const char *word)
{
    return bsearch(word, builtins, COUNT_OF(builtins), sizeof(*builtins), compare_words);
}

const struct meaning *meaning_builtin(struct meanings *meanings, const char *word)
{
    return meaning_is_builtin(word) ? join(meanings, "builtins", ".", word, CERTAINTY_SURE) : NULL;
}

bool meaning_is_namespace(const struct meaning *meaning)
{
    return meaning->owner && word_is(word_leaf(meaning->name), "__dict__");
}
