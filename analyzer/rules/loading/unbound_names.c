#include "analyzer/rules/loading/unbound_names.h"

#include <ctype.h>

#include "analyzer/compare.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DEFAULT_LABEL "__SOURCE__"

struct search {
    const struct yaml_item *rule;
    json_t *bound; /* every word of a pattern, a regular expression or a label */
    json_t *warnings;
};

typedef void visitor(struct search *search, const char *key, const struct yaml_item *item);

/* Visits each item with the key of the map or list that holds it. */
static void walk(struct search *search, const char *key, const struct yaml_item *item, visitor *visit)
{
    if (string_in(key, WORDS("metadata", "tests", "fix-regex")))
        return;
    visit(search, key, item);
    for (size_t i = 0; i < item->count; i++)
        walk(search, item->kind == YAML_ITEM_MAP ? item->items[i]->key->text.data : key, item->items[i],
             visit);
}

/* Moves *at past it. Empty at the end. */
static struct bytes next_word(const char **at)
{
    const char *start = *at + strcspn(*at, NAME_BYTES);

    *at = start + strspn(start, NAME_BYTES);
    return (struct bytes){start, (size_t)(*at - start)};
}

static void collect(struct search *search, const char *key, const struct yaml_item *item)
{
    const char *at = item->text.data;

    if (string_is(key, "pattern-sources") && item->kind == YAML_ITEM_MAP && !yaml_item_get(item, "label"))
        json_object_set_new(search->bound, DEFAULT_LABEL, json_true());
    if (!starts_with(bytes_of(key), "pattern") && !string_in(key, WORDS("regex", "label")))
        return;
    for (struct bytes word; (word = next_word(&at)).length > 0;)
        json_object_setn_new(search->bound, word.data, word.length, json_true());
}

static void warn_if_unbound(struct search *search, const struct yaml_item *item, bool is_label,
                            struct bytes name)
{
    if (!json_object_getn(search->bound, name.data, name.length))
        rule_yaml_warn(search->warnings, item, "nothing in rule \"%s\" %s%.*s, so it may never fire",
                       yaml_item_get(search->rule, "id")->text.data,
                       is_label ? "gives the label " : "binds $", (int)name.length, name.data);
}

static void check(struct search *search, const char *key, const struct yaml_item *item)
{
    bool has_labels = string_is(key, "requires");
    const char *at = item->text.data;

    if (string_is(key, "pattern-sinks") && item->kind == YAML_ITEM_MAP && !yaml_item_get(item, "requires"))
        warn_if_unbound(search, item, true, bytes_of(DEFAULT_LABEL));
    if (!has_labels &&
        !string_in(key, WORDS("metavariable", "focus-metavariable", "comparison", "from", "to")))
        return;
    for (struct bytes word; (word = next_word(&at)).length > 0;) {
        bool is_metavariable =
            word.data > item->text.data && (word.data[-1] == '$' || !string_is(key, "comparison"));
        bool is_operator = bytes_equal(word, bytes_of("and")) || bytes_equal(word, bytes_of("or")) ||
                           bytes_equal(word, bytes_of("not"));

        /* $1 is a group of a regular expression. */
        if (has_labels ? !is_operator : is_metavariable && !isdigit((unsigned char)*word.data))
            warn_if_unbound(search, item, has_labels, word);
    }
}

void unbound_names_warn(const struct yaml_item *rule, json_t *warnings)
{
    AUTO_JSON json_t *bound = json_object();
    struct search search = {rule, bound, warnings};

    walk(&search, "", rule, collect);
    walk(&search, "", rule, check);
}
