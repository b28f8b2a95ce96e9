#include "analyzer/rules/rulebook.h"

#include "analyzer/python/names/arguments.h"
#include "analyzer/python/names/resolver.h"

static void add_glob(struct rulebook *book, struct globs *globs, const char *text, const void *owner)
{
    globs_add(globs, &book->pool, text, owner);
    if (globs != &book->attributes && *text != '*')
        globs_add(&book->watched, &book->pool, text, NULL);
}

static void add_matcher(struct rulebook *book, struct globs *globs, const struct rule *rule, const char *key)
{
    json_t *text;
    size_t index;

    json_array_foreach (json_object_get(rule->definition, key), index, text)
        add_glob(book, globs, json_string_value(text), rule);
}

static void add_call(struct rulebook *book, const struct rule *rule, const json_t *definition)
{
    struct call_pattern *pattern = POOL_NEW(&book->pool, struct call_pattern);
    const json_t *position = json_object_get(definition, "position");
    const char *kind = json_get_string(definition, "is");

    *pattern = (struct call_pattern){
        .rule = rule,
        .position = position ? (int)json_integer_value(position) : ARGUMENT_NO_POSITION,
        .keyword = json_string_value(json_object_get(definition, "keyword")),
    };
    if ((pattern->value = json_object_get(definition, "matches")))
        pattern->test = CALL_MATCHES;
    else if ((pattern->value = json_object_get(definition, "equals")))
        pattern->test = CALL_EQUALS;
    else if (*kind)
        pattern->test = word_is(kind, "string") ? CALL_IS_STRING : CALL_IS_COMPUTED;
    add_glob(book, &book->calls, json_get_string(definition, "name"), pattern);
}

static int add_rule(struct rulebook *book, const json_t *definition, struct error *err)
{
    struct rule *rule = &book->rules[book->rule_count];
    struct bytes query = json_get_bytes(definition, "query");
    json_t *call;
    size_t index;

    /* Two sets that apply together may both extend one pack. */
    for (size_t i = 0; i < book->rule_count; i++)
        if (word_is(json_get_string(definition, "id"), json_get_string(book->rules[i].definition, "id")) &&
            json_equal(definition, book->rules[i].definition))
            return 0;
    *rule = (struct rule){definition, json_object_get(definition, "except"), NULL, book->rule_count++};
    add_matcher(book, &book->names, rule, "names");
    add_matcher(book, &book->imports, rule, "imports");
    add_matcher(book, &book->attributes, rule, "attributes");
    add_matcher(book, &book->escapes, rule, "escapes");
    json_array_foreach (json_object_get(definition, "calls"), index, call)
        add_call(book, rule, call);
    if (query.length > 0 && !(rule->query = query_new(query, err)))
        return error_prefix(err, "rule %s", json_get_string(definition, "id"));
    return 0;
}

int rulebook_open(struct rulebook *book, const json_t *set, struct error *err)
{
    const json_t *rules = json_object_get(set, "rules");
    json_t *definition;
    size_t index;

    if (!json_is_array(rules))
        return error_set(err, "this is not a rule set");
    book->set = json_incref((json_t *)set);
    book->rules = pool_allocate(&book->pool, json_array_size(rules) * sizeof(*book->rules));
    resolver_watch(&book->watched, &book->pool);
    json_array_foreach (rules, index, definition)
        if (add_rule(book, definition, err) < 0)
            return -1;
    return 0;
}

void rulebook_release(struct rulebook *book)
{
    for (size_t i = 0; i < book->rule_count; i++)
        query_delete(book->rules[i].query);
    pool_release(&book->pool);
    json_decref(book->set);
}
