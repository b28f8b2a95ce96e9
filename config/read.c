#include "config/read.h"

#include <grp.h>
#include <string.h>
#include <unistd.h>

#include "common/endpoint.h"
#include "common/paths.h"
#include "common/text.h"
#include "config/address.h"
#include "config/destination.h"
#include "config/keys.h"
#include "config/pin.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    MAX_NAME_LENGTH = 64
};

char *config_path(const char *folder, const char *path)
{
    while (strncmp(path, "./", 2) == 0 && path[2] != '/')
        path += 2;
    return path[0] == '/' ? xstrdup(path) : xasprintf("%s/%s", folder, path);
}

char *config_rules_path(const char *folder, const char *path_or_pack)
{
    AUTO_FREE char *path = config_path(folder, path_or_pack);

    /* A bare word is a pack first, so that a stray folder called "default" cannot replace the rules. */
    if (strpbrk(path_or_pack, "/."))
        return xstrdup(path);

    struct error ignored;
    AUTO_FREE char *pack = xasprintf("rules/%s", path_or_pack);
    AUTO_FREE char *shipped = paths_data(pack, &ignored);
    return xstrdup(shipped || access(path, F_OK) < 0 ? path_or_pack : path);
}

int config_check_choice(const char *word, const char *const *choices, const char *noun, struct error *err)
{
    const char *nearest = text_nearest(word, choices);

    if (strcmp(nearest, word) != 0)
        return error_set(err, "unknown %s \"%s\" (did you mean \"%s\"?)", noun, word, nearest);
    return 0;
}

static int check_name(const char *name, struct error *err)
{
    size_t length = strlen(name);

    if (length == 0 || length > MAX_NAME_LENGTH || strspn(name, WORD_CHARACTERS "-") != length)
        return error_set(err, "\"%s\" is not a name: use 1 to %d letters, digits, _ and -", name,
                         MAX_NAME_LENGTH);
    return 0;
}

static int check_address(const char *text, struct error *err)
{
    AUTO_FREE char *endpoint = xasprintf(TCP_SCHEME "%s", text);

    if (endpoint_check(endpoint, true, err) < 0)
        return error_set(err, "\"%s\" is not an IP address and port, such as 127.0.0.1:9464", text);
    return 0;
}

static int check_text(const struct setting *setting, const char *text, struct error *err)
{
    if (!*text)
        return error_set(err, "\"%s\" is empty", setting->key);
    switch (setting->kind) {
    case SETTING_CHOICE:
        return config_check_choice(text, setting->choices, "value", err);
    case SETTING_NAME:
        return check_name(text, err);
    case SETTING_MODULE:
        if (strspn(text, WORD_CHARACTERS ".") != strlen(text))
            return error_set(err, "\"%s\" is not the name of a Python module", text);
        return 0;
    case SETTING_ADDRESS:
        return check_address(text, err);
    case SETTING_DESTINATION:
        return destination_pattern_parse(text, &(struct destination_pattern){0}, err);
    case SETTING_SUBNET:
        return subnet_parse(text, &(struct subnet){0}, err);
    case SETTING_PIN:
        return pin_parse(bytes_of(text), &(struct pin){0}, err);
    case SETTING_GROUP:
        return getgrnam(text) ? 0 : error_set(err, "there is no group \"%s\" on this host", text);
    case SETTING_PUBLIC_KEY:
        if (!key_is_valid(text))
            return error_set(err,
                             "a public key is the %d characters that `lockgate keygen` prints, in quotes",
                             KEY_LENGTH);
        return 0;
    default:
        return 0;
    }
}

static char *convert_text(const struct setting *setting, const char *text, const char *folder,
                          struct error *err)
{
    if (check_text(setting, text, err) < 0)
        return NULL;
    if (setting->kind == SETTING_PATH)
        return config_path(folder, text);
    if (setting->kind == SETTING_RULES)
        return config_rules_path(folder, text);
    if (setting->kind == SETTING_ENDPOINT)
        return endpoint_normalise(text, folder, err);
    return xstrdup(text);
}

static json_t *read_text(const struct yaml_item *item, const struct setting *setting, const char *folder,
                         struct error *err)
{
    const char *text;
    struct error cause;

    if (yaml_item_string(item, &text, err) < 0)
        return NULL;
    AUTO_FREE char *converted = convert_text(setting, text, folder, &cause);
    if (!converted) {
        yaml_item_format_error(item, err, "%s", cause.message);
        return NULL;
    }
    return json_text(bytes_of(converted));
}

static json_t *read_named_sections(const struct yaml_item *map, const struct setting *setting,
                                   const char *folder, struct error *err)
{
    AUTO_JSON json_t *sections = json_object();
    struct error cause;

    if (yaml_item_expect(map, YAML_ITEM_MAP, err) < 0)
        return NULL;
    if (map->count == 0) {
        yaml_item_format_error(map, err, "\"%s\" is empty (name one, or leave the key out)", setting->key);
        return NULL;
    }
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml_item *name = map->items[i]->key;

        if (check_name(name->text.data, &cause) < 0) {
            yaml_item_format_error(name, err, "%s", cause.message);
            return NULL;
        }
        json_t *section = config_read(map->items[i], setting->members, folder, err);
        if (!section)
            return NULL;
        json_object_set_new(sections, name->text.data, section);
    }
    return json_incref(sections);
}

