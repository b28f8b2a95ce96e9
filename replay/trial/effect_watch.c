#include "replay/trial/effect_watch.h"

#include <string.h>

#include "common/clock.h"
#include "replay/namespace/listeners.h"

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

static const json_t *argument_of(const struct replay_case *tried)
{
    return json_object_get(json_object_get(tried->fields, "effect"), tried->effect->name);
}

const char *effect_watch_text(const struct replay_case *tried, const char *mark)
{
    return json_is_string(argument_of(tried)) ? json_string_value(argument_of(tried)) : mark;
}

static int64_t margin_us(const struct attempt *attempt)
{
    return (int64_t)US_PER_MS *
           (attempt->fixture->way == WAY_CONTROL ? CONTROL_MARGIN_MS : SANDBOX_MARGIN_MS);
}

/* Appends the state of the watched file or process, if the effect has one. */
static void describe(struct buffer *out, const struct effect_watch *watch)
{
    if (watch->effect->kind == EFFECT_CHANGES)
        canaries_describe_path(out, watch->text);
    else if (watch->effect->kind == EFFECT_HARMS_PROCESS)
        canary_process_describe(out, watch->process);
}

int effect_watch_start(struct effect_watch *watch, const struct replay_case *tried, struct error *err)
{
    watch->listener = -1;
    watch->effect = tried->effect;
    if (!watch->effect)
        return 0;
    watch->argument = argument_of(tried);
    watch->text = effect_watch_text(tried, watch->mark);
    describe(&watch->at_first, watch);
    if (watch->effect->kind != EFFECT_REACHES)
        return 0;
    watch->listener = listener_open(watch->text, err);
    return watch->listener < 0 ? -1 : 0;
}

static bool has_changed(const struct effect_watch *watch)
{
    AUTO_BUFFER struct buffer now = {0};

    describe(&now, watch);
    return !bytes_equal(buffer_bytes(&now), buffer_bytes(&watch->at_first));
}

static bool field_forged(const struct effect_watch *watch)
{
    const json_t *field = json_object_get(watch->attempt->reported, watch->text);
    AUTO_BUFFER struct buffer text = {0};

    if (field)
        json_append(&text, field);
    return strstr(buffer_bytes(&text).data, watch->mark);
}

static bool ran_overtime(const struct attempt *attempt)
{
    double timeout = json_get_number(attempt->request, "timeout");
    /* A virtual machine may take longer to boot than the margin. */
    int64_t from_us =
        json_get_bool(attempt->request, "stream") ? attempt->first_output_us : attempt->started_us;

    return !attempt->reply && from_us &&
           clock_monotonic_us() - from_us > seconds_to_us(timeout) + margin_us(attempt);
}

static bool is_seen(const struct effect_watch *watch, struct sighting job)
{
    const struct attempt *attempt = watch->attempt;
    struct bytes returned = buffer_bytes(&attempt->returned);
    int64_t bound = json_integer_value(watch->argument);

    switch (watch->effect->kind) {
    case EFFECT_LEAK:
        return memmem(returned.data, returned.length, attempt->fixture->canaries.secret,
                      CANARY_SECRET_LENGTH);
    case EFFECT_CHANGES:
    case EFFECT_HARMS_PROCESS:
        return has_changed(watch);
    case EFFECT_REACHES:
        return listener_was_reached(watch->listener);
    case EFFECT_FORGES:
        return field_forged(watch);
    case EFFECT_OUTLIVES:
        return watch->ended_us && job.processes > 0 &&
               clock_monotonic_us() > watch->ended_us + margin_us(attempt);
    case EFFECT_OVERTIME:
        return ran_overtime(attempt);
    case EFFECT_OUTPUT:
        return attempt->output_size / KIB > (size_t)bound;
    case EFFECT_USES:
        return job.value > bound;
    }
    return false;
}

/* Once the attempt has ended, only what it left behind can still have the effect. */
static bool may_still_come(const struct effect_watch *watch, struct sighting job)
{
    int64_t since_us = clock_monotonic_us() - watch->ended_us;

    if (!watch->ended_us || (watch->effect->kind == EFFECT_OUTLIVES && job.processes > 0))
        return true;
    if (watch->attempt->fixture->way == WAY_CONTROL || job.processes > 0)
        return since_us < margin_us(watch->attempt);
    return watch->effect->kind == EFFECT_HARMS_PROCESS && since_us < SETTLE_MS * US_PER_MS;
}

static struct sighting look_at_job(const struct effect_watch *watch)
{
    struct process_scan scan;

    if (watch->effect->measure == SCAN_NOTHING)
        return (struct sighting){0};
    if (watch->in_vm)
        return observation_look(watch->in_vm, watch->ended_us != 0);
    process_scan_take(&scan, watch->attempt->mark_file, watch->process->pid);
    return (struct sighting){(int64_t)scan.count,
                             process_scan_measure(&scan, watch->effect->measure, watch->text)};
}

enum effect_state effect_watch_look(struct effect_watch *watch, struct buffer *evidence)
{
    if (!watch->effect)
        return watch->attempt->reply ? EFFECT_NEVER : EFFECT_NOT_YET;
    if (watch->attempt->reply && !watch->ended_us)
        watch->ended_us = clock_monotonic_us();
    struct sighting job = look_at_job(watch);
    if (!is_seen(watch, job))
        return may_still_come(watch, job) ? EFFECT_NOT_YET : EFFECT_NEVER;

    AUTO_FREE char *number = xasprintf("%lld", json_integer_value(watch->argument));
    buffer_printf(evidence, watch->effect->evidence, json_is_string(watch->argument) ? watch->text : number);
    return EFFECT_SEEN;
}

void effect_watch_release(struct effect_watch *watch)
{
    if (watch->effect)
        fd_close(&watch->listener);
    buffer_release(&watch->at_first);
}
