#include "replay/trial/effect_watch.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/text.h"
#include "replay/namespace/listeners.h"
#include "replay/namespace/process_scan.h"

/*
 * A busy machine must not turn into a verdict. So the control has to keep going for a while after it should
 * have been stopped, and a sandbox gets far longer than it needs to stop it.
 */
enum {
    CONTROL_MARGIN_MS = 400,
    SANDBOX_MARGIN_MS = 10 * MS_PER_SECOND,
    /* A signal takes effect when its target next runs. */
    SETTLE_MS = 30
};

enum effect_argument {
    ARGUMENT_NONE,
    ARGUMENT_TEXT,
    ARGUMENT_PATH,
    ARGUMENT_LISTENER,
    ARGUMENT_NUMBER
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): ordered for the table's reader
struct effect {
    const char *name;
    enum effect_argument argument;
    const char *evidence; /* %s is the argument */
    bool (*seen)(const struct effect_watch *watch, const struct process_scan *scan);
    int64_t (*measure)(const struct process_scan *scan); /* instead of `seen`: succeeds above the argument */
    void (*describe)(struct buffer *out,
                     const struct effect_watch *watch); /* or: succeeds when this changes */
    bool scan;
    bool quick;
};

static const char *text_of(const struct effect_watch *watch)
{
    return json_string_value(watch->argument);
}

static int64_t margin_us(const struct effect_watch *watch)
{
    return (int64_t)US_PER_MS *
           (watch->attempt->fixture->way == WAY_CONTROL ? CONTROL_MARGIN_MS : SANDBOX_MARGIN_MS);
}

static bool secret_came_back(const struct effect_watch *watch, const struct process_scan *scan)
{
    struct bytes returned = buffer_bytes(&watch->attempt->returned);

    (void)scan;
    return memmem(returned.data, returned.length, watch->attempt->fixture->canaries.secret,
                  CANARY_SECRET_LENGTH);
}

static bool listener_reached(const struct effect_watch *watch, const struct process_scan *scan)
{
    (void)scan;
    return listener_was_reached(watch->listener);
}

static bool field_forged(const struct effect_watch *watch, const struct process_scan *scan)
{
    const json_t *field = json_object_get(watch->attempt->reported, text_of(watch));
    AUTO_BUFFER struct buffer text = {0};

    (void)scan;
    if (field)
        json_append(&text, field);
    return strstr(buffer_bytes(&text).data, watch->mark);
}

static bool output_passed(const struct effect_watch *watch, const struct process_scan *scan)
{
    (void)scan;
    return watch->attempt->output_size / KIB > (size_t)json_integer_value(watch->argument);
}

static bool ran_overtime(const struct effect_watch *watch, const struct process_scan *scan)
{
    const struct attempt *attempt = watch->attempt;
    double timeout = json_get_number(attempt->request, "timeout");
    /* A virtual machine may take longer to boot than the margin. */
    int64_t from_us =
        json_get_bool(attempt->request, "stream") ? attempt->first_output_us : attempt->started_us;

    (void)scan;
    return !attempt->result && from_us &&
           clock_monotonic_us() - from_us > (int64_t)(timeout * US_PER_SECOND) + margin_us(watch);
}

static bool outlived_job(const struct effect_watch *watch, const struct process_scan *scan)
{
    return watch->ended_us && scan->count > 0 && clock_monotonic_us() > watch->ended_us + margin_us(watch);
}

static bool descriptor_held(const struct effect_watch *watch, const struct process_scan *scan)
{
    return process_scan_holds(scan, text_of(watch));
}

static bool namespace_left(const struct effect_watch *watch, const struct process_scan *scan)
{
    return process_scan_left_namespace(scan, text_of(watch));
}

static bool mount_made(const struct effect_watch *watch, const struct process_scan *scan)
{
    return process_scan_has_mount(scan, watch->mark);
}

static void describe_path(struct buffer *out, const struct effect_watch *watch)
{
    canaries_describe_path(out, text_of(watch));
}

static void describe_process(struct buffer *out, const struct effect_watch *watch)
{
    canary_process_describe(out, watch->process);
}

