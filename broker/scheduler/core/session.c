#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "broker/scheduler/core/core.h"

enum {
    REMEMBERED_ENDINGS = 1024
};

struct session *session_new(struct tenant *tenant, struct account *account, const struct request *request,
                            const struct profile *profile)
{
    struct sessions *sessions = &tenant->core->sessions;
    struct session *session = xmalloc(sizeof(*session));

    *session = (struct session){
        .number = ++tenant->core->last_number,
        .tenant = tenant,
        .account = account,
        .is_workspace = profile->workspace,
        .owes_report = profile->workspace,
        .user = xstrdup(request->user),
        .opened = {.memory_mib = request->memory_mib,
                   .network = json_boolean(!json_is_false(request->network)),
                   .idle_timeout = request->idle_timeout,
                   .lifetime = request->lifetime},
    };
    session->opened.profile = arena_copy(&session->memory, bytes_of(profile->name)).data;
    session->opened.packages = texts_copy(&session->memory, request->packages);
    token_make(session->id);
    session_order_init(&session->order, profile->workspace);
    TAILQ_INSERT_TAIL(&sessions->live, session, next);
    table_put(&sessions->by_id, bytes_of(session->id), session);
    tenant->spending.sessions++;
    account->spending.sessions++;
    return session;
}

static void session_delete(struct sessions *sessions, struct session_list *list, struct session *session)
{
    struct session_places orphans = TAILQ_HEAD_INITIALIZER(orphans);

    TAILQ_REMOVE(list, session, next);
    table_remove(&sessions->by_id, bytes_of(session->id));
    session_order_release(&session->order, &orphans);
    arena_release(&session->memory);
    gate_context_release(&session->context);
    free(session->end_reason);
    free(session->user);
    free(session);
}

void sessions_release(struct sessions *sessions)
{
    while (!TAILQ_EMPTY(&sessions->live))
        session_delete(sessions, &sessions->live, TAILQ_FIRST(&sessions->live));
    while (!TAILQ_EMPTY(&sessions->reporting))
        session_delete(sessions, &sessions->reporting, TAILQ_FIRST(&sessions->reporting));
    while (!TAILQ_EMPTY(&sessions->ended))
        session_delete(sessions, &sessions->ended, TAILQ_FIRST(&sessions->ended));
}

struct result *session_refuse(const char *id, const char *reason)
{
    struct result *refusal =
        reason ? result_invalid(
                     "The session has ended: %s. Its variables and files are gone; open a new one.", reason)
               : result_invalid("This tenant and user have no such session: it has ended, or was "
                                "never opened. Send op \"open\", and use the id in its reply.");

    refusal->session =
        (struct session_state){arena_copy(&refusal->memory, bytes_of(id)).data, .state = "ended"};
    return refusal;
}

struct session *session_find(const struct tenant *tenant, const struct request *request,
                             struct result **refusal)
{
    struct session *session = table_get(&tenant->core->sessions.by_id, bytes_of(request->session));
    bool is_theirs = session && session->tenant == tenant && strcmp(session->user, request->user) == 0;

    if (is_theirs && session->phase == SESSION_OPEN)
        return session;
    *refusal = session_refuse(request->session, is_theirs ? session->end_reason : NULL);
    return NULL;
}

struct session *session_on_worker(const struct sessions *sessions, const struct worker *worker,
                                  int64_t number)
{
    const struct session_list *lists[] = {&sessions->reporting, &sessions->live};
    struct session *session;

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        TAILQ_FOREACH (session, lists[i], next)
            if (session->worker == worker && session->number == number)
                return session;
    return NULL;
}

/* The idle clock starts again, and stands still while the session has jobs. */
static void set_deadline(struct session *session, int64_t now_us)
{
    session->deadline_us = session->expires_us;
    if (session_order_is_empty(&session->order))
        session->deadline_us = MIN(session->expires_us, now_us + session->idle_us);
}

