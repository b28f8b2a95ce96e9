#include "executor/pool/pool_manager.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Long enough for a reply to leave, and a client in a loop to send its next job. */
    QUIET_US = 2000,
    TEARDOWN_DELAY_US = 1000,
    IDLE_STEP_US = 1000,
    SHORTAGE_STEP_US = 5 * US_PER_MS,
    WEIGHT_RETRY_US = 100 * US_PER_MS,
    EXPIRY_US = 600 * US_PER_SECOND,
    /* Per tenant, so that no tenant's imports push out another's interpreters. */
    MAX_LIBRARY_POOLS = 6,
};

/* Importing the first loads the second anyway, so it makes no new combination. */
static const char *const implied[][2] = {
    {"pandas", "numpy"},  {"scipy", "numpy"},   {"matplotlib", "numpy"},
    {"sklearn", "numpy"}, {"sklearn", "scipy"},
};

struct pool_entry {
    TAILQ_ENTRY(pool_entry) siblings;
    struct settings *settings; /* held for the profile */
    const struct profile *profile;
    const char *tenant;
    struct texts libraries;
    struct package_tree_id packages;
    struct arena memory;
    struct pool *pool;
    int64_t used_us;
    bool outdated;
    bool low_priority; /* at its last use */
};

struct pool_manager {
    struct event_base *loop;
    struct launcher_client *launcher;
    bool lowered; /* the sandboxes' priority */
    size_t slots;
    TAILQ_HEAD(, pool_entry) entries; /* the most recently used first */
    struct timer *idle;
    struct timer *expiry;
    struct timer *shortage;
    struct sandbox **spent;
    size_t spent_count;
    struct timer *teardown;
    struct timer *restore_priority;
};

static bool has_module(struct texts modules, const char *name)
{
    size_t length = strlen(name);

    FOR_EACH (module, modules)
        if (strncmp(*module, name, length) == 0 && ((*module)[length] == '\0' || (*module)[length] == '.'))
            return true;
    return false;
}

static bool is_implied(const struct pool_choice *choice, const char *name)
{
    const struct profile *profile = choice->profile;

    for (size_t i = 0; i < COUNT_OF(implied); i++) {
        const char *user = implied[i][0];

        if (strcmp(implied[i][1], name) == 0 &&
            (has_module(profile->preload, user) ||
             (has_module(profile->warm, user) && has_module(choice->imports, user))))
            return true;
    }
    return has_module(profile->preload, name);
}

static struct texts choose_libraries(const struct pool_choice *choice, struct arena *memory)
{
    struct texts libraries = {0};

    FOR_EACH (name, choice->profile->warm)
        if (choice->packages.time_us == 0 && has_module(choice->imports, *name) && !is_implied(choice, *name))
            *ARENA_APPEND(memory, &libraries) = *name;
    return libraries;
}

static void remove_entry(struct pool_manager *manager, struct pool_entry *entry)
{
    TAILQ_REMOVE(&manager->entries, entry, siblings);
    pool_delete(entry->pool);
    settings_release(&entry->settings);
    arena_release(&entry->memory);
    free(entry);
}

static bool is_optional(const struct pool_entry *entry)
{
    return entry->libraries.count > 0 || entry->packages.time_us != 0;
}

static bool is_surplus(const struct pool_manager *manager, const struct pool_entry *entry)
{
    size_t newer = 0;

    for (const struct pool_entry *other = TAILQ_FIRST(&manager->entries); other != entry;
         other = TAILQ_NEXT(other, siblings))
        newer += is_optional(other) && strcmp(other->tenant, entry->tenant) == 0;
    return newer >= MAX_LIBRARY_POOLS;
}

/* Always from its own timer, never from under a pool's callback. A profile's plain pool stays. */
static void on_expiry(void *context)
{
    struct pool_manager *manager = context;
    int64_t oldest_us = clock_monotonic_us() - EXPIRY_US;

    for (struct pool_entry *entry = TAILQ_FIRST(&manager->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, siblings);
        if (!pool_is_wanted(entry->pool) &&
            (entry->outdated ||
             (is_optional(entry) && (entry->used_us < oldest_us || is_surplus(manager, entry)))))
            remove_entry(manager, entry);
    }
    timer_start(manager->expiry, EXPIRY_US / 2);
}

/* Spare sandboxes give their descriptors to jobs, the longest unused first. */
static void on_shortage(void *context)
{
    struct pool_manager *manager = context;
    struct pool_entry *unwanted = NULL;
    struct pool_entry *short_one = NULL;
    struct pool_entry *entry;

    TAILQ_FOREACH (entry, &manager->entries, siblings) {
        unwanted = pool_is_wanted(entry->pool) ? unwanted : entry;
        short_one = pool_is_short(entry->pool) ? entry : short_one;
    }
    if (!short_one)
        return;
    if (unwanted && !launcher_has_room(manager->launcher, false))
        remove_entry(manager, unwanted);
    timer_start(manager->shortage, SHORTAGE_STEP_US);
    pool_refill(short_one->pool);
}

static void on_idle(void *context)
{
    struct pool_manager *manager = context;
    struct pool_entry *entry;

    TAILQ_FOREACH (entry, &manager->entries, siblings) {
        if (!entry->outdated && !entry->low_priority && pool_use_idle_time(entry->pool)) {
            timer_start(manager->idle, IDLE_STEP_US);
            return;
        }
    }
}

