/* Runs the front end and the resolver on a text, and writes out what they report. */
#pragma once

#include <stdlib.h>

#include "analyzer/python/front_end.h"
#include "analyzer/python/names/resolver.h"
#include "analyzer/python/names/session_context.h"
#include "analyzer/python/syntax/parser.h"
#include "tests/unit/unit.h"

/* Each takes the references as "LINE:COLUMN NAME, ...", in the order of the text. */
#define assert_names(code, wanted) assert_references(NULL, REFERENCE_NAME, "*", code, wanted)
#define assert_calls(code, wanted) assert_references(NULL, REFERENCE_CALL, "*", code, wanted)
#define assert_references(context, kind, glob, code, wanted)                      \
    do {                                                                          \
        AUTO_FREE char *found = list_references(context, NULL, kind, glob, code); \
        assert_string_equal(found, wanted);                                       \
    } while (0)

enum {
    MAX_LISTED = 64
};

struct listed {
    uint32_t offset;
    const char *text; /* interned */
};

struct listing {
    struct unit *unit;
    enum reference_kind kind;
    const char *glob;
    struct listed items[MAX_LISTED];
    size_t count;
};

static inline void list_reference(void *context, const struct reference *reference)
{
    static const char *const notes[] = {
        [CERTAINTY_GUESS] = " (guess)", [CERTAINTY_LIKELY] = " (likely)", [CERTAINTY_SURE] = ""};
    struct listing *listing = context;
    uint32_t offset = reference->node->first->start;

    if (reference->kind != listing->kind || !glob_matches(listing->glob, bytes_of(reference->name)))
        return;
    struct position position = source_locate(&listing->unit->source, &(struct source_cursor){0}, offset);
    AUTO_FREE char *text = xasprintf("%zu:%zu %s%s", position.line, position.column, reference->name,
                                     notes[reference->certainty]);
    assert_true(listing->count < MAX_LISTED);
    listing->items[listing->count++] =
        (struct listed){offset, interner_add(&listing->unit->strings, bytes_of(text))};
}

static inline int compare_listed(const void *first, const void *second)
{
    const struct listed *a = first;
    const struct listed *b = second;

    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return strcmp(a->text, b->text);
}

/*
 * Lists the references of one kind whose name fits the glob. `context` is a session's, which this adds to, or
 * NULL. With `file`, the text is an uploaded file, and the context gets its exports. The caller frees the
 * list.
 */
static inline char *list_references(json_t *context, const char *file, enum reference_kind kind,
                                    const char *glob, const char *code)
{
    static const unsigned char key[INTERNER_KEY_SIZE];
    AUTO_ARENA struct arena arena = {0};
    struct budget budget = {0};
    CLEANUP(python_release)
    struct unit unit = {.file = file,
                        .arena = &arena,
                        .strings = {.arena = &arena, .key = key},
                        .pairs.arena = &arena,
                        .budget = &budget};
    struct listing listing = {.unit = &unit, .kind = kind, .glob = glob};
    AUTO_JSON json_t *change = json_object();
    struct globs watched = {0};
    struct resolver resolver = {
        .on_reference = list_reference,
        .context = &listing,
        .in_session = context,
        .flow.names = {&unit, &watched},
    };
    struct buffer list = {0};
    struct error err;
    struct parser *parser = parser_new(&err);

    /* As if rules mentioned these. */
    resolver_watch(&watched, &arena);
    globs_add(&watched, &arena, "requests.get", NULL);
    globs_add(&watched, &arena, "cProfile.Profile().run", NULL);

    session_context_use(&resolver, &unit, context, change);
    python_read(&unit, bytes_of(code));
    assert_int_equal(unit.fault, FAULT_NONE);
    assert_int_equal(parser_run(parser, &unit), 0);
    assert_int_equal(resolver_run(&resolver, &unit), 0);
    parser_delete(parser);
    if (file)
        session_context_export(&resolver, change);
    else if (context)
        assert_int_equal(session_context_remember(&resolver, context, change), 0);
    if (context)
        session_context_apply(context, change);

    qsort(listing.items, listing.count, sizeof(*listing.items), compare_listed);
    for (size_t i = 0; i < listing.count; i++)
        if (i == 0 || listing.items[i].text != listing.items[i - 1].text)
            buffer_printf(&list, "%s%s", i > 0 ? ", " : "", listing.items[i].text);
    return buffer_take(&list);
}
