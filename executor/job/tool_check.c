#include "executor/job/tool_check.h"

#include <stdlib.h>

#include "common/background.h"
#include "executor/sandbox/tool_calls.h"

struct tool_check {
    LIST_ENTRY(tool_check) siblings;
    struct background *background;
    struct message *call;
    bool is_valid;
    tool_check_callback *on_done; /* NULL once it is abandoned */
    void *context;
};

static void work(void *context)
{
    struct tool_check *check = context;

    check->is_valid = tool_arguments_are_valid(message_part(check->call, 0));
}

static void finish(void *context)
{
    AUTO_FREE struct tool_check *check = context;

    background_free(check->background);
    LIST_REMOVE(check, siblings);
    if (check->on_done)
        check->on_done(check->context, check->call, check->is_valid);
    message_delete(check->call);
}

struct tool_check *tool_check_start(struct tool_checks *checks, struct event_base *loop, struct message *call,
                                    tool_check_callback *on_done, void *context)
{
    struct tool_check *check = xmalloc(sizeof(*check));

    *check = (struct tool_check){.call = message_lend(call), .on_done = on_done, .context = context};
    LIST_INSERT_HEAD(checks, check, siblings);
    check->background = background_start(loop, work, finish, check);
    return check;
}

void tool_check_redirect(struct tool_check *check, tool_check_callback *on_done)
{
    if (check)
        check->on_done = on_done;
}

void tool_checks_release(struct tool_checks *checks)
{
    for (struct tool_check *check = LIST_FIRST(checks), *next; check; check = next) {
        next = LIST_NEXT(check, siblings);
        tool_check_redirect(check, NULL);
        finish(check);
    }
}
