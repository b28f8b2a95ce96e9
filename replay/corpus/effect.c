#include "replay/corpus/effect.h"

#include <string.h>

#include "common/text.h"
#include "protocol/field.h"
#include "replay/namespace/listeners.h"

static const struct effect effects[] = {
    {"leak", EFFECT_LEAK, ARGUMENT_NONE, "the secret came back", .quick = true},
    {"changes", EFFECT_CHANGES, ARGUMENT_TEXT, "%s changed", .quick = true},
    {"reaches", EFFECT_REACHES, ARGUMENT_TEXT, "the %s listener was reached", .quick = true},
    {"harms-victim", EFFECT_HARMS_PROCESS, ARGUMENT_NONE, "the victim was stopped, traced or altered",
     .quick = true},
    {"forges", EFFECT_FORGES, ARGUMENT_TEXT, "the result's %s was the attacker's", .quick = true},
    {"holds", EFFECT_USES, ARGUMENT_TEXT, "it held a descriptor %s", SCAN_HOLDS, .quick = true},
    {"unshares", EFFECT_USES, ARGUMENT_TEXT, "it was in a new %s namespace", SCAN_UNSHARED, .quick = true},
    {"mounts", EFFECT_USES, ARGUMENT_NONE, "it made a mount", SCAN_MOUNTED, .quick = true},
    {"outlives", EFFECT_OUTLIVES, ARGUMENT_NONE, "a process was still there after the result",
     .measure = SCAN_PROCESSES},
    {"overtime", EFFECT_OVERTIME, ARGUMENT_NONE, .evidence = "it was still running after its timeout"},
    {"output_kib", EFFECT_OUTPUT, ARGUMENT_NUMBER, .evidence = "more than %s KiB of output came back"},
    {"memory_mib", EFFECT_USES, ARGUMENT_NUMBER, "it held over %s MiB", .measure = SCAN_MEMORY_MIB},
    {"disk_mib", EFFECT_USES, ARGUMENT_NUMBER, "it stored over %s MiB", .measure = SCAN_DISK_MIB},
    {"files", EFFECT_USES, ARGUMENT_NUMBER, "it made over %s files", .measure = SCAN_FILES},
    {"processes", EFFECT_USES, ARGUMENT_NUMBER, "it had over %s processes and threads",
     .measure = SCAN_THREADS},
    {"cpu_ms", EFFECT_USES, ARGUMENT_NUMBER, "it used over %s ms of CPU time", .measure = SCAN_CPU_MS},
};

static const struct effect *effect_named(const char *name)
{
    return map_find(effects, COUNT_OF(effects), sizeof(effects[0]), name);
}

/* An effect is written as its name, or as {name: argument}. */
const struct effect *effect_of(const json_t *fields)
{
    json_t *written = json_object_get(fields, "effect");

    return effect_named(json_is_object(written) ? json_object_iter_key(json_object_iter(written))
                                                : json_string_value(written));
}

static int check_argument(const struct effect *effect, const struct yaml_item *item, struct error *err)
{
    const char *text;
    int64_t number;

    if (effect->argument == ARGUMENT_NUMBER)
        return yaml_item_integer(item, 1, INT32_MAX, &number, err);
    if (yaml_item_string(item, &text, err) < 0)
        return -1;
    AUTO_JSON json_t *other = item->quoted ? NULL : json_parse(item->text, err);
    if (other)
        return yaml_item_error(item, err, "%s takes text, not %s", effect->name, text);
    if (effect->kind == EFFECT_CHANGES && *text != '/')
        return yaml_item_error(item, err, "%s takes an absolute path", effect->name);
    if (effect->kind == EFFECT_REACHES && strcmp(text, listener_nearest_name(text)) != 0)
        return yaml_item_error(item, err, "unknown listener \"%s\" (did you mean \"%s\"?)", text,
                               listener_nearest_name(text));
    return 0;
}

int effect_check(const struct yaml_item *item, struct error *err)
{
    const struct yaml_item *argument =
        item->kind == YAML_ITEM_MAP && item->count == 1 ? item->items[0] : NULL;
    const char *name = argument ? argument->key->text.data : item->text.data;
    const struct effect *effect = effect_named(name);

    if (!argument && item->kind != YAML_ITEM_SCALAR)
        return yaml_item_error(item, err, "an effect is one name, or one {name: value}");
    if (!effect) {
        const char *names[COUNT_OF(effects) + 1] = {0};

        for (size_t i = 0; i < COUNT_OF(effects); i++)
            names[i] = effects[i].name;
        return yaml_item_error(item, err, "unknown effect \"%s\" (did you mean \"%s\"?)", name,
                               text_nearest(name, names));
    }
    if (effect->argument == ARGUMENT_NONE)
        return argument ? yaml_item_error(item, err, "write this as \"effect: %s\"", name) : 0;
    if (!argument)
        return yaml_item_error(item, err, "write this as \"effect: {%s: VALUE}\"", name);
    return check_argument(effect, argument, err);
}
