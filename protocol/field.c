#include "protocol/field.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* Every whole double up to here is exact. */
#define MAX_WHOLE 0x1p53

/* Any LIST_OF. It is copied in and out, since it is not of the member's own type. */
struct list LIST_OF(char);

int names_find(const char *const *names, struct bytes name)
{
    for (int i = 0; names[i]; i++)
        if (bytes_equal(name, bytes_of(names[i])))
            return i;
    return -1;
}

bool names_contain_any_case(const char *const *names, struct bytes name)
{
    for (; *names; names++)
        if (strlen(*names) == name.length && strncasecmp(*names, name.data, name.length) == 0)
            return true;
    return false;
}

bool texts_contain(struct texts texts, const char *wanted)
{
    return map_find(texts.items, texts.count, sizeof(*texts.items), wanted);
}

bool texts_equal(struct texts a, struct texts b)
{
    for (size_t i = 0; i < a.count && i < b.count; i++)
        if (strcmp(a.items[i], b.items[i]) != 0)
            return false;
    return a.count == b.count;
}

struct texts texts_copy(struct arena *arena, struct texts texts)
{
    struct texts copy = {texts.items ? arena_allocate(arena, 0) : NULL, 0};

    FOR_EACH (text, texts)
        *ARENA_APPEND(arena, &copy) = arena_copy(arena, bytes_of(*text)).data;
    return copy;
}

void *map_find(const void *items, size_t count, size_t item_size, const char *name)
{
    for (size_t i = 0; name && i < count; i++) {
        const char **item = (const char **)((const char *)items + i * item_size);

        if (strcmp(*item, name) == 0)
            return item;
    }
    return NULL;
}