static json_t *read_value(const struct yaml_item *item, const struct setting *setting, const char *folder,
                          struct error *err)
{
    int64_t integer;
    double number;
    bool truth;

    switch (setting->kind) {
    case SETTING_INTEGER:
        if (yaml_item_integer(item, (int64_t)setting->min, (int64_t)setting->max, &integer, err) < 0)
            return NULL;
        return json_integer(integer);
    case SETTING_NUMBER:
        if (yaml_item_number(item, setting->min, setting->max, &number, err) < 0)
            return NULL;
        return number == (double)(int64_t)number ? json_integer((int64_t)number) : json_real(number);
    case SETTING_BOOL:
        return yaml_item_bool(item, &truth, err) < 0 ? NULL : json_boolean(truth);
    case SETTING_SECTION:
        return config_read(item, setting->members, folder, err);
    case SETTING_NAMED_SECTIONS:
        return read_named_sections(item, setting, folder, err);
    default:
        return read_text(item, setting, folder, err);
    }
}

/* A single value stands for a list of one. */
static json_t *read_list(const struct yaml_item *item, const struct setting *setting, const char *folder,
                         struct error *err)
{
    AUTO_JSON json_t *list = json_array();
    bool single = item->kind == YAML_ITEM_SCALAR && !yaml_item_is_null(item);

    if (!single && yaml_item_expect(item, YAML_ITEM_LIST, err) < 0)
        return NULL;
    for (size_t i = 0; i < (single ? 1 : item->count); i++) {
        json_t *value = read_value(single ? item : item->items[i], setting, folder, err);

        if (!value)
            return NULL;
        json_array_append_new(list, value);
    }
    return json_incref(list);
}

static int check_keys(const struct yaml_item *map, const struct setting *table, struct error *err)
{
    size_t count = 0;

    while (table[count].key)
        count++;
    AUTO_FREE const char **keys = xcalloc(count + 1, sizeof(*keys));
    for (size_t i = 0; i < count; i++)
        keys[i] = table[i].key;
    return yaml_item_check_keys(map, keys, err);
}

static bool may_be_null(const struct setting *setting)
{
    return setting->fallback && strcmp(setting->fallback, "null") == 0;
}

static bool exceeds_ceiling(const json_t *section, const struct setting *setting)
{
    return setting->ceiling && json_object_get(section, setting->ceiling) &&
           json_get_number(section, setting->key) > json_get_number(section, setting->ceiling);
}

json_t *config_read(const struct yaml_item *map, const struct setting *table, const char *folder,
                    struct error *err)
{
    AUTO_JSON json_t *section = json_object();

    if (yaml_item_is_null(map))
        return json_incref(section);
    if (check_keys(map, table, err) < 0)
        return NULL;
    for (size_t i = 0; i < map->count; i++) {
        const struct yaml_item *item = map->items[i];
        const struct setting *setting = setting_find(table, item->key->text.data);

        if (yaml_item_is_null(item) && may_be_null(setting))
            continue;
        json_t *value = (setting->list ? read_list : read_value)(item, setting, folder, err);
        if (!value)
            return NULL;
        json_object_set_new(section, setting->key, value);
    }
    for (const struct setting *setting = table; setting->key; setting++) {
        if (exceeds_ceiling(section, setting)) {
            yaml_item_format_error(yaml_item_get(map, setting->key), err, "\"%s\" is above \"%s\"",
                                   setting->key, setting->ceiling);
            return NULL;
        }
    }
    return json_incref(section);
}

static void fill_members(json_t *value, const struct setting *setting)
{
    const char *name;
    json_t *section;

    if (setting->members == config_limits_schema || json_is_null(value))
        return;
    if (setting->kind == SETTING_SECTION)
        config_fill(value, setting->members, NULL);
    if (setting->kind == SETTING_NAMED_SECTIONS)
        json_object_foreach (value, name, section)
            config_fill(section, setting->members, NULL);
}

static json_t *usual_value(const struct setting *setting, const json_t *inherited)
{
    if (inherited)
        return json_deep_copy(json_object_get(inherited, setting->key));
    if (setting->fallback)
        return json_loads(setting->fallback, JSON_DECODE_ANY, NULL);
    return setting->kind == SETTING_SECTION ? json_object() : NULL;
}

void config_fill(json_t *section, const struct setting *table, const json_t *inherited)
{
    AUTO_JSON json_t *given = json_copy(section);

    for (const struct setting *setting = table; setting->key; setting++) {
        if (!json_object_get(section, setting->key))
            json_object_set_new(section, setting->key, usual_value(setting, inherited));
        fill_members(json_object_get(section, setting->key), setting);
    }
    /* When only one of a value and its ceiling was given, the other follows it. */
    for (const struct setting *setting = table; setting->key; setting++) {
        if (!exceeds_ceiling(section, setting))
            continue;
        if (json_object_get(given, setting->key))
            json_object_set(section, setting->ceiling, json_object_get(section, setting->key));
        else
            json_object_set(section, setting->key, json_object_get(section, setting->ceiling));
    }
}
