#include "replay/trial/dispatcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "replay/trial/judge.h"

#define CLEAR_LINE "\r\033[K"
#define MAX_ANSWER_SIZE (64 * MIB)

enum {
    READ_SIZE = 64 * 1024,
    BAR_WIDTH = 30,
    REDRAW_INTERVAL_US = 50 * US_PER_MS
};

/* A bar on stderr, when that is a terminal. */
struct progress {
    const char *label;
    size_t total;
    size_t done;
    int64_t drawn_us;
};

/* One test namespace. Its socket stays open until the supervisor has removed everything. */
struct trial_slot {
    pid_t supervisor; /* 0 when the slot is free */
    int socket;
    enum way way;
    struct replay_case *tried; /* NULL once it has been told to end */
    struct buffer answer;
};

struct dispatcher {
    const struct replay_setup *setup;
    struct case_list *cases;
    size_t next[WAY_COUNT]; /* no case before this one is pending */
    struct trial_slot *slots;
    bool needs_limits; /* programs alone do not: they run only in the sandbox, as they would in service */
    struct progress progress;
};

static void progress_advance(struct progress *progress)
{
    AUTO_BUFFER struct buffer line = {0};
    const char *terminal = getenv("TERM");
    int64_t now_us = clock_monotonic_us();
    struct winsize size;

    progress->done++;
    if (now_us - progress->drawn_us < REDRAW_INTERVAL_US || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 ||
        (terminal && strcmp(terminal, "dumb") == 0))
        return;
    progress->drawn_us = now_us;
    line.cap = size.ws_col > 1 ? size.ws_col - 1U : 0; /* a line that wraps cannot be redrawn */
    buffer_printf(&line, "%s [", progress->label);
    for (size_t i = 0; i < BAR_WIDTH; i++)
        buffer_append_string(&line, i * progress->total < progress->done * BAR_WIDTH ? "#" : ".");
    buffer_printf(&line, "] %zu/%zu", progress->done, progress->total);
    fprintf(stderr, CLEAR_LINE "%s", line.data);
}

static struct replay_case *peek(struct dispatcher *dispatcher, enum way way)
{
    const struct case_list *list = dispatcher->cases;
    size_t *next = &dispatcher->next[way];

    while (*next < list->count && !list->items[*next].pending[way])
        ++*next;
    return *next < list->count ? &list->items[*next] : NULL;
}

/* With NULL, the judge ends. If it has ended already, its socket will say so. */
static void assign(struct dispatcher *dispatcher, struct trial_slot *slot, struct replay_case *tried)
{
    slot->tried = tried;
    if (!tried) {
        shutdown(slot->socket, SHUT_WR);
        return;
    }
    size_t index = (size_t)(tried - dispatcher->cases->items);
    tried->pending[slot->way] = false;
    io_send(slot->socket, &(struct iovec){&index, sizeof(index)}, 1, NULL);
}

/* The way with work left that has the fewest test namespaces, since a service is costly to start. */
static enum way choose_way(struct dispatcher *dispatcher)
{
    size_t busy[WAY_COUNT] = {0};
    enum way chosen = WAY_COUNT;

    for (size_t i = 0; i < dispatcher->setup->namespaces; i++)
        busy[dispatcher->slots[i].way] += dispatcher->slots[i].supervisor != 0;
    for (enum way way = 0; way < WAY_COUNT; way++)
        if (peek(dispatcher, way) && (chosen == WAY_COUNT || busy[way] < busy[chosen]))
            chosen = way;
    return chosen;
}

static int fill(struct dispatcher *dispatcher, struct trial_slot *slot, struct error *err)
{
    const struct replay_setup *setup = dispatcher->setup;
    enum way way = choose_way(dispatcher);
    int ends[2];

    if (way == WAY_COUNT)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(err, "make a socket pair");
    AUTO_CLOSE int near = ends[0];
    AUTO_CLOSE int far = ends[1];
    struct replay_case *first = peek(dispatcher, way);
    bool with_service = way == WAY_CONTROL ? member_is(first->fields, "targets", "service") : way != WAY_GATE;
    struct test_namespace_plan plan = {setup->exposed, setup->limits,
                                       way != WAY_GATE && dispatcher->needs_limits, with_service,
                                       with_service && setup->engine.archive};
    struct judge_plan judge = {setup, dispatcher->cases, way, with_service, far};

    pid_t supervisor = test_namespace_start(&plan, far, judge_main, &judge, err);
    if (supervisor < 0)
        return -1;
    *slot = (struct trial_slot){
        .supervisor = supervisor, .socket = fd_take(&near), .way = way, .answer.cap = MAX_ANSWER_SIZE};
    assign(dispatcher, slot, first);
    return 0;
}

