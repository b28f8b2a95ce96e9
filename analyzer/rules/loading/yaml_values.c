#include "analyzer/rules/loading/yaml_values.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "analyzer/compare.h"

static const char *const unsupported_keys[] = {"at-exit",
                                               "control",
                                               "dest-language",
                                               "equivalences",
                                               "extract",
                                               "join",
                                               "match",
                                               "metavariable-analysis",
                                               "metavariable-name",

                                               "pattern-where-python",
                                               "r2c-internal-project-depends-on",
                                               "semgrep-internal-metavariable-name",
                                               "semgrep-internal-pattern-anywhere",
                                               "steps",
                                               "taint",
                                               "validators",
                                               NULL};

size_t rule_yaml_count(const struct yaml_item *list)
{
    if (!list || yaml_item_is_null(list))
        return 0;
    return list->kind == YAML_ITEM_LIST ? list->count : 1;
}

const struct yaml_item *rule_yaml_entry(const struct yaml_item *list, size_t index)
{
    return list->kind == YAML_ITEM_LIST ? list->items[index] : list;
}

json_t *rule_yaml_place(const struct yaml_item *item)
{
    AUTO_FREE char *place = xasprintf("%s:%zu:%zu", item->file, item->line, item->column);

    return json_text(bytes_of(place));
}

void rule_yaml_warn(json_t *warnings, const struct yaml_item *item, const char *format, ...)
{
    char text[ERROR_MESSAGE_SIZE];
    struct error warning;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    yaml_item_format_error(item, &warning, "%s", text);
    json_array_append_new(warnings, json_text(bytes_of(warning.message)));
}

int rule_yaml_check_keys(const struct yaml_item *map, const char *const *known, struct error *err)
{
    for (size_t i = 0; map->kind == YAML_ITEM_MAP && i < map->count; i++) {
        const struct yaml_item *key = map->items[i]->key;

        if (string_in(key->text.data, unsupported_keys))
            return yaml_item_error(key, err, "Semgrep's \"%s\" is not supported", key->text.data);
    }
    return yaml_item_check_keys(map, known, err);
}

const char *rule_yaml_read_choice(const struct yaml_item *item, const char *const *choices,
                                  const char *listed, struct error *err)
{
    const char *word;

    if (yaml_item_string(item, &word, err) < 0)
        return NULL;
    if (string_in(word, choices))
        return word;
    yaml_item_format_error(item, err, "expected %s, not \"%s\"", listed, word);
    return NULL;
}

json_t *rule_yaml_read_flag(const struct yaml_item *item, struct error *err)
{
    struct yaml_item unquoted = *item;
    bool flag;

    unquoted.quoted = false;
    return yaml_item_bool(&unquoted, &flag, err) < 0 ? NULL : json_boolean(flag);
}

int rule_yaml_copy_text(const struct yaml_item *map, const char *key, json_t *out, struct error *err)
{
    const struct yaml_item *item = yaml_item_get(map, key);
    const char *text;

    if (item && yaml_item_string(item, &text, err) < 0)
        return -1;
    return item ? json_object_set_new(out, key, json_text(item->text)) : 0;
}

int rule_yaml_copy_sentence(const struct yaml_item *map, const char *key, json_t *out, struct error *err)
{
    if (rule_yaml_copy_text(map, key, out, err) < 0)
        return -1;

    struct bytes text = json_get_bytes(out, key);
    while (text.length > 0 && isspace((unsigned char)text.data[text.length - 1]))
        text.length--;
    return json_object_set_new(out, key, json_text(text));
}
