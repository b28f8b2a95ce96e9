#include "common/yaml_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <yaml.h>

#include "common/arena.h"
#include "common/json.h"
#include "common/text.h"

enum {
    MAX_DEPTH = 64,
    MAX_FILE_SIZE = 8 * 1024 * 1024,
    /* What all the aliases of a file may stand for. An item counts as its text and ITEM_SIZE. */
    MAX_ALIASED_SIZE = 4 * 1024 * 1024,
    ITEM_SIZE = 16
};

/* What a root item is the start of. */
struct yaml_document {
    struct yaml_item root;
    struct arena memory;
};

struct reader {
    struct arena *memory;
    const char *file;
    struct bytes text;
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    struct error *err;

    json_t *anchor_numbers; /* by name, the place in `anchors`; NULL where aliases are not allowed */
    struct {
        struct yaml_item *items;
        size_t count;
    } anchors;
    size_t aliased_size;
};

static int parser_error(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    size_t line = parser->problem_mark.line + 1;
    size_t column = parser->problem_mark.column + 1;

    if (parser->error == YAML_READER_ERROR) {
        /* Decoding runs ahead of the scanner, and reports only a byte offset. */
        for (size_t i = 0; i < parser->problem_offset && i < reader->text.length; i++) {
            line += reader->text.data[i] == '\n';
            column = reader->text.data[i] == '\n' ? 1 : column + 1;
        }
        return error_set(reader->err, "%s:%zu:%zu: %s (save the file as UTF-8 text)", reader->file, line,
                         column, parser->problem);
    }
    bool at_tab = parser->buffer.pointer < parser->buffer.last && *parser->buffer.pointer == '\t';
    return error_set(reader->err, "%s:%zu:%zu: not valid YAML: %s%s%s%s", reader->file, line, column,
                     parser->problem ? parser->problem : "out of memory", parser->context ? " " : "",
                     parser->context ? parser->context : "", at_tab ? " (indent with spaces, not tabs)" : "");
}

static int advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) ? 0 : parser_error(reader);
}

static int event_error(struct reader *reader, const char *cause)
{
    yaml_mark_t mark = reader->event.start_mark;

    return error_set(reader->err, "%s:%zu:%zu: %s", reader->file, mark.line + 1, mark.column + 1, cause);
}

static int read_item(struct reader *reader, struct yaml_item *item, int depth);

static int read_key(struct reader *reader, struct yaml_item *entry, json_t *seen, int depth)
{
    const char *name;

    entry->key = ARENA_NEW(reader->memory, struct yaml_item);
    if (read_item(reader, entry->key, depth) < 0 || yaml_item_string(entry->key, &name, reader->err) < 0)
        return -1;
    if (json_object_get(seen, name))
        return yaml_item_error(entry->key, reader->err, "duplicate key \"%s\"", name);
    json_object_set_new_nocheck(seen, name, json_null());
    return advance(reader);
}

static void append_entry(struct reader *reader, struct yaml_item *item, struct yaml_item *entry)
{
    item->items = arena_grow(reader->memory, item->items, item->count, sizeof(struct yaml_item *));
    item->items[item->count++] = entry;
}

/* `<<` adds the entries of a map, or of each of a list of maps, whose keys are not taken yet. */
static int merge(struct reader *reader, struct yaml_item *map, const struct yaml_item *merged, json_t *seen)
{
    bool is_list = merged->kind == YAML_ITEM_LIST;

    for (size_t i = 0; i < (is_list ? merged->count : 1); i++) {
        const struct yaml_item *source = is_list ? merged->items[i] : merged;

        if (yaml_item_expect(source, YAML_ITEM_MAP, reader->err) < 0)
            return -1;
        for (size_t j = 0; j < source->count; j++) {
            const char *name = source->items[j]->key->text.data;

            if (!json_object_get(seen, name))
                append_entry(reader, map, source->items[j]);
            json_object_set_new_nocheck(seen, name, json_null());
        }
    }
    return 0;
}

static int read_entries(struct reader *reader, struct yaml_item *item, enum yaml_kind kind, int depth)
{
    AUTO_JSON json_t *seen = json_object();
    const struct yaml_item *merged = NULL;

    item->kind = kind;
    if (depth > MAX_DEPTH)
        return event_error(reader, "nested too deeply");
    for (;;) {
        if (advance(reader) < 0)
            return -1;
        if (reader->event.type == YAML_SEQUENCE_END_EVENT || reader->event.type == YAML_MAPPING_END_EVENT)
            return merged ? merge(reader, item, merged, seen) : 0;
        struct yaml_item *entry = ARENA_NEW(reader->memory, struct yaml_item);
        if ((kind == YAML_ITEM_MAP && read_key(reader, entry, seen, depth) < 0) ||
            read_item(reader, entry, depth) < 0)
            return -1;
        if (reader->anchor_numbers && entry->key && !entry->key->quoted &&
            strcmp(entry->key->text.data, "<<") == 0)
            merged = entry;
        else
            append_entry(reader, item, entry);
    }
}

