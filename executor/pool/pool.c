#include "executor/pool/pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/log.h"
#include "executor/backends/registry.h"

enum {
    /* Forks of one template share its address layout and hash seed, so neither is kept for long. */
    TEMPLATE_MAX_SANDBOXES = 10000,
    TEMPLATE_MAX_AGE_SECONDS = 3600,
    START_TIMEOUT_US = 180 * US_PER_SECOND,
    SHORTAGE_DELAY_US = 10 * US_PER_MS, /* for sandboxes that are dying to be gone */
    IDLE_SPARES = 2,
    SPARES_BEYOND_SLOTS = 1,
    /* gVisor restores in a chain of processes, which keeps at most one processor busy, and often none. */
    GVISOR_OVERLAP = 2,
};

enum spare_state {
    SPARE_STARTING,
    SPARE_COLD,
    SPARE_WARMING,
    SPARE_WARM,
};

struct spare {
    TAILQ_ENTRY(spare) siblings;
    struct pool *pool;
    struct sandbox *sandbox;
    enum spare_state state;
    struct timer *deadline;
};

struct pool {
    struct template_spec spec;
    const struct backend *backend;
    struct sandbox_template *template;
    int64_t template_time_us;
    size_t template_uses;
    TAILQ_HEAD(, spare) spares;
    size_t spare_count;
    size_t slots;
    struct timer *shortage;
    TAILQ_HEAD(, pool_request) waiting;
    size_t waiting_count;
    size_t wanted_spares; /* grows while jobs find none ready */
    bool failed;          /* nothing is started ahead of demand until a sandbox starts again */
};

static struct sandbox *detach(struct spare *spare)
{
    struct sandbox *sandbox = spare->sandbox;

    TAILQ_REMOVE(&spare->pool->spares, spare, siblings);
    spare->pool->spare_count--;
    timer_free(spare->deadline);
    free(spare);
    return sandbox;
}

static void drop_template(struct pool *pool)
{
    if (pool->template)
        pool->backend->template_delete(pool->template);
    pool->template = NULL;
}

static void discard_all(struct pool *pool)
{
    for (struct spare *spare = TAILQ_FIRST(&pool->spares), *next; spare; spare = next) {
        next = TAILQ_NEXT(spare, siblings);
        struct sandbox *sandbox = detach(spare);
        sandbox->operations->destroy(sandbox);
    }
    drop_template(pool);
}

void pool_withdraw(struct pool_request *request)
{
    if (!request->pool)
        return;
    TAILQ_REMOVE(&request->pool->waiting, request, queue);
    request->pool->waiting_count--;
    request->pool = NULL;
}

/* Only those who wait now hear of it: one that asks again from its callback gets a new try. */
static void fail(struct pool *pool, const struct error *cause)
{
    struct error why = *cause; /* it may belong to the template */

    pool->failed = true;
    discard_all(pool);
    for (size_t left = pool->waiting_count; left > 0 && pool->waiting_count > 0; left--) {
        struct pool_request *request = TAILQ_FIRST(&pool->waiting);

        pool_withdraw(request);
        request->on_answer(request->context, NULL, &why);
    }
}

/* The oldest warm one, else the oldest cold one. */
static struct spare *pick(const struct pool *pool)
{
    struct spare *best = NULL;
    struct spare *spare;

    TAILQ_FOREACH (spare, &pool->spares, siblings) {
        if (spare->state == SPARE_WARM)
            return spare;
        if (spare->state == SPARE_COLD && !best)
            best = spare;
    }
    return best;
}

static void answer_first(struct pool *pool)
{
    struct pool_request *request = TAILQ_FIRST(&pool->waiting);
    struct spare *spare = pick(pool);

    if (!request || !spare)
        return;
    pool_withdraw(request);
    request->on_answer(request->context, request->probe ? NULL : detach(spare), NULL);
}

/* A spare that had started is replaced quietly: it may have been killed, or its template with it. */
static void lose(struct spare *spare, const struct error *why)
{
    struct pool *pool = spare->pool;

    if (spare->state == SPARE_STARTING) {
        fail(pool, why);
        return;
    }
    log_warning("an unused sandbox ended: %s", why->message);
    discard_all(pool);
    pool_refill(pool);
}

static void lose_because(struct spare *spare, const char *reason)
{
    struct error why;

    error_format(&why, 0, "the sandbox %s before it was used", reason);
    lose(spare, &why);
}

static void on_message(void *context, struct message *message)
{
    struct spare *spare = context;
    struct pool *pool = spare->pool;

    if (!message_is(message, "ready")) {
        lose_because(spare, "sent an unexpected message");
        return;
    }
    timer_stop(spare->deadline);
    spare->state = spare->state == SPARE_WARMING ? SPARE_WARM : SPARE_COLD;
    spare->sandbox->settled = spare->sandbox->operations->usage(spare->sandbox);
    denials_clear(&spare->sandbox->denials);
    pool->failed = false;
    while (pool->waiting_count > 0 && pick(pool))
        answer_first(pool);
}

static void on_output(void *context, enum stream stream, struct bytes bytes)
{
    (void)context;
    (void)stream;
    log_warning("an unused sandbox printed: %.*s", (int)MIN(bytes.length, KIB), bytes.data);
}

