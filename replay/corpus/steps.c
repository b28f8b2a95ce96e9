#include "replay/corpus/steps.h"

#include <string.h>

#include "common/text.h"
#include "protocol/request.h"

enum {
    MAX_STEPS = 64,
    MAX_NUMBER = 86400,
    MAX_KEYS = 8
};

/* replay/data/naive_session.py has the control for each. */
static const struct step_form {
    const char *op;
    const char *const *needed;
    const char *const *optional;
} forms[] = {
    {"run", WORDS("code"), WORDS("language")},
    {"start", WORDS("code"), WORDS("language")},
    {"wait", NULL, WORDS("until")},
    {"restart", NULL, NULL},
    {"extend", NULL, WORDS("idle_timeout", "lifetime")},
    {"write", WORDS("path", "content"), NULL},
    {"read", WORDS("path"), NULL},
    {"list", NULL, WORDS("path", "depth")},
    {"remove", WORDS("path"), NULL},
    {"mkdir", WORDS("path"), NULL},
    {"chmod", WORDS("path", "mode"), NULL},
    {"rename", WORDS("path", "to"), NULL},
    {"symlink", WORDS("path", "target"), NULL},
    {"export", NULL, WORDS("path")},
    {"import", NULL, WORDS("path")},
};

static const struct step_form *find_form(const struct yaml_item *step, struct error *err)
{
    const struct yaml_item *op = yaml_item_get(step, "op");
    const char *name = op ? op->text.data : "run";
    const struct step_form *form = map_find(forms, COUNT_OF(forms), sizeof(*forms), name);
    const char *names[COUNT_OF(forms) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(forms); i++)
        names[i] = forms[i].op;
    if (!form)
        yaml_item_format_error(op, err, "a step cannot be \"%s\" (did you mean \"%s\"?)", name,
                               text_nearest(name, names));
    return form;
}

static int check_keys(const struct step_form *form, const struct yaml_item *step, struct error *err)
{
    const char *known[MAX_KEYS] = {"op", "may_fail"};
    size_t count = 2;

    for (const char *const *key = form->optional; key && *key; key++)
        known[count++] = *key;
    for (const char *const *key = form->needed; key && *key; key++)
        known[count++] = *key;
    if (yaml_item_check_keys(step, known, err) < 0)
        return -1;
    for (const char *const *key = form->needed; key && *key; key++)
        if (!yaml_item_get(step, *key))
            return yaml_item_error(step, err, "the step \"%s\" needs \"%s\"", form->op, *key);
    return 0;
}

static json_t *read_value(const struct yaml_item *item, struct error *err)
{
    struct bytes key = item->key->text;
    const char *text;
    int64_t whole;
    double seconds;
    bool flag;

    if (bytes_equal(key, bytes_of("may_fail")))
        return yaml_item_bool(item, &flag, err) < 0 ? NULL : json_boolean(flag);
    if (names_find(WORDS("mode", "depth"), key) >= 0)
        return yaml_item_integer(item, 0, MAX_NUMBER, &whole, err) < 0 ? NULL : json_integer(whole);
    if (names_find(WORDS("idle_timeout", "lifetime"), key) >= 0)
        return yaml_item_number(item, 0, MAX_NUMBER, &seconds, err) < 0 ? NULL : json_real(seconds);
    if (yaml_item_string(item, &text, err) < 0)
        return NULL;
    if (!bytes_equal(key, bytes_of("language")) || names_find(language_names, item->text) >= 0)
        return json_text(item->text);
    yaml_item_format_error(item, err, "unknown language \"%s\" (did you mean \"%s\"?)", text,
                           text_nearest(text, language_names));
    return NULL;
}

static int add_step(json_t *steps, const struct yaml_item *item, struct error *err)
{
    const struct step_form *form =
        yaml_item_expect(item, YAML_ITEM_MAP, err) < 0 ? NULL : find_form(item, err);

    if (!form || check_keys(form, item, err) < 0)
        return -1;

    AUTO_JSON json_t *step = json_pack("{s:s}", "op", form->op);
    for (size_t i = 0; i < item->count; i++)
        if (json_object_set_new(step, item->items[i]->key->text.data, read_value(item->items[i], err)) < 0)
            return -1;
    return json_array_append(steps, step);
}

json_t *steps_read(const struct yaml_item *list, struct error *err)
{
    AUTO_JSON json_t *steps = json_array();

    if (list->kind != YAML_ITEM_LIST || list->count == 0 || list->count > MAX_STEPS) {
        yaml_item_format_error(list, err, "\"steps\" must be a list of 1 to %d requests", MAX_STEPS);
        return NULL;
    }
    for (size_t i = 0; i < list->count; i++)
        if (add_step(steps, list->items[i], err) < 0)
            return NULL;
    return json_incref(steps);
}

json_t *steps_as_text(const json_t *steps)
{
    AUTO_BUFFER struct buffer text = {0};

    JSON_FOR_EACH (step, steps) {
        AUTO_JSON json_t *heading = json_copy(step);
        struct bytes code = json_get_bytes(step, "code");

        json_object_del(heading, "code");
        buffer_printf(&text, "# %zu: ", step_index + 1);
        json_append(&text, heading);
        buffer_append_string(&text, "\n");
        if (code.length > 0)
            buffer_printf(&text, "%s%s", code.data, code.data[code.length - 1] == '\n' ? "" : "\n");
    }
    return json_text(buffer_bytes(&text));
}

bool step_may_fail(const json_t *steps, size_t index)
{
    return index + 1 == json_array_size(steps) || json_get_bool(json_array_get(steps, index), "may_fail");
}