static int count_aliased(struct reader *reader, const struct yaml_item *item, int depth)
{
    reader->aliased_size += ITEM_SIZE + item->text.length + (item->key ? item->key->text.length : 0);
    if (reader->aliased_size > MAX_ALIASED_SIZE)
        return event_error(reader, "the aliases of this file stand for too much text");
    if (depth > MAX_DEPTH)
        return event_error(reader, "nested too deeply");
    for (size_t i = 0; i < item->count; i++)
        if (count_aliased(reader, item->items[i], depth + 1) < 0)
            return -1;
    return 0;
}

static int read_alias(struct reader *reader, struct yaml_item *item, int depth)
{
    const json_t *number = json_object_get(reader->anchor_numbers, (char *)reader->event.data.alias.anchor);
    struct yaml_item *key = item->key;

    if (!number)
        return event_error(reader, "no earlier anchor has this name (quote text that starts with *)");
    *item = reader->anchors.items[json_integer_value(number)];
    item->key = key;
    return count_aliased(reader, item, depth);
}

static int read_value(struct reader *reader, struct yaml_item *item, int depth)
{
    const yaml_event_t *event = &reader->event;

    item->text = bytes_of("");
    item->file = reader->file;
    item->line = event->start_mark.line + 1;
    item->column = event->start_mark.column + 1;
    if (event->type == YAML_SEQUENCE_START_EVENT && !event->data.sequence_start.tag)
        return read_entries(reader, item, YAML_ITEM_LIST, depth + 1);
    if (event->type == YAML_MAPPING_START_EVENT && !event->data.mapping_start.tag)
        return read_entries(reader, item, YAML_ITEM_MAP, depth + 1);
    if (event->type != YAML_SCALAR_EVENT || event->data.scalar.tag)
        return event_error(reader,
                           reader->anchor_numbers
                               ? "tags are not allowed (quote text that starts with !)"
                               : "aliases and tags are not allowed (quote text that starts with * or !)");

    struct bytes text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    item->text = arena_copy(reader->memory, text);
    item->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    return 0;
}

static const yaml_char_t *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return event->data.scalar.anchor;
    return event->type == YAML_SEQUENCE_START_EVENT ? event->data.sequence_start.anchor
                                                    : event->data.mapping_start.anchor;
}

static int read_item(struct reader *reader, struct yaml_item *item, int depth)
{
    if (!reader->anchor_numbers)
        return read_value(reader, item, depth);
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, item, depth);

    const char *anchor = (const char *)anchor_of(&reader->event);
    AUTO_FREE char *name = anchor ? xstrdup(anchor) : NULL;
    if (read_value(reader, item, depth) < 0)
        return -1;
    /* Only now, so that nothing can hold itself. */
    if (name) {
        json_object_set_new_nocheck(reader->anchor_numbers, name,
                                    json_integer((json_int_t)reader->anchors.count));
        *ARENA_APPEND(reader->memory, &reader->anchors) = *item;
    }
    return 0;
}

static int read_document(struct reader *reader, struct yaml_item *root)
{
    do {
        if (advance(reader) < 0)
            return -1;
    } while (reader->event.type == YAML_STREAM_START_EVENT ||
             reader->event.type == YAML_DOCUMENT_START_EVENT);
    if (reader->event.type == YAML_STREAM_END_EVENT)
        return event_error(reader, "the file is empty; it needs at least \"version: 1\"");
    if (read_item(reader, root, 0) < 0)
        return -1;
    do {
        if (advance(reader) < 0)
            return -1;
    } while (reader->event.type == YAML_DOCUMENT_END_EVENT);
    return reader->event.type == YAML_STREAM_END_EVENT
               ? 0
               : event_error(reader, "a file holds one YAML document");
}

static struct yaml_item *parse(const char *file, struct bytes text, bool has_aliases, struct error *err)
{
    AUTO_JSON json_t *anchor_numbers = has_aliases ? json_object() : NULL;
    struct reader reader = {.file = file, .text = text, .err = err, .anchor_numbers = anchor_numbers};

    if (!yaml_parser_initialize(&reader.parser)) {
        error_format(err, ENOMEM, "%s: out of memory", file);
        return NULL;
    }
    struct yaml_document *document = xcalloc(1, sizeof(*document));
    struct yaml_item *root = &document->root;
    reader.memory = &document->memory;
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)(text.data ? text.data : ""),
                                 text.length);
    if (read_document(&reader, root) < 0)
        yaml_item_release(&root);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}

static struct yaml_item *load(const char *path, bool has_aliases, struct error *err)
{
    AUTO_BUFFER struct buffer text = {.cap = MAX_FILE_SIZE};

