/*
 * How a command has hostile text parsed: by a fork of itself that is confined as the analyzer is.
 *
 *   parent  Keeps the caller's rights. It reads the input without looking into it, and writes all output.
 *   child   Holds one link to the parent: no terminal, file or environment. It dies with the parent.
 *
 * The child starts with a copy of the parent's memory, so start it before reading a secret where you can.
 */
#pragma once

#include "protocol/link.h"
#include "protocol/users.h"

#define AUTO_CONFINED_CHILD CLEANUP(confined_child_release)
#define CONFINED_ANSWER_MALFORMED "the confined analyzer's answer is malformed"

struct confined_child;

/* Each process has its own copy of `context`. The first callback to fail ends the task, with its error. */
struct confined_task {
    /* In the child, once it is confined. Optional. */
    int (*prepare)(void *context, struct error *err);
    /* In the child, for each request in turn. It may send any number of messages. */
    int (*answer)(void *context, struct message *request, struct link *parent, struct error *err);
    /* In the parent, for each of those. They are untrusted. NULL if there are none. */
    int (*receive)(void *context, struct message *message, struct error *err);
    void *context;
    /* Under root, if not the analyzer's. A parent that leaves root can end only a child of its new user. */
    enum role_user user;
};

/* NULL on failure. A child that cannot confine itself answers nothing, and the next wait says why. */
struct confined_child *confined_child_start(const struct confined_task *task, struct error *err);
/*
 * Sends a request as link_send does, and waits only while the child is far behind. If the child dies over
 * this request, the error names `subject`. After a failure, every call fails with the same error.
 */
int confined_child_ask(struct confined_child *child, const char *subject, json_t *header,
                       const struct bytes *parts, size_t part_count, struct error *err);
/* Waits until every request has been answered. */
int confined_child_wait(struct confined_child *child, struct error *err);
/* Ends and reaps the child. Accepts NULL. */
void confined_child_release(struct confined_child **released);

/* All of the above, for a task whose whole input is in its context. */
int confined_child_run(const struct confined_task *task, const char *subject, struct error *err);

/* What the child does to itself, for a fork that is made elsewhere. It closes the standard streams. */
int confine_as_analyzer(struct error *err);
