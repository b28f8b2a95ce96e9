/*
 * Which of a session's jobs may go ahead. Each job joins a track, whose jobs go one at a time in the order
 * sent.
 *
 * The ordered tracks also wait for each other's earlier jobs, and so act as one. The exception is a
 * workspace's blocks, which do not wait for those of other contexts.
 */
#pragma once

#include <sys/queue.h>

#include "protocol/request.h"

enum {
    MAX_NAMED_CONTEXTS = 32
};

enum session_track {
    TRACK_CONCURRENT, /* file operations and `start` that have asked not to wait */
    TRACK_CONTROL,    /* of started processes */
    TRACK_WAITS,      /* the exception: these all run at once */
    /* The ordered tracks */
    TRACK_OPERATIONS,  /* all that is no block and no `restart` */
    TRACK_MAIN_BLOCKS, /* those without a `context` */
    TRACK_FIRST_CONTEXT,
    TRACK_COUNT = TRACK_FIRST_CONTEXT + MAX_NAMED_CONTEXTS
};

/* A job's place in the session's order. */
struct session_place {
    TAILQ_ENTRY(session_place) next;
    struct session *session; /* NULL while it has none */
    enum session_track track;
    int64_t serial; /* counts the session's jobs */
    bool is_close;
    bool uses_gate_context; /* it is checked against what earlier jobs bound, and may add to that */
    bool has_turn;
    bool has_started;
    void *owner;
};
TAILQ_HEAD(session_places, session_place);

struct named_context {
    char *name;
    bool has_variables; /* a block has run in it since its last `restart` */
};

struct session_order {
    struct session_places tracks[TRACK_COUNT];
    struct named_context contexts[MAX_NAMED_CONTEXTS]; /* by track, from TRACK_FIRST_CONTEXT */
    int64_t last_serial;
    bool contexts_run_side_by_side;
    /*
     * From its turn until it runs, which is when its change to the gate's context is added. A job that was
     * checked meanwhile would not see that change, and its own would overwrite it.
     */
    const struct session_place *gate_context_user;
};

void session_order_init(struct session_order *order, bool contexts_run_side_by_side);
/* Moves the places that are left to `orphans`, in the order sent. */
void session_order_release(struct session_order *order, struct session_places *orphans);

/* False if the request would make one context too many. */
bool session_order_has_room(const struct session_order *order, const struct request *request);
/* `is_concurrent` says that the request has asked for that, and that the session can do it. */
void session_order_add(struct session_order *order, struct session_place *place,
                       const struct request *request, bool is_concurrent);
void session_order_remove(struct session_order *order, struct session_place *place);
bool session_order_is_empty(const struct session_order *order);
/*
 * Whether the job may start without a free slot, beside one of the ordered tracks. A concurrent job can use
 * the processor for all of its timeout, so for it that one must have started.
 */
bool session_order_shares_slot(const struct session_order *order, const struct session_place *place);

bool session_order_must_wait(const struct session_order *order, const struct session_place *place);
/* The earliest that lacks its turn and need not wait for it; NULL if there is none. */
struct session_place *session_order_find_next(const struct session_order *order);
void session_order_give_turn(struct session_order *order, struct session_place *place);
/* The job has gone to its sandbox. */
void session_order_note_start(struct session_order *order, struct session_place *place, enum operation op);
