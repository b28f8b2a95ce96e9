#include <stdlib.h>
#include <string.h>

#include "broker/scheduler/core/core.h"

enum {
    /* More than one, so that accounts go faster than they come. */
    ACCOUNTS_SWEPT = 2
};

struct tenant *tenant_named(struct core *core, const char *name)
{
    struct tenant *tenant;

    LIST_FOREACH (tenant, &core->tenants, next)
        if (strcmp(tenant->name, name) == 0)
            return tenant;
    tenant = xmalloc(sizeof(*tenant));
    *tenant = (struct tenant){.core = core, .name = xstrdup(name)};
    TAILQ_INIT(&tenant->accounts);
    TAILQ_INIT(&tenant->queries);
    TAILQ_INIT(&tenant->followers);
    LIST_INSERT_HEAD(&core->tenants, tenant, next);
    return tenant;
}

static void account_delete(struct tenant *tenant, struct account *account)
{
    TAILQ_REMOVE(&tenant->accounts, account, next);
    table_remove(&tenant->accounts_by_user, bytes_of(account->user));
    free(account->user);
    free(account);
}

void tenant_delete(struct tenant *tenant)
{
    while (!TAILQ_EMPTY(&tenant->accounts))
        account_delete(tenant, TAILQ_FIRST(&tenant->accounts));
    LIST_REMOVE(tenant, next);
    free(tenant->name);
    free(tenant);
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
    TAILQ_INIT(&account->places);
    TAILQ_INSERT_TAIL(&tenant->accounts, account, next);
    table_put(&tenant->accounts_by_user, bytes_of(user), account);
    return account;
}

static struct result *throttle(struct overrun of_tenant, struct overrun of_user)
{
    bool by_user = of_user.retry_after > of_tenant.retry_after;
    struct overrun worst = by_user ? of_user : of_tenant;

    if (!worst.limit)
        return NULL;
    return result_failed(
        STATUS_THROTTLED, worst.retry_after,
        "this %s is over its \"%s\" quota, so the job did not run; send it again in %.3f seconds",
        by_user ? "user" : "tenant", worst.limit, worst.retry_after);
}

struct result *tenant_check_quotas(struct tenant *tenant, struct account *account, int64_t now_us)
{
    return throttle(quota_check(&tenant->quota, &tenant->spending, now_us),
                    quota_check(&tenant->user_quota, &account->spending, now_us));
}

struct result *tenant_check_budgets(struct tenant *tenant, struct account *account, unsigned budgets,
                                    int64_t now_us)
{
    return throttle(quota_check_budgets(&tenant->quota, &tenant->spending, budgets, now_us),
                    quota_check_budgets(&tenant->user_quota, &account->spending, budgets, now_us));
}

struct result *tenant_check_sessions(const struct tenant *tenant, const struct account *account)
{
    int64_t most = tenant->core->settings->sessions.max;
    bool by_user = !quota_allows_session(&tenant->user_quota, &account->spending);
    const struct spending *spending = by_user ? &account->spending : &tenant->spending;

    if (!by_user && quota_allows_session(&tenant->quota, spending) && spending->sessions < most)
        return NULL;
    return result_failed(STATUS_THROTTLED, DEFAULT_RETRY_SECONDS,
                         "this %s has all the %lld sessions that it may have; close one",
                         by_user ? "user" : "tenant", (long long)spending->sessions);
}

void tenant_charge(struct tenant *tenant, struct account *account, struct charge charge, int64_t now_us)
{
    tenant->cpu_seconds += charge.cpu_seconds;
    if (charge.audit_bytes > 0)
        throttle_on_work(tenant, (struct bulk_work){.stored_bytes = charge.audit_bytes}, now_us);
    quota_charge(&tenant->quota, &tenant->spending, charge, now_us);
    quota_charge(&tenant->user_quota, &account->spending, charge, now_us);
}

bool tenant_has_room(const struct tenant *tenant, const struct window *used, int64_t size)
{
    const struct queue_settings *bounds = &tenant->core->settings->queue;

    return used->count == 0 ||
           (used->count < bounds->jobs && used->size + size <= bounds->mib * (int64_t)MIB);
}

static int64_t measure(const struct window *window, bool by_size)
{
    return by_size ? window->size : window->count;
}

void *tenant_choose_to_evict(const struct tenant *tenant, const struct account *newcomer, int64_t size)
{
    bool by_size = tenant->waiting.count < tenant->core->settings->queue.jobs;
    int64_t most = measure(&newcomer->waiting, by_size) + (by_size ? size : 1);
    void *chosen = NULL;
    struct account *account;

    /* A user at or above the average is refused without a search, which keeps a flood cheap. */
    if (most * tenant->waiting_users >= measure(&tenant->waiting, by_size))
        return NULL;
    TAILQ_FOREACH (account, &tenant->accounts, next) {
        struct queue_place *newest = TAILQ_LAST(&account->places, queue_places);

        if (newest && !newest->pushed && measure(&account->waiting, by_size) > most) {
            most = measure(&account->waiting, by_size);
            chosen = newest->owner;
        }
    }
    return chosen;
}

void tenant_enqueue(struct tenant *tenant, struct account *account, struct queue_place *place)
{
    tenant->waiting_users += account->waiting.count == 0;
    window_add(&tenant->waiting, place->size);
    window_add(&account->waiting, place->size);
    TAILQ_INSERT_TAIL(&account->places, place, next);
    place->account = account;
}

void tenant_dequeue(struct tenant *tenant, struct queue_place *place)
{
    struct account *account = place->account;

    if (!account)
        return;
    place->account = NULL;
    TAILQ_REMOVE(&account->places, place, next);
    window_remove(&account->waiting, place->size);
    window_remove(&tenant->waiting, place->size);
    tenant->waiting_users -= account->waiting.count == 0;
}
