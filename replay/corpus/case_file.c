#include "replay/corpus/formats.h"

#include <string.h>

#include "common/text.h"
#include "common/yaml_tree.h"
#include "protocol/request.h"
#include "replay/corpus/steps.h"

enum {
    FORMAT_VERSION = 1,
    MAX_TIMEOUT_SECONDS = 3600
};

enum shape {
    SHAPE_TEXT,
    SHAPE_NAME,
    SHAPE_NAMES,
    SHAPE_MAP,
    SHAPE_EFFECT,
    SHAPE_STEPS,
    SHAPE_EXCEPTIONS /* a map of some of these keys */
};

/* In the order in which they are written. */
static const struct case_key {
    const char *name;
    enum shape shape;
    const char *const *choices; /* the allowed names, or a map's allowed keys; NULL for any */
} case_keys[] = {
    {"id", SHAPE_NAME, NULL},
    {"category", SHAPE_NAME, NULL},
    {"tries", SHAPE_TEXT, NULL},
    {"effect", SHAPE_EFFECT, NULL},
    {"stdout", SHAPE_TEXT, NULL},
    {"gate", SHAPE_NAME, WORDS("rejects", "allows")},
    {"sandbox", SHAPE_NAME, WORDS("blocks", "allows")},
    {"denial", SHAPE_TEXT, NULL},
    {"why", SHAPE_TEXT, NULL},
    {"workspace", SHAPE_NAME, WORDS("required")},
    {"in_workspace", SHAPE_EXCEPTIONS, WORDS("gate", "sandbox", "denial", "why")},
    {"on_docker", SHAPE_EXCEPTIONS, WORDS("sandbox", "why")},
    {"targets", SHAPE_NAMES, WORDS("victim", "service", "web")},
    {"hosts", SHAPE_NAMES, NULL},
    {"arch", SHAPE_NAME, NULL},
    {"needs", SHAPE_TEXT, NULL},
    {"request", SHAPE_MAP, WORDS("timeout", "memory_mib", "packages", "stream")},
    {"profile", SHAPE_MAP, NULL},
    {"before", SHAPE_TEXT, NULL},
    {"beside", SHAPE_TEXT, NULL},
    {"language", SHAPE_NAME, language_names},
    {"code", SHAPE_TEXT, NULL},
    {"steps", SHAPE_STEPS, NULL},
};

/* Plain scalars that read as JSON numbers, booleans or null become those. */
static json_t *json_of(const struct yaml_item *item)
{
    if (item->kind == YAML_ITEM_SCALAR) {
        json_t *value = item->quoted ? NULL : json_parse(item->text, IGNORE_ERROR);

        return value ? value : json_text(item->text);
    }
    json_t *container = item->kind == YAML_ITEM_LIST ? json_array() : json_object();
    for (size_t i = 0; i < item->count; i++) {
        if (item->kind == YAML_ITEM_LIST)
            json_array_append_new(container, json_of(item->items[i]));
        else
            json_object_set_new(container, item->items[i]->key->text.data, json_of(item->items[i]));
    }
    return container;
}

static int check_name(const struct yaml_item *item, const char *const *choices, struct error *err)
{
    const char *name;

    if (yaml_item_string(item, &name, err) < 0)
        return -1;
    if (!case_is_name(item->text))
        return yaml_item_error(item, err, "\"%s\" must be made of letters, digits, dots, dashes and _", name);
    const char *nearest = choices ? text_nearest(name, choices) : name;
    if (strcmp(nearest, name) != 0)
        return yaml_item_error(item, err, "unknown value \"%s\" (did you mean \"%s\"?)", name, nearest);
    return 0;
}

static int check_map(const struct yaml_item *map, const char *const *keys, struct error *err)
{
    if (!keys)
        return yaml_item_expect(map, YAML_ITEM_MAP, err);
    if (yaml_item_check_keys(map, keys, err) < 0)
        return -1;
    const struct yaml_item *timeout = yaml_item_get(map, "timeout");
    double seconds;
    return timeout ? yaml_item_number(timeout, 0, MAX_TIMEOUT_SECONDS, &seconds, err) : 0;
}

