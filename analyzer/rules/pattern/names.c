#include "analyzer/rules/pattern/names.h"

#include <ctype.h>

#include "analyzer/python/names/arguments.h"

enum {
    MAX_ALIAS_DEPTH = 8
};

#define BUILTINS "builtins."

/* A pattern that reads an attribute of one of these means the module, whether or not the code imports it. */
/* clang-format off */
static const char *const standard_modules[] = {
    "abc", "argparse", "array", "ast", "asyncio", "atexit", "base64", "bdb", "binascii", "bisect",
    "builtins", "bz2", "calendar", "cgi", "cmath", "cmd", "code", "codecs", "codeop", "collections",
    "colorsys", "compileall", "concurrent", "configparser", "contextlib", "contextvars", "copy", "copyreg",
    "crypt", "csv", "ctypes", "curses", "dataclasses", "datetime", "dbm", "decimal", "difflib", "dis",
    "distutils", "doctest", "email", "encodings", "ensurepip", "enum", "errno", "faulthandler", "fcntl",
    "filecmp", "fileinput", "fnmatch", "fractions", "ftplib", "functools", "gc", "getopt", "getpass",
    "gettext", "glob", "graphlib", "grp", "gzip", "hashlib", "heapq", "hmac", "html", "http", "imaplib",
    "imp", "importlib", "inspect", "io", "ipaddress", "itertools", "json", "keyword", "linecache", "locale",
    "logging", "lzma", "mailbox", "mailcap", "marshal", "math", "mimetypes", "mmap", "msvcrt",
    "multiprocessing", "netrc", "nt", "ntpath", "numbers", "operator", "optparse", "os", "pathlib", "pdb",
    "pickle", "pipes", "pkgutil", "platform", "plistlib", "poplib", "posix", "posixpath", "pprint",
    "profile", "pstats", "pty", "pwd", "py_compile", "pydoc", "queue", "quopri", "random", "re", "readline",
    "reprlib", "resource", "rlcompleter", "runpy", "sched", "secrets", "select", "selectors", "shelve",
    "shlex", "shutil", "signal", "site", "smtplib", "socket", "socketserver", "sqlite3", "ssl", "stat",
    "statistics", "string", "stringprep", "struct", "subprocess", "sys", "sysconfig", "syslog", "tarfile",
    "telnetlib", "tempfile", "termios", "textwrap", "threading", "time", "timeit", "tkinter", "token",
    "tokenize", "tomllib", "trace", "traceback", "tracemalloc", "tty", "turtle", "types", "typing",
    "unicodedata", "unittest", "urllib", "uuid", "venv", "warnings", "wave", "weakref", "webbrowser",
    "winreg", "wsgiref", "xml", "xmlrpc", "zipapp", "zipfile", "zipimport", "zlib", "zoneinfo", NULL,
};
/* clang-format on */

bool name_may_be(const struct node *node, const char *name)
{
    FOR_MEMBERS (member, node->cell)
        if (string_is(member->name->text, name))
            return true;
    return false;
}

static struct node *root_of(struct search *search, const struct node *node)
{
    for (; node->kind == NODE_ATTRIBUTE || node->kind == NODE_PARENTHESES; node = node->child)
        unit_spend(search->unit, 1);
    return (struct node *)node;
}

static bool is_builtin(const struct qualified_name *name)
{
    return starts_with(bytes_of(name->text), BUILTINS);
}

static const char *attribute_set_by(struct search *search, struct node *call)
{
    struct node *name =
        name_may_be(call->child, BUILTINS "setattr") ? argument_find(search->unit, call, 1, NULL).node : NULL;
    struct node *object = name ? argument_find(search->unit, call, 0, NULL).node : NULL;

    if (!object || !object->cell || !object->cell->members)
        return NULL;
    struct constants names = search_constants(search, name);
    return constants_are_known(names) && names.count == 1
               ? interner_add(&search->unit->strings, names.first->text)
               : NAME_UNKNOWN;
}

static bool is_replaced(struct search *search, const char *word)
{
    static const char replaced;
    struct pair_map *pairs = &search->unit->pairs;

    if (pair_map_add(pairs, &replaced, NULL)) {
        struct nodes attributes = search_nodes(search, NODE_ATTRIBUTE);
        struct nodes calls = search_nodes(search, NODE_CALL);

        FOR_EACH (node, attributes)
            if (((*node)->flags & NODE_IS_TARGET) && (*node)->child->cell && (*node)->child->cell->members)
                pair_map_add(pairs, &replaced, node_attribute(*node));
        FOR_EACH (call, calls) {
            const char *attribute = attribute_set_by(search, *call);

            if (attribute)
                pair_map_add(pairs, &replaced, string_is(attribute, NAME_UNKNOWN) ? &replaced : attribute);
        }
    }
    return pair_map_get(pairs, &replaced, word) || pair_map_get(pairs, &replaced, &replaced);
}

bool attribute_is_replaced(struct search *search, const struct node *attribute)
{
    return attribute->parent->kind == NODE_CALL && attribute->child->cell &&
           attribute->child->cell->members && is_replaced(search, node_attribute(attribute));
}

/* How many different things the name is known to stand for. Two spellings of one count once. */
static size_t count_meanings(const struct node *name)
{
    size_t count = 0;

    FOR_MEMBERS (member, name->cell)
        count += member->name->certainty == CERTAINTY_SURE && !member->name->alias;
    return count;
}

