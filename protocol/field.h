/*
 * Field tables. One row ties a key of a JSON object to a member of a struct, and the same table parses,
 * checks and writes it. A parsed struct borrows its text from the JSON value, and its lists from an arena.
 */
#pragma once

#include "common/arena.h"
#include "common/json.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are a type and a new variable */
/* In every list, `items` is NULL when the key was absent, and not when it was []. */
#define LIST_OF(type) \
    {                 \
        type *items;  \
        size_t count; \
    }
/* Declares `item` as a pointer to each item in turn. */
#define FOR_EACH(item, list) \
    for (__typeof__(&*(list).items) item = (list).items; item && item < (list).items + (list).count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct texts LIST_OF(const char *);

struct optional_integer {
    bool is_set;
    int64_t value;
};

struct optional_number {
    bool is_set;
    double value; /* always written as a real */
};

enum field_kind {
    KIND_TEXT,  /* const char * */
    KIND_BYTES, /* struct bytes, for text that may hold NUL. Both write U+FFFD for what is not UTF-8. */
    KIND_BOOL,
    KIND_INTEGER, /* int64_t */
    KIND_OPTIONAL_INTEGER,
    KIND_NUMBER, /* double */
    KIND_OPTIONAL_NUMBER,
    KIND_ENUM, /* an index into `names` */
    KIND_TEXTS,
    KIND_JSON,    /* json_t *, borrowed and passed on unread */
    KIND_COUNTS,  /* an array of int64_t. With `names`, a map of those that are not 0. */
    KIND_STRUCT,  /* an object with the fields in `members` */
    KIND_POINTER, /* the same, behind a pointer that may be NULL */
    KIND_LIST,    /* LIST_OF such structs */
    KIND_MAP,     /* the same as an object; each struct starts with `const char *name`, its key */
};

/* What stands for a member that is 0 or NULL. When reading, null and a missing key are the same. */
enum absence {
    AS_EMPTY, /* "", 0, [] or {}; so text that was read is never NULL */
    AS_NULL,
    LEFT_OUT,
    REQUIRED, /* as AS_EMPTY, but reading fails without it */
};

struct field {
    const char *name; /* NULL ends a table */
    enum field_kind kind;
    size_t offset;
    size_t size; /* of the struct that `members` describes, or of the counts */
    const struct field *members;
    const char *const *names; /* NULL-ended */
    enum absence absent;
    bool always_real; /* write 2 as 2.0 */

    /* For a key of the config file; see config/schema.h. */
    const char *fallback; /* the default, as YAML */
    double min;
    double max;
    const char *ceiling; /* the key beside it that it may not exceed */
    int syntax;
};

/* Rows. FIELD takes its kind from the member's type. More members of struct field may follow each. */
/* clang-format off */
#define MEMBER_OF(type, member) (((struct type *)NULL)->member)
#define KIND_OF(member) _Generic((member), const char *: KIND_TEXT, struct bytes: KIND_BYTES, bool: KIND_BOOL, \
    int64_t: KIND_INTEGER, struct optional_integer: KIND_OPTIONAL_INTEGER, double: KIND_NUMBER,               \
    struct optional_number: KIND_OPTIONAL_NUMBER, unsigned: KIND_ENUM, struct texts: KIND_TEXTS,              \
    json_t *: KIND_JSON, default: KIND_LIST)
#define FIELD_ROW(type, member, its_kind, ...) \
    {.name = #member, .kind = (its_kind), .offset = offsetof(struct type, member), __VA_ARGS__}
#define FIELD(type, member, ...) FIELD_ROW(type, member, KIND_OF(MEMBER_OF(type, member)), __VA_ARGS__)
#define FIELD_COUNTS(type, member, ...) \
    FIELD_ROW(type, member, KIND_COUNTS, .size = sizeof(MEMBER_OF(type, member)), __VA_ARGS__)
#define FIELD_STRUCT(type, member, table, ...) FIELD_ROW(type, member, KIND_STRUCT, .members = (table), __VA_ARGS__)
#define FIELD_POINTER(type, member, table, ...) \
    FIELD_ROW(type, member, KIND_POINTER, .members = (table), .size = sizeof(*MEMBER_OF(type, member)), __VA_ARGS__)
#define FIELD_LIST(type, member, table, ...) \
    FIELD_ROW(type, member, KIND_LIST, .members = (table), .size = sizeof(*MEMBER_OF(type, member).items), __VA_ARGS__)
#define FIELD_MAP(type, member, table, ...) \
    FIELD_ROW(type, member, KIND_MAP, .members = (table), .size = sizeof(*MEMBER_OF(type, member).items), __VA_ARGS__)
/* A whole table, for a struct that no other table needs. */
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})
/* clang-format on */

/*
 * Fills the struct at `out` from `object`, which may be hostile. Keys that have no row are ignored, and a
 * member whose key is absent keeps its value. Fails, naming the key, on a value of the wrong type.
 */
int fields_read(const struct field *table, const json_t *object, void *out, struct arena *arena,
                struct error *err);
/* The same for one row. */
int field_read(const struct field *field, const json_t *object, void *out, struct arena *arena,
               struct error *err);
/* Adds the members of the struct at `in` to `object`, in the table's order, and returns `object`. */
json_t *fields_write(const struct field *table, const void *in, json_t *object);
/* NULL when the table has no such row. */
const struct field *fields_find(const struct field *table, const char *name);

/* The index of `name` in the NULL-ended list, or -1. */
int names_find(const char *const *names, struct bytes name);
bool names_contain_any_case(const char *const *names, struct bytes name);
bool texts_contain(struct texts texts, const char *wanted);
bool texts_equal(struct texts a, struct texts b);
struct texts texts_copy(struct arena *arena, struct texts texts);

/* The item of a KIND_MAP list with this name, or NULL. */
#define MAP_FIND(map, name) \
    ((__typeof__((map).items))map_find((map).items, (map).count, sizeof(*(map).items), name))
void *map_find(const void *items, size_t count, size_t item_size, const char *name);