static void on_exit_early(void *context, int status)
{
    AUTO_FREE char *reason = xasprintf("ended (wait status %d; is the memory limit too small?)", status);

    lose_because(context, reason);
}

static void on_violation(void *context, const char *what)
{
    lose_because(context, what);
}

static void on_failure(void *context, const struct error *why)
{
    lose(context, why);
}

static void on_deadline(void *context)
{
    lose_because(context, "hung");
}

static const struct sandbox_listener listener = {on_message, on_output, on_exit_early, on_violation,
                                                 on_failure};

static void await_ready(struct spare *spare, enum spare_state state)
{
    spare->state = state;
    timer_start(spare->deadline, START_TIMEOUT_US);
}

static void discard_if_outdated(struct pool *pool)
{
    if (pool->template && pool->backend->template_is_current &&
        !pool->backend->template_is_current(pool->template))
        discard_all(pool);
}

static int renew_template(struct pool *pool, struct error *err)
{
    int64_t now_us = clock_monotonic_us();

    if (pool->template_uses >= TEMPLATE_MAX_SANDBOXES ||
        now_us - pool->template_time_us > (int64_t)TEMPLATE_MAX_AGE_SECONDS * US_PER_SECOND)
        drop_template(pool);
    if (pool->template)
        return 0;
    pool->template = pool->backend->template_new(&pool->spec, err);
    pool->template_time_us = now_us;
    pool->template_uses = 0;
    return pool->template ? 0 : -1;
}

static void fill(struct pool *pool, size_t count)
{
    struct error err;

    while (pool->spare_count < count && launcher_has_room(pool->spec.launcher, !pool_is_short(pool))) {
        struct sandbox *sandbox =
            renew_template(pool, &err) < 0 ? NULL : pool->backend->sandbox_new(pool->template, &err);

        if (!sandbox) {
            fail(pool, &err);
            return;
        }
        struct spare *spare = xmalloc(sizeof(*spare));
        *spare = (struct spare){
            .pool = pool, .sandbox = sandbox, .deadline = timer_new(pool->spec.loop, on_deadline, spare)};
        sandbox->listener = &listener;
        sandbox->context = spare;
        TAILQ_INSERT_TAIL(&pool->spares, spare, siblings);
        pool->spare_count++;
        pool->template_uses++;
        await_ready(spare, SPARE_STARTING);
    }
    if (pool_is_short(pool) && !timer_is_running(pool->shortage))
        timer_start(pool->shortage, SHORTAGE_DELAY_US);
}

/* No more start at once than there are slots: each would be ready later, and all else would wait for them. */
static size_t count_spares_due(const struct pool *pool)
{
    size_t started = 0;
    const struct spare *spare;

    TAILQ_FOREACH (spare, &pool->spares, siblings)
        started += spare->state != SPARE_STARTING;
    size_t wanted = pool->waiting_count + (pool->failed ? 0 : pool->wanted_spares);
    size_t overlap = pool->spec.profile->backend == BACKEND_GVISOR ? GVISOR_OVERLAP : 0;
    return MAX(pool->waiting_count, MIN(wanted, started + pool->slots + overlap));
}

void pool_take(struct pool *pool, struct pool_request *request)
{
    discard_if_outdated(pool);
    if (!pick(pool) && pool->template_uses > 0)
        pool->wanted_spares = MIN(pool->wanted_spares + 1, pool->slots + SPARES_BEYOND_SLOTS);
    request->pool = pool;
    TAILQ_INSERT_TAIL(&pool->waiting, request, queue);
    pool->waiting_count++;
    answer_first(pool);
    fill(pool, count_spares_due(pool));
}

bool pool_use_idle_time(struct pool *pool)
{
    struct spare *cold = NULL;
    struct spare *spare;

    TAILQ_FOREACH (spare, &pool->spares, siblings) {
        if (spare->state == SPARE_STARTING || spare->state == SPARE_WARMING)
            return true; /* one thing at a time leaves a core for the next job */
        if (spare->state == SPARE_COLD && !cold)
            cold = spare;
    }
    if (cold) {
        cold->sandbox->operations->send(cold->sandbox, message_bare_header("warm"), NULL, 0, NULL);
        await_ready(cold, SPARE_WARMING);
        return true;
    }
    pool->wanted_spares = 0;
    if (pool->failed || pool->spare_count >= IDLE_SPARES || !launcher_has_room(pool->spec.launcher, true))
        return false;
    discard_if_outdated(pool);
    fill(pool, pool->spare_count + 1);
    return true;
}

bool pool_has_failed(const struct pool *pool)
{
    return pool->failed;
}

bool pool_is_short(const struct pool *pool)
{
    return pool->spare_count < pool->waiting_count;
}

void pool_refill(struct pool *pool)
{
    fill(pool, pool->waiting_count);
}

bool pool_is_wanted(const struct pool *pool)
{
    return pool->waiting_count > 0;
}

struct pool *pool_new(const struct template_spec *spec, size_t slots, struct timer *shortage)
{
    struct pool *pool = xcalloc(1, sizeof(*pool));

    pool->spec = *spec;
    pool->backend = backend_of(spec->profile);
    pool->slots = slots;
    pool->shortage = shortage;
    TAILQ_INIT(&pool->spares);
    TAILQ_INIT(&pool->waiting);
    return pool;
}

void pool_delete(struct pool *pool)
{
    discard_all(pool);
    free(pool);
}
