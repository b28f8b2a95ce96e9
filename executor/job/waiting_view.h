/*
 * What a job has in place of its session's sandbox while another job has that. It is for sessions that are no
 * workspace, and so have one runner.
 *
 * A request that is sent through it is only offered: the runner answers it in the course of its block, after
 * the word `beside`, or else drops it unanswered. So once the block has ended, it is safe to send it again.
 */
#pragma once

#include "executor/backends/backend.h"

struct waiting_view;

/*
 * `*link` points to the view until it has had its answer, or the other job has let go of `sandbox`. In the
 * second case `on_free` follows, from the loop, with the view's `context`.
 */
struct sandbox *waiting_view_new(struct event_base *loop, struct sandbox *sandbox, struct waiting_view **link,
                                 loop_callback *on_free);
/* Whether the runner may be carrying out a request that was sent through it. */
bool waiting_view_has_offered(const struct sandbox *view);

/* For the other job. These two accept NULL. */

/* Returns false if the message is not for the view. */
bool waiting_view_take_message(struct waiting_view *view, struct message *message);
/* The sandbox is now free, or about to be destroyed. */
void waiting_view_release(struct waiting_view *view);
