#include "analyzer/rules/pattern/certain_names.h"

#include <ctype.h>

#include "analyzer/python/names/arguments.h"

enum {
    MAX_DEPTH = 16 /* of attributes and variables together */
};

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

static bool has_name(struct node *node)
{
    node = node_unwrap(node);
    return node->cell && node->cell->members;
}

/* For setattr(module, name, value): the name; NAME_UNKNOWN if it could be any. Else NULL. */
static const char *attribute_set_by(struct search *search, struct node *call)
{
    struct node *name =
        node_may_be(call->child, "builtins.setattr") ? argument_find(search->unit, call, 1, NULL).node : NULL;

    if (!name || !has_name(argument_find(search->unit, call, 0, NULL).node))
        return NULL;
    struct constants names = search_constants(search, name);
    return constants_are_known(names) && names.count == 1
               ? interner_add(&search->unit->strings, names.first->text)
               : NAME_UNKNOWN;
}

/* `word` is interned. */
static bool is_replaced(struct search *search, const char *word)
{
    static const char replaced;
    struct pair_map *pairs = &search->unit->pairs;

    if (pair_map_add(pairs, &replaced, NULL)) {
        struct nodes attributes = search_nodes(search, NODE_ATTRIBUTE);
        struct nodes calls = search_nodes(search, NODE_CALL);

        FOR_EACH (node, attributes)
            if (((*node)->flags & NODE_IS_TARGET) && has_name((*node)->child))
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
    return !(attribute->flags & NODE_IS_TARGET) && has_name(attribute->child) &&
           is_replaced(search, node_attribute(attribute));
}

static void append_tokens(struct buffer *out, const struct node *node)
{
    for (const struct token *token = node->first; token <= node->last && !out->overflowed; token++)
        buffer_append_string(out, token->word);
}

/* `bound` is the name that an import binds. */
static const char *imported_name(struct search *search, const struct node *bound)
{
    AUTO_BUFFER struct buffer name = {.cap = NAME_MAX_LENGTH};
    const struct node *item = bound->kind == NODE_NAME ? bound->parent : bound;
    const struct node *dotted = item->kind == NODE_RENAMED ? item->child : item;

    if (item->parent->kind == NODE_IMPORT_FROM) {
        append_tokens(&name, item->parent->child);
        buffer_append_string(&name, ".");
    } else if (item == dotted) {
        return bound->first->word; /* `import a.b` binds a */
    }
    append_tokens(&name, dotted);
    if (name.overflowed ||
        (item->parent->kind == NODE_IMPORT_FROM && is_replaced(search, dotted->last->word)))
        return NULL;
    return interner_add(&search->unit->strings, buffer_bytes(&name));
}

/* What a name has without any binding of this block: a builtin, or what a * or an earlier block imported. */
static const char *inherited_name(struct search *search, const struct node *name,
                                  const struct variable *variable)
{
    const char *only = NULL;

    if (json_get_bool(variable->remembered, "assigned") || is_replaced(search, name->first->word))
        return NULL;
    FOR_MEMBERS (member, name->cell) {
        if (member->name->certainty != CERTAINTY_SURE || member->name->alias)
            continue;
        if (only)
            return NULL;
        only = member->name->text;
    }
    return only ? only : name->first->word;
}

static const char *find_name(struct search *search, struct node *node, unsigned depth);

static const char *find_variable_name(struct search *search, struct node *name, unsigned depth)
{
    const struct variable *variable = scopes_look_up(search->order.scopes, name).variable;
    const struct reaching *reaching = reaching_find(&search->order, name);
    const char *found = NULL;

    if (reaching->is_cut_short || (search->order.opens_globals && (variable->scope->kind == SCOPE_MODULE ||
                                                                   variable->scope->kind == SCOPE_CLASS)))
        return NULL;
    /* A function may run before the module has hidden a builtin. */
    bool may_be_unbound =
        !reaching->is_complete || (variable->scope->kind == SCOPE_MODULE && name->scope->is_deferred);
    if (reaching->bindings.count == 0 ||
        (may_be_unbound && (variable->remembered || qualified_name_is_builtin(variable->name)))) {
        found = inherited_name(search, name, variable);
        if (!found)
            return NULL;
    }
    FOR_EACH (binding, reaching->bindings) {
        struct node *value = (*binding)->kind == BINDING_VALUE ? (*binding)->value : NULL;

        /* As in `except ImportError: yaml = None`. None can do nothing. */
        if (value && token_is(value->first, "None") && value->kind == NODE_SINGLETON)
            continue;
        const char *next = (*binding)->kind == BINDING_IMPORT ? imported_name(search, (*binding)->name)
                           : value                            ? find_name(search, value, depth + 1)
                                                              : NULL;
        if (!next || (found && found != next))
            return NULL;
        found = next;
    }
    /* A standard module's * brings no other module under a module's name. */
    FOR_EACH (star, reaching->stars)
        if (!found || strchr(found, '.') || !unit_spend(search->unit, COUNT_OF(standard_modules)) ||
            !string_in((*star)->child->first->word, standard_modules))
            return NULL;
    return found;
}

/* The result is interned. */
static const char *find_name(struct search *search, struct node *node, unsigned depth)
{
    node = node_unwrap(node);
    if (depth == MAX_DEPTH || !unit_spend(search->unit, 4))
        return NULL;
    if (node->kind == NODE_NAME)
        return node->flags & NODE_IS_UNREAD ? NULL : find_variable_name(search, node, depth);

    const char *owner = node->kind == NODE_ATTRIBUTE ? find_name(search, node->child, depth + 1) : NULL;
    AUTO_BUFFER struct buffer name = {.cap = NAME_MAX_LENGTH};
    if (!owner || is_replaced(search, node_attribute(node)))
        return NULL;
    buffer_append_string(&name, owner);
    buffer_append_string(&name, ".");
    return buffer_append_string(&name, node_attribute(node))
               ? interner_add(&search->unit->strings, buffer_bytes(&name))
               : NULL;
}

const char *certain_name_of(struct search *search, struct node *node)
{
    return find_name(search, node, 0);
}

/* A rule may spell a variable, such as self or cursor, or a usual alias, such as np. Those are taken as
 * spelled. */
bool name_is_disguised(struct search *search, struct node *name)
{
    const char *word = name->first->word;
    struct node *whole = name;

    while (whole->parent->kind == NODE_PARENTHESES)
        whole = whole->parent;
    bool is_object = whole->parent->kind == NODE_ATTRIBUTE;
    if ((!is_object && !argument_call_of(whole)) || (name->flags & NODE_IS_UNREAD))
        return false;
    bool is_well_known = is_object ? string_in(word, standard_modules) : qualified_name_is_builtin(word);
    const char *certain = certain_name_of(search, name);
    if (certain)
        return (is_well_known || !is_object) && !string_is(dotted_leaf(certain), word);

    const struct variable *variable = scopes_look_up(search->order.scopes, name).variable;
    if (is_well_known || json_object_get(variable->remembered, "names"))
        return true;
    for (const struct binding *binding = variable->bindings; binding && unit_spend(search->unit, 1);
         binding = binding->next)
        if (binding->kind == BINDING_IMPORT ||
            (is_object && binding->name->parent->kind == NODE_CLASS && islower((unsigned char)*word)))
            return true;
    return false;
}
