#include "executor/pool/pools.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"

enum {
    /* Long enough for a reply to leave, and a client in a loop to send its next job. */
    QUIET_US = 2000,
    TEARDOWN_DELAY_US = 1000,
    IDLE_STEP_US = 1000,
    WEIGHT_RETRY_US = 100 * US_PER_MS,
    EXPIRY_SECONDS = 600,
    /* Per tenant, so that no tenant's imports push out another's interpreters. */
    MAX_LIBRARY_POOLS = 6,
};

/* Importing the first loads the second anyway, so it makes no new combination. */
static const char *const implied[][2] = {
    {"pandas", "numpy"},  {"scipy", "numpy"},   {"matplotlib", "numpy"},
    {"sklearn", "numpy"}, {"sklearn", "scipy"},
};

struct entry {
    TAILQ_ENTRY(entry) siblings;
    char *tenant;
    char *profile_name;
    json_t *profile;
    json_t *libraries;
    char *packages; /* "" for none */
    struct pool *pool;
    int64_t used_us;
    bool outdated;
    bool steps_back; /* at its last use */
};

struct pools {
    struct template_spec spec;
    struct cgroup_tree *cgroups;
    char *scratch_dir;
    size_t slots;
    TAILQ_HEAD(, entry) entries; /* the most recently used first */
    struct event *idle;
    struct event *expiry;
    struct sandbox **spent;
    size_t spent_count;
    struct event *teardown;
    struct event *step_forward;
};

static bool has_module(const json_t *modules, const char *name)
{
    size_t length = strlen(name);
    size_t index;
    json_t *module;

    json_array_foreach (modules, index, module) {
        const char *text = json_string_value(module);

        if (text && strncmp(text, name, length) == 0 && (text[length] == '\0' || text[length] == '.'))
            return true;
    }
    return false;
}

static bool is_implied(const struct pool_choice *choice, const char *name)
{
    const json_t *preload = json_object_get(choice->profile, "preload");
    const json_t *warm = json_object_get(choice->profile, "warm");

    for (size_t i = 0; i < COUNT_OF(implied); i++) {
        const char *user = implied[i][0];

        if (strcmp(implied[i][1], name) == 0 &&
            (has_module(preload, user) || (has_module(warm, user) && has_module(choice->imports, user))))
            return true;
    }
    return has_module(preload, name);
}

static json_t *choose_libraries(const struct pool_choice *choice)
{
    json_t *libraries = json_array();
    size_t index;
    json_t *name;

    json_array_foreach (json_object_get(choice->profile, "warm"), index, name)
        if (!choice->packages && has_module(choice->imports, json_string_value(name)) &&
            !is_implied(choice, json_string_value(name)))
            json_array_append(libraries, name);
    return libraries;
}

static void remove_entry(struct pools *pools, struct entry *entry)
{
    TAILQ_REMOVE(&pools->entries, entry, siblings);
    pool_delete(entry->pool);
    json_decref(entry->profile);
    json_decref(entry->libraries);
    free(entry->tenant);
    free(entry->packages);
    free(entry->profile_name);
    free(entry);
}

static bool is_optional(const struct entry *entry)
{
    return json_array_size(entry->libraries) > 0 || *entry->packages;
}

static bool is_surplus(const struct pools *pools, const struct entry *entry)
{
    size_t newer = 0;

    for (const struct entry *other = TAILQ_FIRST(&pools->entries); other != entry;
         other = TAILQ_NEXT(other, siblings))
        newer += is_optional(other) && strcmp(other->tenant, entry->tenant) == 0;
    return newer >= MAX_LIBRARY_POOLS;
}

/* Always from its own timer, never from under a pool's callback. A profile's plain pool stays. */
static void on_expiry(evutil_socket_t fd, short events, void *context)
{
    struct pools *pools = context;
    int64_t oldest_us = clock_monotonic_us() - (int64_t)EXPIRY_SECONDS * US_PER_SECOND;
    struct timeval again = {.tv_sec = EXPIRY_SECONDS / 2};

    (void)fd;
    (void)events;
    for (struct entry *entry = TAILQ_FIRST(&pools->entries), *next; entry; entry = next) {
        bool optional = is_optional(entry);

        next = TAILQ_NEXT(entry, siblings);
        if (!pool_is_wanted(entry->pool) &&
            (entry->outdated || (optional && (entry->used_us < oldest_us || is_surplus(pools, entry)))))
            remove_entry(pools, entry);
    }
    evtimer_add(pools->expiry, &again);
}

static void on_idle(evutil_socket_t fd, short events, void *context)
{
    struct pools *pools = context;
    struct timeval step = clock_timeval(IDLE_STEP_US);
    struct entry *entry;

    (void)fd;
    (void)events;
    TAILQ_FOREACH (entry, &pools->entries, siblings) {
        if (!entry->outdated && !entry->steps_back && pool_use_idle_time(entry->pool)) {
            evtimer_add(pools->idle, &step);
            return;
        }
    }
}

static struct entry *add_entry(struct pools *pools, const struct pool_choice *choice, json_t *libraries)
{
    struct entry *entry = xmalloc(sizeof(*entry));
    AUTO_JSON json_t *preload = json_array();
    struct template_spec spec = pools->spec;
    char *packages = xstrdup(choice->packages ? choice->packages : "");

