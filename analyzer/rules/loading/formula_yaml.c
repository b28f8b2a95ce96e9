#include "analyzer/rules/loading/formula_yaml.h"

#include <ctype.h>

#include "analyzer/compare.h"
#include "analyzer/rules/loading/generic_pattern.h"
#include "analyzer/rules/loading/option_yaml.h"

enum {
    MAX_NESTING = 24, /* of operators */
    MIN_BASE = 2,
    MAX_BASE = 36
};

/* Of those that a rule lists, the earliest here is taken. */
enum rule_language {
    RULE_LANGUAGE_PYTHON,
    RULE_LANGUAGE_GENERIC,
    RULE_LANGUAGE_REGEX,
    RULE_LANGUAGE_BASH,
};
static const char *const *const rule_language_names[] = {
    [RULE_LANGUAGE_PYTHON] = WORDS("python", "python2", "python3", "py"),
    [RULE_LANGUAGE_GENERIC] = WORDS("generic"),
    [RULE_LANGUAGE_REGEX] = WORDS("regex", "none"),
    [RULE_LANGUAGE_BASH] = WORDS("bash", "sh"),
};

/* What an operator stands within. It is passed by value. */
struct reader {
    json_t *queries;
    struct error *err;
    enum rule_language language;
    enum generic_use use;
    bool is_for_shell; /* the rule is for nothing else */
    unsigned depth;
    bool has_subject; /* within metavariable-pattern, where the metavariable is a positive term */
};

/* One key of a map. `read` gives its value as JSON, or NULL on failure. */
struct key {
    const char *name;
    json_t *(*read)(struct reader reader, const struct yaml_item *item);
    bool is_required;
};
#define KEYS(...) ((const struct key[]){__VA_ARGS__, {0}})

#define POSITIVE_KEYS FORMULA_KEYS, "pattern-inside"
#define NEGATIVE_KEYS "pattern-not", "pattern-not-inside", "pattern-not-regex"
#define CONDITION_KEYS                                                                            \
    "metavariable-regex", "metavariable-pattern", "metavariable-comparison", "metavariable-type", \
        "focus-metavariable"

static const char *const formula_keys[] = {FORMULA_KEYS, NULL};
static const char *const positive_keys[] = {POSITIVE_KEYS, NULL};
static const char *const term_keys[] = {POSITIVE_KEYS, NEGATIVE_KEYS, CONDITION_KEYS, NULL};
static const char *const taint_keys[] = {TAINT_KEYS, NULL};

static json_t *read_operator(struct reader reader, const struct yaml_item *item);

#define refuse(reader, item, ...) (yaml_item_format_error(item, (reader).err, __VA_ARGS__), (json_t *)NULL)

static const char *key_of(const struct yaml_item *item)
{
    return item->key->text.data;
}

static json_t *read_text(struct reader reader, const struct yaml_item *item)
{
    const char *text;

    return yaml_item_string(item, &text, reader.err) < 0 ? NULL : json_text(item->text);
}

static json_t *read_flag(struct reader reader, const struct yaml_item *item)
{
    return rule_yaml_read_flag(item, reader.err);
}

static json_t *read_base(struct reader reader, const struct yaml_item *item)
{
    int64_t base;

    return yaml_item_integer(item, MIN_BASE, MAX_BASE, &base, reader.err) < 0 ? NULL : json_integer(base);
}

static json_t *read_side_effect(struct reader reader, const struct yaml_item *item)
{
    json_t *value = string_is(item->text.data, "only") ? json_string("only") : read_flag(reader, item);

    return value ? value : refuse(reader, item, "\"%s\" must be true, false or only", key_of(item));
}

static json_t *read_metavariable(struct reader reader, const struct yaml_item *item)
{
    const char *name = item->text.data + (starts_with(item->text, "$...") ? strlen("$...") : 1);
    bool is_valid = starts_with(item->text, "$") && *name;

    for (; is_valid && *name; name++)
        is_valid = isalnum((unsigned char)*name) || *name == '_';
    return is_valid
               ? read_text(reader, item)
               : refuse(reader, item, "expected a metavariable, such as $X, not \"%s\"", item->text.data);
}

/* `kind` is what formula_check_text will compile it as. */
static json_t *read_source(struct reader reader, const struct yaml_item *item, const char *kind)
{
    json_t *text = read_text(reader, item);

    if (text)
        json_array_append_new(reader.queries, json_pack("{ss ss sO so}", "kind", kind, "key", key_of(item),
                                                        "text", text, "place", rule_yaml_place(item)));
    return text;
}