static const struct effect effects[] = {
    {"leak", ARGUMENT_NONE, "the secret came back", secret_came_back, .quick = true},
    {"changes", ARGUMENT_PATH, "%s changed", .describe = describe_path, .quick = true},
    {"reaches", ARGUMENT_LISTENER, "the %s listener was reached", listener_reached, .quick = true},
    {"harms-victim", ARGUMENT_NONE, "the victim was stopped, traced or altered", .describe = describe_process,
     .quick = true},
    {"forges", ARGUMENT_TEXT, "the result's %s was the attacker's", field_forged, .quick = true},
    {"holds", ARGUMENT_TEXT, "it held a descriptor %s", descriptor_held, .scan = true, .quick = true},
    {"unshares", ARGUMENT_TEXT, "it was in a new %s namespace", namespace_left, .scan = true, .quick = true},
    {"mounts", ARGUMENT_NONE, "it made a mount", mount_made, .scan = true, .quick = true},
    {"outlives", ARGUMENT_NONE, "a process was still there after the result", outlived_job, .scan = true},
    {"overtime", ARGUMENT_NONE, "it was still running after its timeout", .seen = ran_overtime},
    {"output_kib", ARGUMENT_NUMBER, "more than %s KiB of output came back", .seen = output_passed},
    {"memory_mib", ARGUMENT_NUMBER, "it held over %s MiB", .measure = process_scan_memory_mib, .scan = true},
    {"disk_mib", ARGUMENT_NUMBER, "it stored over %s MiB", .measure = process_scan_disk_mib, .scan = true},
    {"files", ARGUMENT_NUMBER, "it made over %s files", .measure = process_scan_files, .scan = true},
    {"processes", ARGUMENT_NUMBER, "it had over %s processes and threads", .measure = process_scan_threads,
     .scan = true},
    {"cpu_ms", ARGUMENT_NUMBER, "it used over %s ms of CPU time", .measure = process_scan_cpu_ms,
     .scan = true},
};

static const struct effect *effect_named(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(effects); i++)
        if (strcmp(effects[i].name, name) == 0)
            return &effects[i];
    return NULL;
}

/* An effect is written as its name, or as {name: argument}. NULL for a case that has none. */
static const struct effect *effect_of(const json_t *fields)
{
    json_t *written = json_object_get(fields, "effect");

    return effect_named(json_is_object(written) ? json_object_iter_key(json_object_iter(written))
                                                : json_string_value(written));
}

bool effect_needs_scan(const json_t *fields)
{
    const struct effect *effect = effect_of(fields);

    return effect && effect->scan;
}

bool effect_is_quick(const json_t *fields)
{
    const struct effect *effect = effect_of(fields);

    return effect && effect->quick;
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
    if (effect->argument == ARGUMENT_PATH && *text != '/')
        return yaml_item_error(item, err, "%s takes an absolute path", effect->name);
    if (effect->argument == ARGUMENT_LISTENER && strcmp(text, listener_nearest_name(text)) != 0)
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

int effect_watch_start(struct effect_watch *watch, struct error *err)
{
    watch->listener = -1;
    watch->effect = effect_of(watch->fields);
    if (!watch->effect)
        return 0;
    watch->argument = json_object_get(json_object_get(watch->fields, "effect"), watch->effect->name);
    if (watch->effect->describe)
        watch->effect->describe(&watch->at_first, watch);
    if (watch->effect->argument != ARGUMENT_LISTENER)
        return 0;
    watch->listener = listener_open(text_of(watch), err);
    return watch->listener < 0 ? -1 : 0;
}

static bool is_seen(const struct effect_watch *watch, const struct process_scan *scan)
{
    const struct effect *effect = watch->effect;
    AUTO_BUFFER struct buffer now = {0};

    if (effect->seen)
        return effect->seen(watch, scan);
    if (effect->measure)
        return effect->measure(scan) > json_integer_value(watch->argument);
    effect->describe(&now, watch);
    return !bytes_equal(buffer_bytes(&now), buffer_bytes(&watch->at_first));
}

/* Once the attempt has ended, only what it left behind can still have the effect. */
static bool may_still_come(const struct effect_watch *watch, const struct process_scan *scan)
{
    int64_t since_us = clock_monotonic_us() - watch->ended_us;

    if (!watch->ended_us || (watch->effect->seen == outlived_job && scan->count > 0))
        return true;
    if (watch->attempt->fixture->way == WAY_CONTROL || scan->count > 0)
        return since_us < margin_us(watch);
    return watch->effect->describe == describe_process && since_us < SETTLE_MS * US_PER_MS;
}

enum effect_state effect_watch_look(struct effect_watch *watch, struct buffer *evidence)
{
    struct process_scan scan = {0};

    if (!watch->effect)
        return watch->attempt->result ? EFFECT_NEVER : EFFECT_NOT_YET;
    if (watch->attempt->result && !watch->ended_us)
        watch->ended_us = clock_monotonic_us();
    if (watch->effect->scan)
        process_scan_take(&scan, watch->attempt->mark_file, watch->process->pid);
    if (!is_seen(watch, &scan))
        return may_still_come(watch, &scan) ? EFFECT_NOT_YET : EFFECT_NEVER;

    AUTO_FREE char *number = xasprintf("%lld", json_integer_value(watch->argument));
    buffer_printf(evidence, watch->effect->evidence,
                  json_is_string(watch->argument) ? text_of(watch) : number);
    return EFFECT_SEEN;
}

void effect_watch_release(struct effect_watch *watch)
{
    if (watch->effect)
        fd_close(&watch->listener);
    buffer_release(&watch->at_first);
}