const struct field *fields_find(const struct field *table, const char *name)
{
    for (; table->name; table++)
        if (strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

static bool is_whole(double number)
{
    return number == floor(number) && fabs(number) <= MAX_WHOLE;
}

static int expect(bool holds, const char *what, struct error *err)
{
    return holds ? 0 : error_set(err, "must be %s", what);
}

static int read_integer(const json_t *value, int64_t *out, struct error *err)
{
    bool whole_real = json_is_real(value) && is_whole(json_real_value(value));

    *out = whole_real ? (int64_t)json_real_value(value) : json_integer_value(value);
    return expect(whole_real || json_is_integer(value), "a whole number", err);
}

static int read_counts(const struct field *field, const json_t *value, int64_t *counts, struct error *err)
{
    for (size_t i = 0; i < field->size / sizeof(*counts); i++) {
        const json_t *count =
            field->names ? json_object_get(value, field->names[i]) : json_array_get(value, i);

        if (count && read_integer(count, &counts[i], err) < 0)
            return -1;
    }
    return 0;
}

static int read_list(const struct field *field, json_t *value, void *member, struct arena *arena,
                     struct error *err)
{
    bool is_map = field->kind == KIND_MAP;
    size_t size = field->kind == KIND_TEXTS ? sizeof(const char *) : field->size;
    struct list list = {arena_allocate(arena, 0), 0};
    void *entry = json_object_iter(value);

    if (expect(is_map ? json_is_object(value) : json_is_array(value), is_map ? "an object" : "a list", err) <
        0)
        return -1;
    for (; entry || list.count < json_array_size(value); list.count++) {
        const json_t *item = is_map ? json_object_iter_value(entry) : json_array_get(value, list.count);

        list.items = arena_grow(arena, list.items, list.count, size);
        void *out = list.items + list.count * size;
        if (is_map || field->kind == KIND_TEXTS)
            *(const char **)out = is_map ? json_object_iter_key(entry) : json_string_value(item);
        if (field->kind == KIND_TEXTS ? expect(json_is_string(item), "a list of strings", err) < 0
                                      : fields_read(field->members, item, out, arena, err) < 0)
            return -1;
        entry = json_object_iter_next(value, entry);
    }
    memcpy(member, &list, sizeof(list));
    return 0;
}

static int read_value(const struct field *field, json_t *value, void *member, struct arena *arena,
                      struct error *err)
{
    struct bytes text = {json_string_value(value), json_string_length(value)};
    int index;

    switch (field->kind) {
    case KIND_TEXT:
        *(const char **)member = text.data;
        return expect(text.data, "a string", err);
    case KIND_BYTES:
        *(struct bytes *)member = text;
        return expect(text.data, "a string", err);
    case KIND_BOOL:
        *(bool *)member = json_is_true(value);
        return expect(json_is_boolean(value), "true or false", err);
    case KIND_INTEGER:
        return read_integer(value, member, err);
    case KIND_OPTIONAL_INTEGER:
        ((struct optional_integer *)member)->is_set = true;
        return read_integer(value, &((struct optional_integer *)member)->value, err);
    case KIND_NUMBER:
        *(double *)member = json_number_value(value);
        return expect(json_is_number(value), "a number", err);
    case KIND_OPTIONAL_NUMBER:
        *(struct optional_number *)member = (struct optional_number){true, json_number_value(value)};
        return expect(json_is_number(value), "a number", err);
    case KIND_ENUM:
        index = text.data ? names_find(field->names, text) : -1;
        *(unsigned *)member = index < 0 ? 0 : (unsigned)index;
        return expect(index >= 0, "one of its known words", err);
    case KIND_JSON:
        *(json_t **)member = value;
        return 0;
    case KIND_COUNTS:
        return read_counts(field, value, member, err);
    case KIND_STRUCT:
        return fields_read(field->members, value, member, arena, err);
    case KIND_POINTER:
        *(void **)member = arena_allocate(arena, field->size);
        return fields_read(field->members, value, *(void **)member, arena, err);
    default:
        return read_list(field, value, member, arena, err);
    }
}

/* So that no reader has to test text for NULL. */
static void fill_empty_text(const struct field *field, char *base)
{
    void *member = base + field->offset;

    if (field->absent == AS_NULL || field->absent == LEFT_OUT)
        return;
    /* A struct bytes starts with its pointer. */
    if ((field->kind == KIND_TEXT || field->kind == KIND_BYTES) && !*(const char **)member)
        *(const char **)member = "";
    for (const struct field *inner = field->members; field->kind == KIND_STRUCT && inner->name; inner++)
        fill_empty_text(inner, member);
}

int field_read(const struct field *field, const json_t *object, void *out, struct arena *arena,
               struct error *err)
{
    json_t *value = json_object_get(object, field->name);

    if (value && !json_is_null(value))
        return read_value(field, value, (char *)out + field->offset, arena, err) < 0
                   ? error_prefix(err, "%s", field->name)
                   : 0;
    fill_empty_text(field, out);
    return field->absent == REQUIRED ? error_set(err, "%s is missing", field->name) : 0;
}

int fields_read(const struct field *table, const json_t *object, void *out, struct arena *arena,
                struct error *err)
{
    if (expect(json_is_object(object), "an object", err) < 0)
        return -1;
    for (; table->name; table++)
        if (field_read(table, object, out, arena, err) < 0)
            return -1;
    return 0;
}

static bool is_absent(const struct field *field, const char *base)
{
    const void *member = base + field->offset;
    const void *pointer;

    switch (field->kind) {
    case KIND_BOOL:
    case KIND_OPTIONAL_INTEGER:
    case KIND_OPTIONAL_NUMBER:
        return !*(const bool *)member;
    case KIND_INTEGER:
        return *(const int64_t *)member == 0;
    case KIND_NUMBER:
        return *(const double *)member == 0;
    case KIND_ENUM:
        return *(const unsigned *)member == 0;
    case KIND_COUNTS:
        return false;
    case KIND_STRUCT:
        for (const struct field *inner = field->members; inner->name; inner++)
            if (!is_absent(inner, member))
                return false;
        return true;
    default: /* each of the others starts with a pointer */
        memcpy(&pointer, member, sizeof(pointer));
        return !pointer;
    }
}

static json_t *write_text(const char *text)
{
    return json_text(bytes_of(text ? text : ""));
}

static json_t *write_counts(const struct field *field, const int64_t *counts)
{
    json_t *all = field->names ? json_object() : json_array();

    for (size_t i = 0; i < field->size / sizeof(*counts); i++)
        if (!field->names)
            json_array_append_new(all, json_integer(counts[i]));
        else if (counts[i] != 0)
            json_object_set_new(all, field->names[i], json_integer(counts[i]));
    return all;
}

static json_t *write_list(const struct field *field, const void *member)
{
    json_t *all = field->kind == KIND_MAP ? json_object() : json_array();
    size_t size = field->kind == KIND_TEXTS ? sizeof(const char *) : field->size;
    struct list list;

    memcpy(&list, member, sizeof(list));
    for (size_t i = 0; i < list.count; i++) {
        const void *item = list.items + i * size;

        if (field->kind == KIND_TEXTS)
            json_array_append_new(all, write_text(*(const char *const *)item));
        else if (field->kind == KIND_LIST)
            json_array_append_new(all, fields_write(field->members, item, json_object()));
        else
            json_object_set_new(all, *(const char *const *)item,
                                fields_write(field->members, item, json_object()));
    }
    return all;
}

static json_t *write_value(const struct field *field, const void *member)
{
    double number = field->kind == KIND_NUMBER ? *(const double *)member : 0;

    switch (field->kind) {
    case KIND_TEXT:
        return write_text(*(const char *const *)member);
    case KIND_BYTES:
        return json_text(*(const struct bytes *)member);
    case KIND_BOOL:
        return json_boolean(*(const bool *)member);
    case KIND_INTEGER:
        return json_integer(*(const int64_t *)member);
    case KIND_OPTIONAL_INTEGER:
        return json_integer(((const struct optional_integer *)member)->value);
    case KIND_NUMBER:
        return !field->always_real && is_whole(number) ? json_integer((json_int_t)number) : json_real(number);
    case KIND_OPTIONAL_NUMBER:
        return json_real(((const struct optional_number *)member)->value);
    case KIND_ENUM:
        return write_text(field->names[*(const unsigned *)member]);
    case KIND_JSON:
        return *(json_t *const *)member ? json_incref(*(json_t *const *)member) : json_null();
    case KIND_COUNTS:
        return write_counts(field, member);
    case KIND_STRUCT:
        return fields_write(field->members, member, json_object());
    case KIND_POINTER:
        member = *(const void *const *)member;
        return member ? fields_write(field->members, member, json_object()) : json_null();
    default:
        return write_list(field, member);
    }
}

json_t *fields_write(const struct field *table, const void *in, json_t *object)
{
    for (; table->name; table++) {
        bool absent = (table->absent == AS_NULL || table->absent == LEFT_OUT) && is_absent(table, in);

        if (!absent || table->absent == AS_NULL)
            json_object_set_new_nocheck(object, table->name,
                                        absent ? json_null()
                                               : write_value(table, (const char *)in + table->offset));
    }
    return object;
}