    if (*packages)
        spec.packages = packages;
    else
        json_array_extend(preload, json_object_get(choice->profile, "preload"));
    json_array_extend(preload, libraries);
    spec.profile = choice->profile;
    spec.preload = preload;
    *entry = (struct entry){
        .tenant = xstrdup(choice->tenant),
        .profile_name = xstrdup(choice->profile_name),
        .profile = json_incref(choice->profile),
        .libraries = json_incref(libraries),
        .packages = packages,
        .pool = pool_new(&spec, pools->slots),
    };
    event_active(pools->expiry, EV_TIMEOUT, 0);
    return entry;
}

static struct entry *find_entry(struct pools *pools, const struct pool_choice *choice,
                                const json_t *libraries)
{
    struct entry *entry;

    TAILQ_FOREACH (entry, &pools->entries, siblings)
        if (!entry->outdated && strcmp(entry->tenant, choice->tenant) == 0 &&
            strcmp(entry->profile_name, choice->profile_name) == 0 &&
            json_equal(entry->libraries, libraries) &&
            strcmp(entry->packages, choice->packages ? choice->packages : "") == 0)
            break;
    return entry;
}

void pools_take(struct pools *pools, const struct pool_choice *choice, struct pool_request *request)
{
    AUTO_JSON json_t *libraries = choose_libraries(choice);
    struct entry *entry = find_entry(pools, choice, libraries);

    /* A library that is missing, or cannot be preloaded, is left for the job to import. */
    if (entry && pool_has_failed(entry->pool)) {
        json_array_clear(libraries);
        entry = find_entry(pools, choice, libraries);
    }
    if (entry)
        TAILQ_REMOVE(&pools->entries, entry, siblings);
    else
        entry = add_entry(pools, choice, libraries);
    TAILQ_INSERT_HEAD(&pools->entries, entry, siblings);
    entry->used_us = clock_monotonic_us();
    entry->steps_back = choice->steps_back;
    pool_take(entry->pool, request);
}

const struct template_spec *pools_spec(const struct pools *pools)
{
    return &pools->spec;
}

static void tear_down(evutil_socket_t fd, short events, void *context)
{
    struct pools *pools = context;

    (void)fd;
    (void)events;
    for (size_t i = 0; i < pools->spent_count; i++)
        pools->spent[i]->operations->destroy(pools->spent[i]);
    pools->spent_count = 0;
}

void pools_discard(struct pools *pools, struct sandbox *sandbox)
{
    struct timeval delay = clock_timeval(TEARDOWN_DELAY_US);

    sandbox->listener = &sandbox_deaf_listener;
    pools->spent = xreallocarray(pools->spent, pools->spent_count + 1, sizeof(struct sandbox *));
    pools->spent[pools->spent_count++] = sandbox;
    if (pools->spent_count == 1)
        evtimer_add(pools->teardown, &delay);
}

void pools_set_busy(struct pools *pools, bool busy)
{
    struct timeval quiet = clock_timeval(QUIET_US);

    if (busy)
        event_del(pools->idle);
    else if (!evtimer_pending(pools->idle, NULL))
        evtimer_add(pools->idle, &quiet);
}

static void step_forward(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    pools_step_back(context, 0);
}

void pools_step_back(struct pools *pools, int64_t until_us)
{
    int64_t span_us = until_us - clock_monotonic_us();
    bool done = cgroup_tree_step_back(pools->cgroups, span_us > 0);

    if (span_us > 0 || !done) {
        struct timeval span = clock_timeval(span_us > 0 ? span_us : WEIGHT_RETRY_US);

        evtimer_add(pools->step_forward, &span);
    }
}

void pools_keep_only(struct pools *pools, const json_t *profiles)
{
    struct entry *entry;

    TAILQ_FOREACH (entry, &pools->entries, siblings)
        entry->outdated |= !json_equal(entry->profile, json_object_get(profiles, entry->profile_name));
    event_active(pools->expiry, EV_TIMEOUT, 0);
}

struct pools *pools_new(struct event_base *loop, const char *scratch_dir, size_t slots)
{
    struct pools *pools = xcalloc(1, sizeof(*pools));

    pools->cgroups = cgroup_tree_new((unsigned)slots);
    pools->scratch_dir = xstrdup(scratch_dir);
    pools->spec =
        (struct template_spec){.loop = loop, .cgroups = pools->cgroups, .scratch_dir = pools->scratch_dir};
    pools->slots = slots;
    pools->idle = evtimer_new(loop, on_idle, pools);
    pools->expiry = evtimer_new(loop, on_expiry, pools);
    pools->teardown = evtimer_new(loop, tear_down, pools);
    pools->step_forward = evtimer_new(loop, step_forward, pools);
    TAILQ_INIT(&pools->entries);
    return pools;
}

void pools_delete(struct pools *pools)
{
    tear_down(-1, EV_TIMEOUT, pools);
    event_free(pools->teardown);
    free(pools->spent);
    for (struct entry *entry = TAILQ_FIRST(&pools->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, siblings);
        remove_entry(pools, entry);
    }
    event_free(pools->idle);
    event_free(pools->expiry);
    event_free(pools->step_forward);
    cgroup_tree_delete(pools->cgroups);
    free(pools->scratch_dir);
    free(pools);
}