static json_t *read_regex(struct reader reader, const struct yaml_item *item)
{
    return read_source(reader, item, "regex");
}

static json_t *read_comparison(struct reader reader, const struct yaml_item *item)
{
    return read_source(reader, item, "comparison");
}

/* A single value stands for a list of one. */
static json_t *read_each(struct reader reader, const struct yaml_item *list,
                         json_t *(*read)(struct reader reader, const struct yaml_item *item))
{
    AUTO_JSON json_t *values = json_array();

    for (size_t i = 0; i < rule_yaml_count(list); i++)
        if (json_array_append_new(values, read(reader, rule_yaml_entry(list, i))) < 0)
            return NULL;
    return json_incref(values);
}

static json_t *read_one_or_more(struct reader reader, const struct yaml_item *list,
                                json_t *(*read)(struct reader reader, const struct yaml_item *item))
{
    return rule_yaml_count(list) > 0 ? read_each(reader, list, read)
                                     : refuse(reader, list, "\"%s\" is empty", key_of(list));
}

static json_t *read_texts(struct reader reader, const struct yaml_item *list)
{
    return read_each(reader, list, read_text);
}

static json_t *read_focus(struct reader reader, const struct yaml_item *list)
{
    return read_one_or_more(reader, list, read_metavariable);
}

int formula_yaml_check_keys(const struct yaml_item *map, const char *const *known, struct error *err)
{
    for (size_t i = 0; map->kind == YAML_ITEM_MAP && i < map->count; i++) {
        const char *name = key_of(map->items[i]);

        if (string_in(name, term_keys) && !string_in(name, known))
            return yaml_item_error(map->items[i]->key, err, "\"%s\" belongs in a list under \"patterns\"",
                                   name);
    }
    return rule_yaml_check_keys(map, known, err);
}

static int check_keys(const struct yaml_item *map, const struct key *keys, const char *const *operators,
                      struct error *err)
{
    AUTO_ARENA struct arena memory = {0};
    struct texts known = {0};

    for (const struct key *key = keys; key && key->name; key++)
        *ARENA_APPEND(&memory, &known) = key->name;
    for (const char *const *name = operators; name && *name; name++)
        *ARENA_APPEND(&memory, &known) = *name;
    *ARENA_APPEND(&memory, &known) = NULL;
    return formula_yaml_check_keys(map, known.items, err);
}

/* Copies the one of `operators` that the map has. Returns 1, or 0 if it has none. */
static int copy_operator(struct reader reader, const struct yaml_item *map, const char *const *operators,
                         json_t *out)
{
    const struct yaml_item *found = NULL;

    for (size_t i = 0; i < map->count; i++) {
        const struct yaml_item *item = map->items[i];

        if (!string_in(key_of(item), operators))
            continue;
        if (found)
            return yaml_item_error(item->key, reader.err,
                                   "\"%s\" cannot stand beside \"%s\"; make each an entry of a list under "
                                   "\"patterns\" or \"pattern-either\"",
                                   key_of(item), key_of(found));
        found = item;
    }
    if (!found)
        return 0;
    const char *name = string_is(key_of(found), "metavariable-type") ? "metavariable-pattern" : key_of(found);
    return json_object_set_new(out, name, read_operator(reader, found)) < 0 ? -1 : 1;
}

/* A map of `keys`, and of exactly one of `operators`. Either may be NULL. */
static json_t *read_map(struct reader reader, const struct yaml_item *map, const struct key *keys,
                        const char *const *operators)
{
    AUTO_JSON json_t *out = json_object();

    if (check_keys(map, keys, operators, reader.err) < 0)
        return NULL;
    for (const struct key *key = keys; key && key->name; key++) {
        const struct yaml_item *item = yaml_item_get(map, key->name);

        if (!item && key->is_required)
            return refuse(reader, map, "\"%s\" is missing here", key->name);
        if (item && json_object_set_new(out, key->name, key->read(reader, item)) < 0)
            return NULL;
    }
    int found = operators ? copy_operator(reader, map, operators, out) : 1;
    if (found == 0)
        return refuse(reader, map,
                      "this needs \"pattern\", \"patterns\", \"pattern-either\" or \"pattern-regex\"");
    return found < 0 ? NULL : json_incref(out);
}

