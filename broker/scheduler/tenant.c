#include "broker/scheduler/tenant.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/scheduler/scheduler.h"
#include "common/clock.h"
#include "protocol/refusal.h"

enum {
    /* More than one, so that accounts go faster than they come. */
    ACCOUNTS_SWEPT = 2,
    /* A refusal is cheap but not free. For this long after one, a tenant gets one window of requests. */
    SLOW_US = 20 * US_PER_MS,
    /* It gets that in steps, since another tenant's job may have to wait for all of one. */
    SLOW_STEPS = 4
};

struct tenant *tenant_named(struct scheduler *scheduler, const char *name)
{
    struct tenant *tenant;

    LIST_FOREACH (tenant, &scheduler->tenants, next)
        if (strcmp(tenant->name, name) == 0)
            return tenant;
    tenant = xmalloc(sizeof(*tenant));
    *tenant = (struct tenant){.scheduler = scheduler, .name = xstrdup(name), .results = json_object()};
    TAILQ_INIT(&tenant->accounts);
    TAILQ_INIT(&tenant->questions);
    TAILQ_INIT(&tenant->followers);
    LIST_INSERT_HEAD(&scheduler->tenants, tenant, next);
    return tenant;
}

void tenants_configure(struct scheduler *scheduler)
{
    json_t *all = json_object_get(scheduler->settings, "tenants");
    struct tenant *tenant;
    const char *name;
    json_t *settings;

    json_object_foreach (all, name, settings)
        tenant_named(scheduler, name);
    LIST_FOREACH (tenant, &scheduler->tenants, next) {
        tenant->settings = json_object_get(all, tenant->name);
        tenant->quota = quota_from_json(json_object_get(tenant->settings, "quota"));
        tenant->user_quota = quota_from_json(json_object_get(tenant->settings, "user_quota"));
    }
}

static void account_delete(struct tenant *tenant, struct account *account)
{
    TAILQ_REMOVE(&tenant->accounts, account, next);
    table_remove(&tenant->accounts_by_user, bytes_of(account->user));
    free(account->user);
    free(account);
}

void tenants_delete(struct scheduler *scheduler)
{
    for (struct tenant *tenant; (tenant = LIST_FIRST(&scheduler->tenants));) {
        while (!TAILQ_EMPTY(&tenant->accounts))
            account_delete(tenant, TAILQ_FIRST(&tenant->accounts));
        handover_release(tenant);
        LIST_REMOVE(tenant, next);
        json_decref(tenant->results);
        free(tenant->name);
        free(tenant);
    }
}

static void sweep_accounts(struct tenant *tenant, int64_t now_us)
{
    for (int i = 0; i < ACCOUNTS_SWEPT && !TAILQ_EMPTY(&tenant->accounts); i++) {
        struct account *account = TAILQ_FIRST(&tenant->accounts);

        TAILQ_REMOVE(&tenant->accounts, account, next);
        TAILQ_INSERT_TAIL(&tenant->accounts, account, next);
        if (quota_is_unspent(&tenant->user_quota, &account->spending, now_us))
            account_delete(tenant, account);
    }
}

struct account *tenant_account(struct tenant *tenant, const char *user, int64_t now_us)
{
    struct account *account = table_get(&tenant->accounts_by_user, bytes_of(user));

    if (account)
        return account;
    sweep_accounts(tenant, now_us);
    account = xmalloc(sizeof(*account));
    *account = (struct account){.user = xstrdup(user)};
    TAILQ_INIT(&account->waiting_tasks);
    TAILQ_INSERT_TAIL(&tenant->accounts, account, next);
    table_put(&tenant->accounts_by_user, bytes_of(user), account);
    return account;
}

static json_t *throttle(struct overrun of_tenant, struct overrun of_user)
{
    bool by_user = of_user.retry_after > of_tenant.retry_after;
    struct overrun worst = by_user ? of_user : of_tenant;

    if (!worst.limit)
        return NULL;
    return json_refusal_new(
        "throttled", worst.retry_after,
        "this %s is over its \"%s\" quota, so the job did not run; send it again in %.3f seconds",
        by_user ? "user" : "tenant", worst.limit, worst.retry_after);
}

json_t *tenant_check_quotas(struct tenant *tenant, struct account *account, int64_t now_us)
{
    return throttle(quota_check(&tenant->quota, &tenant->spending, now_us),
                    quota_check(&tenant->user_quota, &account->spending, now_us));
}

json_t *tenant_check_cpu(struct tenant *tenant, struct account *account, int64_t now_us)
{
    return throttle(quota_check_cpu(&tenant->quota, &tenant->spending, now_us),
                    quota_check_cpu(&tenant->user_quota, &account->spending, now_us));
}

void tenant_charge_cpu(struct tenant *tenant, struct account *account, double seconds, int64_t now_us)
{
    tenant->cpu_seconds += seconds;
    quota_charge_cpu(&tenant->quota, &tenant->spending, seconds, now_us);
    quota_charge_cpu(&tenant->user_quota, &account->spending, seconds, now_us);
}