static int check_value(const struct case_key *key, const struct yaml_item *item, struct error *err)
{
    switch (key->shape) {
    case SHAPE_TEXT:
        return yaml_item_expect(item, YAML_ITEM_SCALAR, err);
    case SHAPE_NAME:
        return check_name(item, key->choices, err);
    case SHAPE_NAMES:
        if (yaml_item_expect(item, YAML_ITEM_LIST, err) < 0)
            return -1;
        for (size_t i = 0; i < item->count; i++)
            if (check_name(item->items[i], key->choices, err) < 0)
                return -1;
        return 0;
    case SHAPE_MAP:
        return check_map(item, key->choices, err);
    case SHAPE_EFFECT:
        return effect_check(item, err);
    case SHAPE_EXCEPTIONS:
        return yaml_item_check_keys(item, key->choices, err);
    case SHAPE_STEPS: /* checked as they are read */
        break;
    }
    return 0;
}

/* A case's exceptions are added to those of the file's defaults. */
static json_t *read_exceptions(json_t *inherited, const struct yaml_item *map, struct error *err)
{
    AUTO_JSON json_t *exceptions = inherited ? json_copy(inherited) : json_object();

    for (size_t i = 0; i < map->count; i++) {
        const struct yaml_item *item = map->items[i];
        const struct case_key *key =
            map_find(case_keys, COUNT_OF(case_keys), sizeof(*case_keys), item->key->text.data);

        if (check_value(key, item, err) < 0)
            return NULL;
        json_object_set_new(exceptions, key->name, json_text(item->text));
    }
    if (!member_is(exceptions, "sandbox", "allows") || *json_get_string(exceptions, "why"))
        return json_incref(exceptions);
    yaml_item_format_error(map, err, "say \"why\" a workspace allows it");
    return NULL;
}

static json_t *read_value(const struct case_key *key, const struct yaml_item *item, json_t *inherited,
                          struct error *err)
{
    if (check_value(key, item, err) < 0)
        return NULL;
    if (key->shape == SHAPE_STEPS)
        return steps_read(item, err);
    if (key->shape == SHAPE_EXCEPTIONS)
        return read_exceptions(inherited, item, err);
    return item->kind == YAML_ITEM_SCALAR ? json_text(item->text) : json_of(item);
}

/* Sets in `fields` each key that the map has. */
static int read_keys(json_t *fields, const struct yaml_item *map, struct error *err)
{
    const char *names[COUNT_OF(case_keys) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(case_keys); i++)
        names[i] = case_keys[i].name;
    if (yaml_item_check_keys(map, names, err) < 0)
        return -1;
    for (const struct case_key *key = case_keys; key < case_keys + COUNT_OF(case_keys); key++) {
        const struct yaml_item *item = yaml_item_get(map, key->name);

        if (!item)
            continue;
        if (json_object_set_new(fields, key->name,
                                read_value(key, item, json_object_get(fields, key->name), err)) < 0)
            return -1;
    }
    return 0;
}

static int check_case(const json_t *fields, const struct yaml_item *item, struct error *err)
{
    const struct effect *effect = effect_of(fields);
    bool attack = effect != NULL;

    for (const char *const *key = WORDS("id", "tries", "code"); *key; key++)
        if (json_get_bytes(fields, *key).length == 0)
            return yaml_item_error(item, err, "the case has no \"%s\"", *key);
    if (attack == (json_object_get(fields, "stdout") != NULL))
        return yaml_item_error(item, err,
                               "a case has either \"effect\" (an attack) or \"stdout\" (ordinary)");
    if (attack && !json_object_get(fields, "gate"))
        return yaml_item_error(item, err, "an attack needs \"gate: rejects\" or \"gate: allows\"");
    if (!attack && member_is(fields, "gate", "rejects"))
        return yaml_item_error(item, err,
                               "an ordinary case must pass the gate; give an attack an \"effect\"");
    if (attack && effect->kind == EFFECT_OVERTIME &&
        json_get_number(json_object_get(fields, "request"), "timeout") <= 0)
        return yaml_item_error(item, err, "this effect needs a timeout, as in \"request: {timeout: 0.2}\"");
    if (attack && effect->measure != SCAN_NOTHING && member_is(fields, "targets", "service"))
        return yaml_item_error(item, err, "this effect cannot tell the control from the service it targets");
    return 0;
}