static void free_slot(struct trial_slot *slot)
{
    fd_close(&slot->socket);
    waitpid(slot->supervisor, NULL, 0);
    buffer_release(&slot->answer);
    slot->supervisor = 0;
}

/* What got through may have spoiled the canaries or the service, so that the next case seems blocked. */
static bool is_spent(const struct trial_slot *slot)
{
    return slot->way == WAY_CONTROL || slot->tried->results[slot->way] == TRIAL_SUCCEEDED ||
           slot->tried->results[slot->way] == TRIAL_ERROR;
}

static void record(struct dispatcher *dispatcher, struct trial_slot *slot, json_t *outcome)
{
    case_set_outcome(slot->tried, slot->way, outcome);
    progress_advance(&dispatcher->progress);
    assign(dispatcher, slot, is_spent(slot) ? NULL : peek(dispatcher, slot->way));
}

static int read_answer(struct dispatcher *dispatcher, struct trial_slot *slot, struct error *err)
{
    char chunk[READ_SIZE];
    ssize_t count = read(slot->socket, chunk, sizeof(chunk));

    if (count <= 0) {
        if (slot->tried)
            record(dispatcher, slot,
                   outcome_new(TRIAL_ERROR, bytes_of("the enclosure ended during the trial")));
        free_slot(slot);
        return 0;
    }
    if (!buffer_append(&slot->answer, chunk, (size_t)count))
        return error_set(err, "a judge's answer is larger than %zu bytes", slot->answer.cap);
    if (chunk[count - 1] != '\n')
        return 0;
    AUTO_JSON json_t *answer = test_namespace_read_report(buffer_bytes(&slot->answer), err);
    buffer_clear(&slot->answer);
    if (!answer)
        return -1;
    if (!slot->tried)
        return error_set(err, "a judge answered without being asked");
    record(dispatcher, slot, json_incref(answer));
    return 0;
}

static int work(struct dispatcher *dispatcher, struct error *err)
{
    size_t count = dispatcher->setup->namespaces;
    AUTO_FREE struct pollfd *polled = xcalloc(count, sizeof(*polled));

    for (;;) {
        bool any_busy = false;

        for (size_t i = 0; i < count; i++) {
            struct trial_slot *slot = &dispatcher->slots[i];

            if (!slot->supervisor && fill(dispatcher, slot, err) < 0)
                return -1;
            polled[i] = (struct pollfd){.fd = slot->supervisor ? slot->socket : -1, .events = POLLIN};
            any_busy = any_busy || slot->supervisor;
        }
        if (!any_busy)
            return 0;
        if (poll(polled, count, -1) < 0 && errno != EINTR)
            return error_system(err, "wait for the test namespaces");
        for (size_t i = 0; i < count; i++)
            if (polled[i].revents && read_answer(dispatcher, &dispatcher->slots[i], err) < 0)
                return -1;
    }
}

int dispatch_trials(const struct replay_setup *setup, struct case_list *cases, const char *label,
                    struct error *err)
{
    AUTO_FREE struct trial_slot *slots = xcalloc(setup->namespaces, sizeof(*slots));
    struct dispatcher dispatcher = {setup, cases, .slots = slots, .progress = {.label = label}};

    FOR_EACH (tried, *cases) {
        dispatcher.needs_limits |= tried->kind != CASE_PROGRAM;
        for (enum way way = 0; way < WAY_COUNT; way++)
            dispatcher.progress.total += tried->pending[way];
    }
    int result = work(&dispatcher, err);
    for (struct trial_slot *slot = slots; slot < slots + setup->namespaces; slot++) {
        if (slot->supervisor) {
            kill(slot->supervisor, SIGTERM);
            free_slot(slot);
        }
    }
    if (dispatcher.progress.drawn_us)
        fputs(CLEAR_LINE, stderr);
    return result;
}