static json_t *read_positive(struct reader reader, const struct yaml_item *item)
{
    return read_map(reader, item, NULL, positive_keys);
}

static json_t *read_term(struct reader reader, const struct yaml_item *item)
{
    return read_map(reader, item, NULL, term_keys);
}

static json_t *read_generic_pattern(struct reader reader, const struct yaml_item *item)
{
    AUTO_BUFFER struct buffer regex = {0};
    struct error cause;
    const char *text;

    if (yaml_item_string(item, &text, reader.err) < 0)
        return NULL;
    if (generic_pattern_translate(text, reader.use, &regex, &cause) < 0)
        return refuse(reader, item, "in the language generic, a \"%s\" with %s is not supported",
                      key_of(item), cause.message);

    struct yaml_item translated = *item;
    translated.text = buffer_bytes(&regex);
    return json_pack("{so}", "pattern-regex", read_regex(reader, &translated));
}

static json_t *read_pattern(struct reader reader, const struct yaml_item *item)
{
    if (string_in(key_of(item), WORDS(NEGATIVE_KEYS)))
        reader.use = GENERIC_EXCUSES;
    else if (string_is(key_of(item), "pattern-inside") && reader.use == GENERIC_FINDS)
        reader.use = GENERIC_BOUNDS;
    if (item->kind == YAML_ITEM_MAP && item->count > 0 && !yaml_item_is_null(item->items[0]))
        return read_positive(reader, item);
    if (item->kind != YAML_ITEM_SCALAR)
        return refuse(reader, item, "\"%s\" must be text; put a pattern that starts with [ or { in quotes",
                      key_of(item));
    if (reader.language == RULE_LANGUAGE_REGEX)
        return refuse(reader, item, "\"%s\" is not supported in the language regex; use \"pattern-regex\"",
                      key_of(item));
    return reader.language == RULE_LANGUAGE_GENERIC
               ? read_generic_pattern(reader, item)
               : read_source(reader, item, reader.is_for_shell ? "shell" : "pattern");
}

static json_t *read_either(struct reader reader, const struct yaml_item *list)
{
    if (rule_yaml_count(list) > 0 && yaml_item_expect(list, YAML_ITEM_LIST, reader.err) < 0)
        return NULL;
    return read_one_or_more(reader, list, read_positive);
}

static json_t *read_all(struct reader reader, const struct yaml_item *list)
{
    if (rule_yaml_count(list) > 0 && yaml_item_expect(list, YAML_ITEM_LIST, reader.err) < 0)
        return NULL;
    AUTO_JSON json_t *terms = read_one_or_more(reader, list, read_term);

    if (!terms)
        return NULL;
    JSON_FOR_EACH (term, terms)
        if (reader.has_subject || string_in(json_object_iter_key(json_object_iter(term)), positive_keys))
            return json_incref(terms);
    return refuse(reader, list, "\"patterns\" needs something to match, such as a \"pattern\"");
}

static bool lists_language(const struct yaml_item *list, enum rule_language language)
{
    for (size_t i = 0; i < rule_yaml_count(list); i++)
        if (names_contain_any_case(rule_language_names[language], rule_yaml_entry(list, i)->text))
            return true;
    return false;
}

static int choose_language(struct reader *reader, const struct yaml_item *list)
{
    if (!list)
        return 0;
    for (reader->language = 0; reader->language < COUNT_OF(rule_language_names); reader->language++)
        if (lists_language(list, reader->language))
            return 0;
    return yaml_item_error(
        list, reader->err, "\"%s\": \"%s\" is not supported; use python, bash, regex or generic",
        key_of(list), rule_yaml_count(list) > 0 ? rule_yaml_entry(list, 0)->text.data : "");
}

static json_t *read_language(struct reader reader, const struct yaml_item *item)
{
    return item->kind != YAML_ITEM_SCALAR
               ? read_text(reader, item)
               : json_string(reader.language == RULE_LANGUAGE_PYTHON ? "python" : "regex");
}

static json_t *read_metavariable_pattern(struct reader reader, const struct yaml_item *item)
{
    const struct yaml_item *language = yaml_item_get(item, "language");

    reader.has_subject = true;
    if (choose_language(&reader, language) < 0)
        return NULL;
    if (language && reader.language == (reader.is_for_shell ? RULE_LANGUAGE_PYTHON : RULE_LANGUAGE_BASH))
        return refuse(reader, language,
                      "\"language\": \"%s\" is not supported in a rule for another language",
                      language->text.data);
    return read_map(reader, item,
                    KEYS({"metavariable", read_metavariable, true}, {"language", read_language, false}),
                    formula_keys);
}