static struct pool_entry *add_entry(struct pool_manager *manager, const struct pool_choice *choice,
                                    struct texts libraries)
{
    struct pool_entry *entry = xmalloc(sizeof(*entry));

    *entry = (struct pool_entry){.settings = settings_hold(choice->settings),
                                 .profile = choice->profile,
                                 .packages = choice->packages};
    entry->tenant = arena_printf(&entry->memory, "%s", choice->tenant);
    entry->libraries = texts_copy(&entry->memory, libraries);
    entry->pool =
        pool_new(&(struct template_spec){manager->loop, manager->launcher, entry->profile,
                                         .libraries = entry->libraries, .packages = entry->packages},
                 manager->slots, manager->shortage);
    timer_fire_soon(manager->expiry);
    return entry;
}

static struct pool_entry *find_entry(struct pool_manager *manager, const struct pool_choice *choice,
                                     struct texts libraries)
{
    struct pool_entry *entry;

    TAILQ_FOREACH (entry, &manager->entries, siblings)
        if (!entry->outdated && strcmp(entry->tenant, choice->tenant) == 0 &&
            strcmp(entry->profile->name, choice->profile->name) == 0 &&
            texts_equal(entry->libraries, libraries) &&
            memcmp(&entry->packages, &choice->packages, sizeof(entry->packages)) == 0)
            break;
    return entry;
}

void pool_manager_take(struct pool_manager *manager, const struct pool_choice *choice,
                       struct pool_request *request)
{
    AUTO_ARENA struct arena memory = {0};
    struct texts libraries = choose_libraries(choice, &memory);
    struct pool_entry *entry = find_entry(manager, choice, libraries);

    /* A library that is missing, or cannot be preloaded, is left for the job to import. */
    if (entry && pool_has_failed(entry->pool)) {
        libraries.count = 0;
        entry = find_entry(manager, choice, libraries);
    }
    if (entry)
        TAILQ_REMOVE(&manager->entries, entry, siblings);
    else
        entry = add_entry(manager, choice, libraries);
    TAILQ_INSERT_HEAD(&manager->entries, entry, siblings);
    entry->used_us = clock_monotonic_us();
    entry->low_priority = choice->low_priority;
    pool_take(entry->pool, request);
}

static void tear_down(void *context)
{
    struct pool_manager *manager = context;

    for (size_t i = 0; i < manager->spent_count; i++)
        manager->spent[i]->operations->destroy(manager->spent[i]);
    manager->spent_count = 0;
}

void pool_manager_discard(struct pool_manager *manager, struct sandbox *sandbox)
{
    static const struct sandbox_listener nobody;

    sandbox->listener = &nobody;
    manager->spent = xreallocarray(manager->spent, manager->spent_count + 1, sizeof(struct sandbox *));
    manager->spent[manager->spent_count++] = sandbox;
    if (manager->spent_count == 1)
        timer_start(manager->teardown, TEARDOWN_DELAY_US);
}

void pool_manager_set_busy(struct pool_manager *manager, bool busy)
{
    if (busy)
        timer_stop(manager->idle);
    else if (!timer_is_running(manager->idle))
        timer_start(manager->idle, QUIET_US);
}

static void restore_priority(void *context)
{
    pool_manager_lower_priority(context, 0);
}

void pool_manager_lower_priority(struct pool_manager *manager, int64_t until_us)
{
    int64_t span_us = until_us - clock_monotonic_us();
    struct launcher_request request = {LAUNCHER_SET_PRIORITY, .low_priority = span_us > 0};

    if (manager->lowered != (span_us > 0) &&
        launcher_ask(manager->launcher, &request, NULL, NULL, NULL, IGNORE_ERROR) == 0)
        manager->lowered = span_us > 0;
    if (span_us > 0 || manager->lowered)
        timer_start(manager->restore_priority, span_us > 0 ? span_us : WEIGHT_RETRY_US);
}

void pool_manager_keep_only(struct pool_manager *manager, struct profiles profiles)
{
    struct pool_entry *entry;

    TAILQ_FOREACH (entry, &manager->entries, siblings)
        entry->outdated |= !profile_equals(entry->profile, MAP_FIND(profiles, entry->profile->name));
    timer_fire_soon(manager->expiry);
}

struct pool_manager *pool_manager_new(struct event_base *loop, struct launcher_client *launcher, size_t slots)
{
    struct pool_manager *manager = xcalloc(1, sizeof(*manager));

    manager->loop = loop;
    manager->launcher = launcher;
    manager->slots = slots;
    manager->idle = timer_new(loop, on_idle, manager);
    manager->expiry = timer_new(loop, on_expiry, manager);
    manager->shortage = timer_new(loop, on_shortage, manager);
    manager->teardown = timer_new(loop, tear_down, manager);
    manager->restore_priority = timer_new(loop, restore_priority, manager);
    TAILQ_INIT(&manager->entries);
    return manager;
}

void pool_manager_delete(struct pool_manager *manager)
{
    tear_down(manager);
    timer_free(manager->teardown);
    free(manager->spent);
    for (struct pool_entry *entry = TAILQ_FIRST(&manager->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, siblings);
        remove_entry(manager, entry);
    }
    timer_free(manager->idle);
    timer_free(manager->expiry);
    timer_free(manager->shortage);
    timer_free(manager->restore_priority);
    free(manager);
}
