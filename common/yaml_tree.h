/* Strict YAML for rule, config and corpus files: one document, no aliases, no tags, no duplicate keys. */
#pragma once

#include "common/error.h"

#define AUTO_YAML CLEANUP(yaml_item_release)

enum yaml_kind {
    YAML_ITEM_SCALAR,
    YAML_ITEM_LIST,
    YAML_ITEM_MAP,
};

struct yaml_item {
    enum yaml_kind kind;
    const char *file; /* borrowed from the caller of yaml_tree_parse */
    size_t line;      /* both from 1 */
    size_t column;
    struct bytes text;        /* a scalar's, followed by a NUL; "" otherwise */
    bool quoted;              /* written in quotes or as a block, so never a number, boolean or null */
    struct yaml_item *key;    /* set on each value of a map */
    struct yaml_item **items; /* a list's entries, or a map's values in file order */
    size_t count;
};

/* Reads UTF-8, or UTF-16 with a byte order mark. `file` names the text in errors and must outlive the tree.
 */
struct yaml_item *yaml_tree_parse(const char *file, struct bytes text, struct error *err);
struct yaml_item *yaml_tree_load(const char *path, struct error *err);
/*
 * The same for rule files, which may have anchors, aliases and merge keys. An alias shares its anchor's
 * entries. With every alias written out, the tree is still of a bounded size and depth.
 */
struct yaml_item *yaml_tree_parse_with_aliases(const char *file, struct bytes text, struct error *err);
struct yaml_item *yaml_tree_load_with_aliases(const char *path, struct error *err);
/* Of a root, or NULL. */
void yaml_item_delete(struct yaml_item *item);
void yaml_item_release(struct yaml_item **item);

/* NULL when `map` is NULL or lacks the key. */
const struct yaml_item *yaml_item_get(const struct yaml_item *map, const char *key);
bool yaml_item_is_null(const struct yaml_item *item);

/* Each of these fails with "file:line:column: cause". */
void yaml_item_format_error(const struct yaml_item *item, struct error *err, const char *format, ...)
    PRINTF_LIKE(3);
#define yaml_item_error(item, err, ...) (yaml_item_format_error(item, err, __VA_ARGS__), error_result())
int yaml_item_expect(const struct yaml_item *item, enum yaml_kind kind, struct error *err);
/* Requires a map whose keys are all in the NULL-ended list. */
int yaml_item_check_keys(const struct yaml_item *map, const char *const *known, struct error *err);
/* Any scalar but null, without NULs. The string belongs to the tree. */
int yaml_item_string(const struct yaml_item *item, const char **out, struct error *err);
int yaml_item_bool(const struct yaml_item *item, bool *out, struct error *err);
int yaml_item_number(const struct yaml_item *item, double min, double max, double *out, struct error *err);
int yaml_item_integer(const struct yaml_item *item, int64_t min, int64_t max, int64_t *out,
                      struct error *err);
