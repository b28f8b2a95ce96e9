#include "replay/pool.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/io.h"
#include "replay/judge.h"
#include "replay/progress.h"
#include "replay/trial.h"

enum {
    READ_SIZE = 64 * 1024
};

/* One enclosure. Its socket stays open until the keeper has removed everything. */
struct seat {
    pid_t keeper; /* 0 when the seat is free */
    int socket;
    enum way way;
    struct replay_case *tried; /* NULL once it has been told to end */
    struct buffer answer;
};

struct pool {
    const struct pool_options *options;
    struct case_list *cases;
    size_t next[WAY_COUNT]; /* no case before this one is pending */
    struct seat *seats;
    bool needs_caps; /* programs alone do not: they run only in the sandbox, as they would in service */
    struct progress progress;
};

static struct replay_case *peek(struct pool *pool, enum way way)
{
    while (pool->next[way] < pool->cases->count && !pool->cases->cases[pool->next[way]].pending[way])
        pool->next[way]++;
    return pool->next[way] < pool->cases->count ? &pool->cases->cases[pool->next[way]] : NULL;
}

/* With NULL, the judge ends. If it has ended already, its socket will say so. */
static void assign(struct pool *pool, struct seat *seat, struct replay_case *tried)
{
    seat->tried = tried;
    if (!tried) {
        shutdown(seat->socket, SHUT_WR);
        return;
    }
    size_t index = (size_t)(tried - pool->cases->cases);
    tried->pending[seat->way] = false;
    io_send(seat->socket, &(struct iovec){&index, sizeof(index)}, 1, NULL);
}

/* The way with work left that has the fewest enclosures, since a service is costly to start. */
static enum way choose_way(struct pool *pool)
{
    size_t busy[WAY_COUNT] = {0};
    enum way chosen = WAY_COUNT;

    for (size_t i = 0; i < pool->options->enclosures; i++)
        busy[pool->seats[i].way] += pool->seats[i].keeper != 0;
    for (enum way way = 0; way < WAY_COUNT; way++)
        if (peek(pool, way) && (chosen == WAY_COUNT || busy[way] < busy[chosen]))
            chosen = way;
    return chosen;
}

static int fill(struct pool *pool, struct seat *seat, struct error *err)
{
    const struct replay_setup *setup = pool->options->setup;
    enum way way = choose_way(pool);
    int ends[2];

    if (way == WAY_COUNT)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, "make a socket pair");
    AUTO_CLOSE int near = ends[0];
    AUTO_CLOSE int far = ends[1];
    struct replay_case *first = peek(pool, way);
    bool with_service = way == WAY_CONTROL ? member_is(first->fields, "targets", "service") : way != WAY_GATE;
    struct enclosure_plan plan = {setup->exposed, setup->limits, way != WAY_GATE && pool->needs_caps,
                                  with_service};
    struct judge_brief brief = {setup, pool->cases, way, with_service, far};

    pid_t keeper = enclosure_start(&plan, far, judge_main, &brief, err);
    if (keeper < 0)
        return -1;
    *seat = (struct seat){.keeper = keeper, .socket = fd_take(&near), .way = way};
    assign(pool, seat, first);
    return 0;
}

static void vacate(struct seat *seat)
{
    fd_close(&seat->socket);
    waitpid(seat->keeper, NULL, 0);
    buffer_release(&seat->answer);
    seat->keeper = 0;
}

/* What got through may have spoiled the canaries or the service, and the next case would then seem blocked.
 */
static bool is_spent(const struct seat *seat)
{
    return seat->way == WAY_CONTROL || case_ended(seat->tried, seat->way, "succeeded") ||
           case_ended(seat->tried, seat->way, "error");
}

static void record(struct pool *pool, struct seat *seat, json_t *outcome)
{
    seat->tried->outcomes[seat->way] = outcome;
    progress_advance(&pool->progress);
    assign(pool, seat, is_spent(seat) ? NULL : peek(pool, seat->way));
}

static int hear(struct pool *pool, struct seat *seat, struct error *err)
{
    char chunk[READ_SIZE];
    ssize_t count = read(seat->socket, chunk, sizeof(chunk));

    if (count <= 0) {
        if (seat->tried)
            record(pool, seat, trial_error("the enclosure ended during the trial"));
        vacate(seat);
        return 0;
    }
    buffer_append(&seat->answer, chunk, (size_t)count);
    if (chunk[count - 1] != '\n')
        return 0;
    AUTO_JSON json_t *answer = json_parse(buffer_bytes(&seat->answer), err);
    buffer_clear(&seat->answer);
    if (!answer)
        return error_prefix(err, "read a judge's answer");
    if (json_object_get(answer, "fatal"))
        return error_set(err, "%s", json_get_string(answer, "fatal"));
    record(pool, seat, json_incref(answer));
    return 0;
}

static int work(struct pool *pool, struct error *err)
{
    size_t count = pool->options->enclosures;
    AUTO_FREE struct pollfd *polled = xcalloc(count, sizeof(*polled));

    for (;;) {
        bool any_busy = false;

        for (size_t i = 0; i < count; i++) {
            struct seat *seat = &pool->seats[i];

            if (!seat->keeper && fill(pool, seat, err) < 0)
                return -1;
            polled[i] = (struct pollfd){.fd = seat->keeper ? seat->socket : -1, .events = POLLIN};
            any_busy = any_busy || seat->keeper;
        }
        if (!any_busy)
            return 0;
        if (poll(polled, count, -1) < 0 && errno != EINTR)
            return error_system(err, "wait for the enclosures");
        for (size_t i = 0; i < count; i++)
            if (polled[i].revents && hear(pool, &pool->seats[i], err) < 0)
                return -1;
    }
}

int pool_run(const struct pool_options *options, struct case_list *cases, const char *label,
             struct error *err)
{
    AUTO_FREE struct seat *seats = xcalloc(options->enclosures, sizeof(*seats));
    struct pool pool = {options, cases, .seats = seats, .progress = {.label = label}};

    for (size_t i = 0; i < cases->count; i++) {
        pool.needs_caps |= cases->cases[i].kind != CASE_PROGRAM;
        for (enum way way = 0; way < WAY_COUNT; way++)
            pool.progress.total += cases->cases[i].pending[way];
    }
    int result = work(&pool, err);
    for (struct seat *seat = seats; seat < seats + options->enclosures; seat++) {
        if (seat->keeper) {
            kill(seat->keeper, SIGTERM);
            vacate(seat);
        }
    }
    progress_finish(&pool.progress);
    return result;
}
