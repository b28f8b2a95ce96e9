/*
 * The link between the broker and the scheduler, as `type {fields} [parts]`. A `ref` is the broker's number
 * for one request, and is good for as long as the link is.
 *
 * From the broker:
 *   request {ref, tenant, pushed, size, digest, fields} [code, stdin, meta, file...]
 *       `fields` is the checked request without its raw parts, always with `op`, `id` and `user`. For
 *       tool_result, which gets no reply, the first part is the answer's JSON.
 *   resume {ref, tenant, pushed, digest, fields} [code, stdin, meta]
 *       A request that the previous scheduler left unanswered, with only `op`, `id`, `user` and its meta.
 *   consumer {tenant, ready}         Whether the results socket can take a message.
 *   handed {tenant, cursor, sent}    Answers `deliver`.
 *
 * From the scheduler:
 *   reply {ref} [result, file...]    Ends the request.
 *   taken {ref}                      Ends a pushed request: its result will come by `deliver`.
 *   event {ref, droppable} [JSON]    Output or a tool call, for the client as it is.
 *   deliver {tenant, cursor} [result, file...]
 *   credit {tenant, pushed, count, size}
 *       That many requests have left the window below. Credit for pushed ones is held back while the tenant's
 *       queue is full. All credit comes slowly while the tenant is being refused, and pauses while it
 *       gives way to another (scheduler/courtesy.h).
 */
#pragma once

#include "common/base.h"

enum request_part {
    PART_CODE,
    PART_STDIN,
    PART_META,
    PART_FIRST_FILE
};

/*
 * The broker stops reading a socket while this much of it is uncredited, so a flood waits in ZeroMQ and not
 * on the link, in front of other tenants. Credit comes at half of either, to spare a wake-up per request.
 */
enum {
    WINDOW_REQUESTS = 32,
    WINDOW_SIZE = 8 * MIB
};

struct window {
    int64_t count;
    int64_t size;
};

static inline void window_add(struct window *window, int64_t size)
{
    window->count++;
    window->size += size;
}

static inline void window_remove(struct window *window, int64_t size)
{
    window->count--;
    window->size -= size;
}

enum {
    /* How deep the JSON that a client or a job hands through may nest. Clients' parsers recurse. */
    MAX_JSON_DEPTH = 200
};