/* Whether the expression can be nothing but the one thing that the resolver has found. */
static bool is_settled(struct search *search, struct node *node, unsigned depth)
{
    struct node *name = root_of(search, node);

    if (name->kind != NODE_NAME || depth == MAX_ALIAS_DEPTH || count_meanings(name) != 1)
        return false;
    for (const struct node *part = node; part != name; part = part->child)
        if (part->kind == NODE_ATTRIBUTE && is_replaced(search, node_attribute(part)))
            return false;

    const struct variable *variable = scopes_look_up(search->order.scopes, name).variable;
    if (json_get_bool(variable->remembered, "assigned"))
        return false;
    for (const struct binding *binding = variable->bindings; binding; binding = binding->next) {
        if (!unit_spend(search->unit, 1))
            return false;
        if (binding->kind != BINDING_IMPORT &&
            (binding->kind != BINDING_VALUE || !is_settled(search, binding->value, depth + 1)))
            return false;
    }
    FOR_MEMBERS (member, name->cell)
        if (is_replaced(search,
                        interner_add(&search->unit->strings, bytes_of(dotted_leaf(member->name->text)))))
            return false;
    return true;
}

bool name_is_disguised(struct search *search, struct node *name)
{
    const char *word = name->first->word;
    bool is_object = name->parent->kind == NODE_ATTRIBUTE;
    bool is_imported = false;
    bool is_class = false;

    if ((!is_object && !argument_call_of(name)) || (name->flags & NODE_IS_UNREAD))
        return false;
    const struct variable *variable = scopes_look_up(search->order.scopes, name).variable;
    bool is_well_known = is_object ? string_in(word, standard_modules) : qualified_name_is_builtin(word);
    if (!variable->bindings && !variable->remembered)
        return !is_object && is_well_known && is_replaced(search, word);
    for (const struct binding *binding = variable->bindings; binding && unit_spend(search->unit, 1);
         binding = binding->next) {
        is_imported = is_imported || binding->kind == BINDING_IMPORT;
        is_class = is_class || binding->name->parent->kind == NODE_CLASS;
    }
    if (variable->is_assigned)
        return is_well_known || is_imported ? !is_settled(search, name, 0) || !name_may_be(name, word)
                                            : is_object && is_class && islower((unsigned char)*word);
    /* Only imports bind it. A rule may well say np.load, but not call another module json. */
    FOR_MEMBERS (member, name->cell)
        if ((is_well_known || !is_object) && member->name->certainty == CERTAINTY_SURE &&
            !member->name->alias && !string_is(dotted_leaf(member->name->text), word))
            return true;
    return false;
}

static const struct way *match_part(struct attempt *attempt, const struct node *pattern, struct bytes part,
                                    const struct node *code, const struct way *given)
{
    if (!is_metavariable(pattern))
        return bytes_equal(part, bytes_of(pattern->first->word)) ? given : NULL;
    return ways_capture(attempt,
                        (struct capture){.name = pattern->first->word, .span = node_span(code), .text = part},
                        given);
}

/* From the right, so that a metavariable at the pattern's start takes all that is left. */
static const struct way *match_text(struct attempt *attempt, const struct node *pattern, struct bytes name,
                                    const struct node *code, const struct way *given)
{
    for (; given && pattern->kind == NODE_ATTRIBUTE; pattern = pattern->child) {
        const char *dot = memrchr(name.data, '.', name.length);

        if (!dot)
            return NULL;
        given = match_part(attempt, pattern->child->next,
                           (struct bytes){dot + 1, name.length - (size_t)(dot + 1 - name.data)}, code, given);
        name.length = (size_t)(dot - name.data);
    }
    return given ? match_part(attempt, pattern, name, code, given) : NULL;
}

/* `$X.name` is for what the code has imported by name: not for every builtin, or all that a * may bring. */
static bool is_bound_by_name(struct search *search, struct node *code)
{
    struct node *root = root_of(search, code);
    const struct variable *variable =
        root->kind == NODE_NAME ? scopes_look_up(search->order.scopes, root).variable : NULL;

    return !variable || variable->bindings || variable->remembered;
}

static bool is_fit_to_compare(struct attempt *attempt, const struct node *pattern,
                              const struct qualified_name *name, struct node *code)
{
    if (attempt->strictness == MUST_MATCH && name->certainty != CERTAINTY_SURE)
        return false;
    if (pattern->first->word[0] == '$')
        return name->certainty == CERTAINTY_SURE && !is_builtin(name) &&
               is_bound_by_name(attempt->search, code);
    /* A guess that something is os says nothing for os.$F, but row.os.system is hardly chance. */
    return name->certainty != CERTAINTY_GUESS ||
           (pattern->kind == NODE_ATTRIBUTE && pattern->last->word[0] != '$');
}

const struct way *match_resolved_name(struct attempt *attempt, const struct node *pattern, struct node *code,
                                      const struct way *given)
{
    const struct way *found = NULL;

    FOR_MEMBERS (member, code->cell) {
        struct bytes name = bytes_of(member->name->text);

        if (pattern->kind == NODE_NAME && is_builtin(member->name))
            name = bytes_of(name.data + strlen(BUILTINS));
        const struct way *fitted =
            attempt_step(attempt) ? match_text(attempt, pattern, name, code, given) : NULL;
        if (fitted && is_fit_to_compare(attempt, pattern, member->name, code))
            found = ways_join(attempt, found, fitted);
    }
    return found && (attempt->strictness == MAY_MATCH || is_settled(attempt->search, code, 0)) ? found : NULL;
}