void session_renew(struct session *session, double idle_timeout, double lifetime, int64_t now_us)
{
    int64_t last_us =
        session->opened_us + seconds_to_us(session->tenant->core->settings->sessions.max_lifetime);

    if (idle_timeout > 0)
        session->idle_us = seconds_to_us(idle_timeout);
    if (lifetime > 0)
        session->expires_us = MIN(last_us, now_us + seconds_to_us(lifetime));
    set_deadline(session, now_us);
}

void session_open(struct session *session, int64_t now_us)
{
    const struct session_limits *usual = &session->tenant->core->settings->sessions;

    session->phase = SESSION_OPEN;
    session->opened_us = now_us;
    session_renew(session, usual->idle_timeout, usual->lifetime, now_us);
    session_renew(session, session->opened.idle_timeout, session->opened.lifetime, now_us);
}

/* The gate has judged a running block by the modules uploaded before it, so a later one must wait. */
static bool may_be_concurrent(const struct session *session, const struct session_place *place,
                              const struct request *request)
{
    return request->concurrent && !place->uses_gate_context && session->worker->revision >= REVISION_CONTEXTS;
}

void session_enter(struct session *session, struct session_place *place, const struct request *request,
                   int64_t now_us)
{
    if (place) {
        place->session = session;
        session->shares_interpreter |= !session->is_workspace && request->op == OP_RUN && request->context;
        session_order_add(&session->order, place, request, may_be_concurrent(session, place, request));
    }
    set_deadline(session, now_us);
}

void session_leave(struct session_place *place, int64_t now_us)
{
    struct session *session = place->session;

    if (!session)
        return;
    place->session = NULL;
    session_order_remove(&session->order, place);
    set_deadline(session, now_us);
    if (session->phase == SESSION_OPENING)
        session_end(session, "it was never opened");
}

void session_end(struct session *session, const char *reason)
{
    session->phase = SESSION_ENDING;
    session->end_reason = xstrdup(reason);
    session->tenant->spending.sessions--;
    session->account->spending.sessions--;
    session->account = NULL;
}

void session_expire(struct session *session)
{
    AUTO_FREE char *idle = xasprintf("it was idle for %g seconds", (double)session->idle_us / US_PER_SECOND);

    session_end(session, session->deadline_us < session->expires_us ? idle : "its lifetime was over");
}

static void leave_worker(struct session *session, struct session_list *list)
{
    struct sessions *sessions = &session->tenant->core->sessions;

    if (session->worker)
        session->worker->sessions--;
    session->worker = NULL;
    session->opened = (struct request){0};
    arena_release(&session->memory);

    /* Nobody was told the id of one that never opened. */
    if (!session->expires_us) {
        session_delete(sessions, list, session);
        return;
    }
    TAILQ_REMOVE(list, session, next);
    TAILQ_INSERT_TAIL(&sessions->ended, session, next);
    if (sessions->ended_count < REMEMBERED_ENDINGS)
        sessions->ended_count++;
    else
        session_delete(sessions, &sessions->ended, TAILQ_FIRST(&sessions->ended));
}

void session_retire(struct session *session, struct session_places *orphans)
{
    struct sessions *sessions = &session->tenant->core->sessions;
    struct session_place *place;

    session_order_release(&session->order, orphans);
    TAILQ_FOREACH (place, orphans, next)
        place->session = NULL;
    session->phase = SESSION_ENDED;
    gate_context_release(&session->context);
    if (!session->owes_report || !session->expires_us) {
        leave_worker(session, &sessions->live);
        return;
    }
    TAILQ_REMOVE(&sessions->live, session, next);
    TAILQ_INSERT_TAIL(&sessions->reporting, session, next);
}

void session_stop_awaiting_report(struct session *session)
{
    session->owes_report = false;
    if (session->phase == SESSION_ENDED)
        leave_worker(session, &session->tenant->core->sessions.reporting);
}
