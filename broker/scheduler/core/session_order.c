#include "broker/scheduler/core/session_order.h"

#include <stdlib.h>
#include <string.h>

void session_order_init(struct session_order *order, bool contexts_run_side_by_side)
{
    *order = (struct session_order){.contexts_run_side_by_side = contexts_run_side_by_side};
    for (size_t track = 0; track < TRACK_COUNT; track++)
        TAILQ_INIT(&order->tracks[track]);
}

static struct session_place *earlier_of(struct session_place *a, struct session_place *b)
{
    return !a || (b && b->serial < a->serial) ? b : a;
}

static struct session_place *find_earliest(const struct session_order *order, enum session_track first_track)
{
    struct session_place *earliest = NULL;

    for (size_t track = first_track; track < TRACK_COUNT; track++)
        earliest = earlier_of(earliest, TAILQ_FIRST(&order->tracks[track]));
    return earliest;
}

void session_order_release(struct session_order *order, struct session_places *orphans)
{
    for (struct session_place *place; (place = find_earliest(order, TRACK_CONCURRENT));) {
        session_order_remove(order, place);
        TAILQ_INSERT_TAIL(orphans, place, next);
    }
    for (size_t i = 0; i < MAX_NAMED_CONTEXTS; i++) {
        free(order->contexts[i].name);
        order->contexts[i] = (struct named_context){0};
    }
}

/* The index of the context with this name, else that of one which is not in use, else -1. */
static int find_context(const struct session_order *order, const char *name)
{
    int unused = -1;

    for (int i = 0; i < MAX_NAMED_CONTEXTS; i++) {
        const struct named_context *context = &order->contexts[i];

        if (context->name && strcmp(context->name, name) == 0)
            return i;
        if (unused < 0 && !context->has_variables && TAILQ_EMPTY(&order->tracks[TRACK_FIRST_CONTEXT + i]))
            unused = i;
    }
    return unused;
}

bool session_order_has_room(const struct session_order *order, const struct request *request)
{
    return request->op != OP_RUN || !request->context || find_context(order, request->context) >= 0;
}

static enum session_track claim_context_track(struct session_order *order, const char *name)
{
    int index = find_context(order, name);

    if (index < 0) /* a `restart` of a context that the session does not have */
        return TRACK_OPERATIONS;
    free(order->contexts[index].name);
    order->contexts[index].name = xstrdup(name);
    return (enum session_track)(TRACK_FIRST_CONTEXT + index);
}

void session_order_add(struct session_order *order, struct session_place *place,
                       const struct request *request, bool is_concurrent)
{
    enum operation op = request->op;

    if (operation_is_process_control(op))
        place->track = op == OP_WAIT ? TRACK_WAITS : TRACK_CONTROL;
    else if (op == OP_RUN || op == OP_RESTART)
        place->track = request->context ? claim_context_track(order, request->context) : TRACK_MAIN_BLOCKS;
    else
        place->track = is_concurrent ? TRACK_CONCURRENT : TRACK_OPERATIONS;
    place->serial = ++order->last_serial;
    place->is_close = op == OP_CLOSE;
    TAILQ_INSERT_TAIL(&order->tracks[place->track], place, next);
}

void session_order_remove(struct session_order *order, struct session_place *place)
{
    TAILQ_REMOVE(&order->tracks[place->track], place, next);
    if (order->gate_context_user == place)
        order->gate_context_user = NULL;
}

bool session_order_is_empty(const struct session_order *order)
{
    return !find_earliest(order, TRACK_CONCURRENT);
}

bool session_order_shares_slot(const struct session_order *order, const struct session_place *place)
{
    if (place->track >= TRACK_OPERATIONS)
        return false;
    for (size_t track = TRACK_OPERATIONS; track < TRACK_COUNT; track++) {
        const struct session_place *first = TAILQ_FIRST(&order->tracks[track]);

        if (first && (first->has_started || place->track != TRACK_CONCURRENT))
            return true;
    }
    return false;
}

/* Whether the job waits for the earlier jobs of that track. */
static bool follows(const struct session_order *order, const struct session_place *place, size_t track)
{
    if (track == place->track)
        return track != TRACK_WAITS;
    if (place->track < TRACK_OPERATIONS || track < TRACK_OPERATIONS)
        return place->is_close && track == TRACK_CONCURRENT;
    return place->track == TRACK_OPERATIONS || track == TRACK_OPERATIONS || !order->contexts_run_side_by_side;
}

bool session_order_must_wait(const struct session_order *order, const struct session_place *place)
{
    for (size_t track = 0; track < TRACK_COUNT; track++) {
        const struct session_place *first = TAILQ_FIRST(&order->tracks[track]);

        if (first && first->serial < place->serial && follows(order, place, track))
            return true;
    }
    return place->uses_gate_context && order->gate_context_user;
}

struct session_place *session_order_find_next(const struct session_order *order)
{
    struct session_place *next = NULL;

    for (size_t track = 0; track < TRACK_COUNT; track++) {
        struct session_place *first = TAILQ_FIRST(&order->tracks[track]);

        if (first && !first->has_turn && !session_order_must_wait(order, first))
            next = earlier_of(next, first);
    }
    return next;
}

void session_order_give_turn(struct session_order *order, struct session_place *place)
{
    place->has_turn = true;
    if (place->uses_gate_context)
        order->gate_context_user = place;
}

void session_order_note_start(struct session_order *order, struct session_place *place, enum operation op)
{
    place->has_started = true;
    if (order->gate_context_user == place)
        order->gate_context_user = NULL;
    if (place->track >= TRACK_FIRST_CONTEXT)
        order->contexts[place->track - TRACK_FIRST_CONTEXT].has_variables = op == OP_RUN;
}