static json_t *read_metavariable_regex(struct reader reader, const struct yaml_item *item)
{
    return read_map(reader, item,
                    KEYS({"metavariable", read_metavariable, true}, {"regex", read_regex, true},
                         {"constant-propagation", read_flag, false}),
                    NULL);
}

static json_t *read_metavariable_comparison(struct reader reader, const struct yaml_item *item)
{
    return read_map(reader, item,
                    KEYS({"metavariable", read_metavariable, false}, {"comparison", read_comparison, true},
                         {"strip", read_flag, false}, {"base", read_base, false}),
                    NULL);
}

/* A pattern for a value of that type. */
static json_t *read_type(struct reader reader, const struct yaml_item *item)
{
    struct yaml_item typed = *item;
    const char *type;

    if (reader.is_for_shell)
        return refuse(reader, item, "\"metavariable-type\" is not supported for shell");
    if (yaml_item_string(item, &type, reader.err) < 0)
        return NULL;
    AUTO_FREE char *pattern = xasprintf("($_: %s)", string_is(type, "string") ? "str" : type);
    typed.text = bytes_of(pattern);
    typed.key = &(struct yaml_item){.text = bytes_of("metavariable-type")};
    return json_pack("{so}", "pattern", read_source(reader, &typed, "pattern"));
}

static json_t *read_types(struct reader reader, const struct yaml_item *list)
{
    return read_one_or_more(reader, list, read_type);
}

/* As a metavariable-pattern: all of its text is inside a value of one of the types. */
static json_t *read_metavariable_type(struct reader reader, const struct yaml_item *item)
{
    const char *key = yaml_item_get(item, "types") ? "types" : "type";
    AUTO_JSON json_t *read = read_map(
        reader, item, KEYS({"metavariable", read_metavariable, true}, {key, read_types, true}), NULL);

    if (!read)
        return NULL;
    return json_pack("{sO s[{ss} {s{sO}}]}", "metavariable", json_object_get(read, "metavariable"),
                     "patterns", "pattern-regex", "(?s)\\A.*\\z", "pattern-inside", "pattern-either",
                     json_object_get(read, key));
}

static const struct key operator_readers[] = {
    {.name = "pattern", read_pattern},
    {.name = "pattern-not", read_pattern},
    {.name = "pattern-inside", read_pattern},
    {.name = "pattern-not-inside", read_pattern},
    {.name = "pattern-regex", read_regex},
    {.name = "pattern-not-regex", read_regex},
    {.name = "patterns", read_all},
    {.name = "pattern-either", read_either},
    {.name = "metavariable-regex", read_metavariable_regex},
    {.name = "metavariable-pattern", read_metavariable_pattern},
    {.name = "metavariable-comparison", read_metavariable_comparison},
    {.name = "metavariable-type", read_metavariable_type},
    {.name = "focus-metavariable", read_focus},
};

static json_t *read_operator(struct reader reader, const struct yaml_item *item)
{
    if (++reader.depth > MAX_NESTING)
        return refuse(reader, item->key, "\"%s\" is more than %d operators deep", key_of(item), MAX_NESTING);
    for (size_t i = 0; i < COUNT_OF(operator_readers); i++)
        if (string_is(key_of(item), operator_readers[i].name))
            return operator_readers[i].read(reader, item);
    return refuse(reader, item->key, "\"%s\" is not supported", key_of(item));
}

static const struct key source_keys[] = {
    {.name = "by-side-effect", read_side_effect},
    {.name = "exact", read_flag},
    {.name = "label", read_text},
    {.name = "requires", read_text},
    {0},
};
static const struct key sink_keys[] = {{.name = "exact", read_flag}, {.name = "requires", read_text}, {0}};
static const struct key sanitizer_keys[] = {
    {.name = "by-side-effect", read_side_effect},
    {.name = "exact", read_flag},
    {.name = "not_conflicting", read_flag},
    {0},
};
static const struct key propagator_keys[] = {
    {.name = "from", read_metavariable, .is_required = true},
    {.name = "to", read_metavariable, .is_required = true},
    {.name = "by-side-effect", read_side_effect},
    {.name = "label", read_text},
    {.name = "requires", read_text},
    {.name = "replace-labels", read_texts},
    {0},
};