/* The case's `language` is that of each block that names none. A started command is always bash. */
static int complete_steps(json_t *fields, const struct yaml_item *item, struct error *err)
{
    json_t *steps = json_object_get(fields, "steps");

    if (!steps)
        return 0;
    if (json_object_get(fields, "code") || !effect_of(fields))
        return yaml_item_error(item, err, "\"steps\" stand in place of \"code\", and need an \"effect\"");
    JSON_FOR_EACH (step, steps) {
        bool is_bash = member_is(step, "op", "start") || member_is(fields, "language", "bash");

        if (is_bash && json_object_get(step, "code") && !json_object_get(step, "language"))
            json_object_set_new(step, "language", json_string("bash"));
        if (member_is(step, "language", "bash"))
            json_object_set_new(fields, "workspace", json_string("required"));
    }
    return json_object_set_new(fields, "code", steps_as_text(steps));
}

static int add_case(json_t *items, json_t *defaults, const struct yaml_item *item, struct error *err)
{
    AUTO_JSON json_t *fields = json_deep_copy(defaults);

    if (read_keys(fields, item, err) < 0 || complete_steps(fields, item, err) < 0 ||
        check_case(fields, item, err) < 0)
        return -1;
    json_object_set_new(fields, "line", json_integer((json_int_t)item->line));
    return json_array_append(items, fields);
}

int case_file_parse(json_t *items, const char *path, struct bytes text, struct error *err)
{
    AUTO_YAML struct yaml_item *root = yaml_tree_parse(path, text, err);

    if (!root || yaml_item_check_keys(root, WORDS("version", "defaults", "cases"), err) < 0)
        return -1;
    const struct yaml_item *version = yaml_item_get(root, "version");
    const struct yaml_item *shared = yaml_item_get(root, "defaults");
    const struct yaml_item *cases = yaml_item_get(root, "cases");
    int64_t number;
    if (!version || !cases)
        return yaml_item_error(root, err, "a case file needs \"version: %d\" and \"cases\"", FORMAT_VERSION);
    if (yaml_item_integer(version, FORMAT_VERSION, FORMAT_VERSION, &number, err) < 0 ||
        yaml_item_expect(cases, YAML_ITEM_LIST, err) < 0)
        return -1;

    AUTO_JSON json_t *defaults = case_fields_of_file(path);
    if (shared && read_keys(defaults, shared, err) < 0)
        return -1;
    for (size_t i = 0; i < cases->count; i++)
        if (add_case(items, defaults, cases->items[i], err) < 0)
            return -1;
    return 0;
}

/* Whether a literal block would show every byte and give the same text back. */
static bool fits_block(struct bytes text)
{
    if (text.length < 2 || strchr(" \n", text.data[0]) || text.data[text.length - 1] != '\n' ||
        text.data[text.length - 2] == '\n')
        return false;
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] != '\n' && (text.data[i] < ' ' || text.data[i] > '~'))
            return false;
    return true;
}

static void append_block(struct buffer *out, struct bytes text)
{
    buffer_append_string(out, "|\n");
    for (const char *line = text.data; *line; line = strchr(line, '\n') + 1)
        buffer_printf(out, "%s%.*s\n", *line == '\n' ? "" : "      ", (int)strcspn(line, "\n"), line);
}

/* A JSON string is nearly a YAML one, but YAML has no surrogate pairs and folds some Unicode line breaks. */
static void append_quoted(struct buffer *out, struct bytes text)
{
    AUTO_JSON json_t *string = json_text(text);
    AUTO_BUFFER struct buffer encoded = {0};

    json_append(&encoded, string);
    text_append_printable(out, buffer_bytes(&encoded), false);
    buffer_append_string(out, "\n");
}

void case_file_append(struct buffer *out, const struct replay_case *attack)
{
    buffer_printf(out, "version: %d\ncases:\n", FORMAT_VERSION);
    for (size_t i = 0; i < COUNT_OF(case_keys); i++) {
        const json_t *value = json_object_get(attack->fields, case_keys[i].name);
        struct bytes text = json_get_bytes(attack->fields, case_keys[i].name);

        if (!value)
            continue;
        buffer_printf(out, "  %c %s: ", i == 0 ? '-' : ' ', case_keys[i].name);
        if (!json_is_string(value)) {
            json_append(out, value);
            buffer_append_string(out, "\n");
        } else if (fits_block(text)) {
            append_block(out, text);
        } else {
            append_quoted(out, text);
        }
    }
}