bool tenant_has_room(const struct tenant *tenant, const struct window *used, int64_t size)
{
    const struct window *bounds = &tenant->scheduler->queue_bounds;

    return used->count == 0 || (used->count < bounds->count && used->size + size <= bounds->size);
}

static int64_t measure(const struct window *window, bool by_size)
{
    return by_size ? window->size : window->count;
}

/* The newest job of the user who holds most, if that is more than the newcomer would. */
static struct task *choose_victim(const struct tenant *tenant, const struct account *newcomer, int64_t size)
{
    bool by_size = tenant->waiting.count < tenant->scheduler->queue_bounds.count;
    int64_t most = measure(&newcomer->waiting, by_size) + (by_size ? size : 1);
    struct task *victim = NULL;
    struct account *account;

    /* A user at or above the average is refused without a search, which keeps a flood cheap. */
    if (most * tenant->waiting_users >= measure(&tenant->waiting, by_size))
        return NULL;
    TAILQ_FOREACH (account, &tenant->accounts, next) {
        struct task *newest = TAILQ_LAST(&account->waiting_tasks, task_list);

        if (newest && !newest->pushed && measure(&account->waiting, by_size) > most) {
            most = measure(&account->waiting, by_size);
            victim = newest;
        }
    }
    return victim;
}

bool tenant_make_room(struct tenant *tenant, const struct account *account, int64_t size)
{
    while (!tenant_has_room(tenant, &tenant->waiting, size)) {
        struct task *victim = choose_victim(tenant, account, size);

        if (!victim)
            return false;
        task_stop(victim,
                  json_refusal_unavailable("the queue is full, and this user holds the largest part of it, "
                                           "so the job did not run; send it again later"));
    }
    return true;
}

void tenant_enqueue(struct task *task)
{
    task->tenant->waiting_users += task->account->waiting.count == 0;
    window_add(&task->tenant->waiting, task->size);
    window_add(&task->account->waiting, task->size);
    TAILQ_INSERT_TAIL(&task->account->waiting_tasks, task, of_account);
    task->waiting = true;
}

void tenant_dequeue(struct task *task)
{
    if (!task->waiting)
        return;
    task->waiting = false;
    TAILQ_REMOVE(&task->account->waiting_tasks, task, of_account);
    window_remove(&task->account->waiting, task->size);
    window_remove(&task->tenant->waiting, task->size);
    task->tenant->waiting_users -= task->account->waiting.count == 0;
}

void tenant_count_result(struct tenant *tenant, const char *status)
{
    json_t *count = json_object_get(tenant->results, status);

    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_set_new(tenant->results, status, json_integer(1));
}

void tenant_slow_down(struct tenant *tenant, int64_t now_us)
{
    tenant->slow_until_us = now_us + SLOW_US;
}

/* Pushed jobs stop coming at half the queue, which leaves the rest to clients that can be told to wait. */
static bool takes_pushed_jobs(const struct tenant *tenant)
{
    struct window twice = {2 * (tenant->waiting.count + tenant->callers.count),
                           2 * (tenant->waiting.size + tenant->callers.size)};

    return tenant_has_room(tenant, &twice, 0) || tenant->waiting.count == 0;
}

static void give_credit(struct tenant *tenant, bool pushed, struct window credit)
{
    link_send(tenant->scheduler->broker,
              json_pack("{ss ss sb sI sI}", "type", "credit", "tenant", tenant->name, "pushed", pushed,
                        "count", (json_int_t)credit.count, "size", (json_int_t)credit.size),
              NULL, 0);
    tenant->uncredited[pushed].count -= credit.count;
    tenant->uncredited[pushed].size -= credit.size;
}

void tenant_send_credit(struct tenant *tenant, int64_t now_us)
{
    bool slow = now_us < tenant->slow_until_us;
    bool step_is_due = now_us >= tenant->next_step_us;

    for (int pushed = 0; pushed <= 1; pushed++) {
        struct window owed = tenant->uncredited[pushed];

        if (owed.count < WINDOW_REQUESTS / 2 && owed.size < WINDOW_SIZE / 2)
            continue;
        if ((pushed && !takes_pushed_jobs(tenant)) || courtesy_holds_back(tenant))
            continue;
        if (!slow) {
            give_credit(tenant, pushed, owed);
            continue;
        }
        if (step_is_due) {
            give_credit(tenant, pushed,
                        (struct window){MIN(owed.count, WINDOW_REQUESTS / SLOW_STEPS),
                                        MIN(owed.size, WINDOW_SIZE / SLOW_STEPS)});
            tenant->next_step_us = now_us + SLOW_US / SLOW_STEPS;
        }
        scheduler_wake_at(tenant->scheduler, tenant->next_step_us);
    }
}