static const struct {
    const char *name;
    const struct key *entry_keys;
    bool is_required;
} taint_lists[] = {
    {"pattern-sources", source_keys, true},
    {"pattern-sinks", sink_keys, true},
    {"pattern-sanitizers", sanitizer_keys, false},
    {"pattern-propagators", propagator_keys, false},
};

static int read_taint(struct reader reader, const struct yaml_item *item, json_t *rule)
{
    json_object_set_new(rule, "mode", json_string("taint"));
    for (size_t kind = 0; kind < COUNT_OF(taint_lists); kind++) {
        const char *name = taint_lists[kind].name;
        const struct yaml_item *list = yaml_item_get(item, name);

        if (rule_yaml_count(list) == 0 && taint_lists[kind].is_required)
            return yaml_item_error(list ? list : item, reader.err, "\"mode: taint\" needs \"%s\"", name);
        if (rule_yaml_count(list) == 0)
            continue;
        json_object_set_new(rule, name, json_array());
        reader.use = string_is(name, "pattern-sanitizers") ? GENERIC_EXCUSES : GENERIC_FINDS;
        for (size_t i = 0; i < rule_yaml_count(list); i++) {
            json_t *entry =
                read_map(reader, rule_yaml_entry(list, i), taint_lists[kind].entry_keys, positive_keys);

            if (json_array_append_new(json_object_get(rule, name), entry) < 0)
                return -1;
        }
    }
    return 0;
}

static const struct yaml_item *find_any(const struct yaml_item *map, const char *const *keys)
{
    for (size_t i = 0; i < map->count; i++)
        if (string_in(key_of(map->items[i]), keys))
            return map->items[i];
    return NULL;
}

static bool has_python_pattern(const json_t *queries, size_t first)
{
    for (size_t i = first; i < json_array_size(queries); i++)
        if (string_is(json_get_string(json_array_get(queries, i), "kind"), "pattern"))
            return true;
    return false;
}

/* Regular expressions can be for both languages, and a pattern is for one. Without the key it is Python. */
static void set_languages(struct reader reader, const struct yaml_item *list, bool needs_python, json_t *rule,
                          json_t *warnings)
{
    bool lists_shell = lists_language(list, RULE_LANGUAGE_BASH);

    if (reader.is_for_shell)
        json_object_set_new(rule, "languages", json_pack("[s]", "bash"));
    else if (!needs_python && (lists_shell || reader.language != RULE_LANGUAGE_PYTHON))
        json_object_set_new(rule, "languages", json_pack("[ss]", "python", "bash"));
    else if (lists_shell)
        rule_yaml_warn(warnings, list,
                       "the patterns of rule \"%s\" apply only to Python; write another rule for shell",
                       json_get_string(rule, "id"));
}

int formula_yaml_read(const struct yaml_item *item, json_t *rule, json_t *queries, json_t *warnings,
                      struct error *err)
{
    const struct yaml_item *languages = yaml_item_get(item, "languages");
    size_t first_query = json_array_size(queries);
    struct reader reader = {.queries = queries, .err = err};
    const struct yaml_item *mode = yaml_item_get(item, "mode");
    bool is_taint = mode && string_is(mode->text.data, "taint");
    const struct yaml_item *stray = find_any(item, is_taint ? formula_keys : taint_keys);

    if (mode && !is_taint && !string_is(mode->text.data, "search"))
        return yaml_item_error(mode, err, "\"mode\": \"%s\" is not supported; use search or taint",
                               mode->text.data);
    if (stray)
        return yaml_item_error(stray->key, err, "\"%s\" %s \"mode: taint\"", key_of(stray),
                               is_taint ? "cannot stand beside" : "needs");
    if (choose_language(&reader, languages) < 0 ||
        option_yaml_read(yaml_item_get(item, "options"), rule, err) < 0)
        return -1;
    reader.is_for_shell = reader.language == RULE_LANGUAGE_BASH;
    if (is_taint && reader.is_for_shell)
        return yaml_item_error(mode, err,
                               "\"mode: taint\" is not supported for shell; see \"runs-output-of\"");
    if ((is_taint ? read_taint(reader, item, rule) : copy_operator(reader, item, formula_keys, rule)) < 0)
        return -1;
    set_languages(reader, languages, is_taint || has_python_pattern(queries, first_query), rule, warnings);
    return 0;
}