    if (buffer_read_file(&text, AT_FDCWD, path, err) < 0)
        return NULL;
    return parse(path, buffer_bytes(&text), has_aliases, err);
}

struct yaml_item *yaml_tree_parse(const char *file, struct bytes text, struct error *err)
{
    return parse(file, text, false, err);
}

struct yaml_item *yaml_tree_load(const char *path, struct error *err)
{
    return load(path, false, err);
}

struct yaml_item *yaml_tree_parse_with_aliases(const char *file, struct bytes text, struct error *err)
{
    return parse(file, text, true, err);
}

struct yaml_item *yaml_tree_load_with_aliases(const char *path, struct error *err)
{
    return load(path, true, err);
}

void yaml_item_delete(struct yaml_item *item)
{
    if (item)
        arena_release(&((struct yaml_document *)item)->memory);
    free(item);
}

void yaml_item_release(struct yaml_item **item)
{
    yaml_item_delete(*item);
    *item = NULL;
}

const struct yaml_item *yaml_item_get(const struct yaml_item *map, const char *key)
{
    for (size_t i = 0; map && map->kind == YAML_ITEM_MAP && i < map->count; i++)
        if (strcmp(map->items[i]->key->text.data, key) == 0)
            return map->items[i];
    return NULL;
}

static bool is_bare(const struct yaml_item *item)
{
    return item->kind == YAML_ITEM_SCALAR && !item->quoted;
}

static bool is_word(const struct yaml_item *item, const char *word)
{
    return is_bare(item) && strcasecmp(item->text.data, word) == 0;
}

bool yaml_item_is_null(const struct yaml_item *item)
{
    return is_word(item, "") || is_word(item, "~") || is_word(item, "null");
}

void yaml_item_format_error(const struct yaml_item *item, struct error *err, const char *format, ...)
{
    char cause[ERROR_MESSAGE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    error_format(err, 0, "%s:%zu:%zu: %s", item->file, item->line, item->column, cause);
}

static int wrong_value(const struct yaml_item *item, const char *expected, struct error *err)
{
    if (item->key)
        return yaml_item_error(item, err, "\"%s\" must be %s", item->key->text.data, expected);
    return yaml_item_error(item, err, "expected %s", expected);
}

int yaml_item_expect(const struct yaml_item *item, enum yaml_kind kind, struct error *err)
{
    static const char *const descriptions[] = {
        [YAML_ITEM_SCALAR] = "a single value",
        [YAML_ITEM_LIST] = "a list, such as [a, b]",
        [YAML_ITEM_MAP] = "a map of key: value pairs",
    };

    return item->kind == kind ? 0 : wrong_value(item, descriptions[kind], err);
}

int yaml_item_check_keys(const struct yaml_item *map, const char *const *known, struct error *err)
{
    if (yaml_item_expect(map, YAML_ITEM_MAP, err) < 0)
        return -1;
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml_item *key = map->items[i]->key;
        const char *const *word = known;

        while (*word && strcmp(*word, key->text.data) != 0)
            word++;
        if (!*word)
            return yaml_item_error(key, err, "unknown key \"%s\" (did you mean \"%s\"?)", key->text.data,
                                   *known ? text_nearest(key->text.data, known) : "");
    }
    return 0;
}

int yaml_item_string(const struct yaml_item *item, const char **out, struct error *err)
{
    *out = item->text.data;
    if (item->kind != YAML_ITEM_SCALAR || yaml_item_is_null(item) || strlen(*out) != item->text.length)
        return wrong_value(item, "text", err);
    return 0;
}

int yaml_item_bool(const struct yaml_item *item, bool *out, struct error *err)
{
    *out = is_word(item, "true");
    return *out || is_word(item, "false") ? 0 : wrong_value(item, "true or false", err);
}

static bool was_wholly_read(const struct yaml_item *item, const char *end)
{
    return is_bare(item) && errno == 0 && item->text.length > 0 && end == item->text.data + item->text.length;
}

int yaml_item_number(const struct yaml_item *item, double min, double max, double *out, struct error *err)
{
    char *end;

    errno = 0;
    *out = strtod(item->text.data, &end);
    if (was_wholly_read(item, end) && *out >= min && *out <= max)
        return 0;
    AUTO_FREE char *expected = xasprintf("a number from %.15g to %.15g", min, max);
    return wrong_value(item, expected, err);
}

int yaml_item_integer(const struct yaml_item *item, int64_t min, int64_t max, int64_t *out, struct error *err)
{
    char *end;

    errno = 0;
    *out = strtoll(item->text.data, &end, DECIMAL);
    if (was_wholly_read(item, end) && *out >= min && *out <= max)
        return 0;
    AUTO_FREE char *expected = xasprintf("a whole number from %lld to %lld", (long long)min, (long long)max);
    return wrong_value(item, expected, err);
}
