/* The tracks against the rules as the manual states them, pair by pair, under random arrivals and endings. */
#include <stdlib.h>
#include <string.h>

#include "broker/scheduler/core/session_order.h"
#include "tests/unit/unit.h"

enum {
    JOB_COUNT = 12,
    STEP_COUNT = 20000
};

struct model_job {
    struct session_place place;
    struct request request;
    bool is_present;
    bool has_started;
};

struct model {
    struct session_order order;
    struct model_job jobs[JOB_COUNT];
    unsigned seed;
};

static const struct request kinds[] = {
    {.op = OP_RUN},
    {.op = OP_RUN, .language = LANGUAGE_BASH},
    {.op = OP_RUN, .context = "a"},
    {.op = OP_RUN, .context = "b"},
    {.op = OP_RESTART},
    {.op = OP_RESTART, .context = "a"},
    {.op = OP_READ},
    {.op = OP_READ, .concurrent = true},
    {.op = OP_START, .language = LANGUAGE_BASH, .concurrent = true},
    {.op = OP_SIGNAL},
    {.op = OP_WAIT},
    {.op = OP_CLOSE},
};

static bool is_of_context(const struct request *request)
{
    return request->op == OP_RUN || request->op == OP_RESTART;
}

static bool waits_for(const struct request *later, const struct request *earlier, bool in_workspace)
{
    if (later->op == OP_WAIT || earlier->op == OP_WAIT)
        return false;
    if (later->op == OP_SIGNAL || earlier->op == OP_SIGNAL)
        return later->op == earlier->op;
    if (later->concurrent || earlier->concurrent)
        return earlier->concurrent && (later->concurrent || later->op == OP_CLOSE);
    if (!in_workspace || !is_of_context(later) || !is_of_context(earlier))
        return true;
    return strcmp(later->context ? later->context : "", earlier->context ? earlier->context : "") == 0;
}

static bool should_wait(const struct model *model, const struct model_job *job)
{
    for (const struct model_job *other = model->jobs; other < model->jobs + JOB_COUNT; other++) {
        bool is_at_gate = other->place.uses_gate_context && other->place.has_turn && !other->has_started;

        if (!other->is_present || other == job)
            continue;
        if (is_at_gate && job->place.uses_gate_context)
            return true;
        if (other->place.serial < job->place.serial &&
            waits_for(&job->request, &other->request, model->order.contexts_run_side_by_side))
            return true;
    }
    return false;
}

static void arrive(struct model *model, struct model_job *job)
{
    *job = (struct model_job){.request = kinds[(size_t)rand_r(&model->seed) % COUNT_OF(kinds)],
                              .is_present = true};
    job->place.owner = job;
    job->place.uses_gate_context = job->request.op == OP_RUN && job->request.language == LANGUAGE_PYTHON;
    session_order_add(&model->order, &job->place, &job->request, job->request.concurrent);
    assert_int_equal(session_order_must_wait(&model->order, &job->place), should_wait(model, job));
    if (!should_wait(model, job))
        session_order_give_turn(&model->order, &job->place);
}

static void take_step(struct model *model)
{
    struct model_job *job = &model->jobs[rand_r(&model->seed) % JOB_COUNT];

    if (!job->is_present) {
        arrive(model, job);
    } else if (job->place.has_turn && !job->has_started && rand_r(&model->seed) % 2) {
        job->has_started = true;
        session_order_note_start(&model->order, &job->place, job->request.op);
    } else {
        job->is_present = false;
        session_order_remove(&model->order, &job->place);
    }
    for (struct session_place *next; (next = session_order_find_next(&model->order));) {
        assert_false(should_wait(model, next->owner));
        session_order_give_turn(&model->order, next);
    }
    for (job = model->jobs; job < model->jobs + JOB_COUNT; job++)
        assert_true(!job->is_present || job->place.has_turn || should_wait(model, job));
}

static void check_against_model(bool in_workspace)
{
    struct model model = {.seed = 1};
    struct session_places orphans = TAILQ_HEAD_INITIALIZER(orphans);
    const struct session_place *place;
    int64_t last_serial = 0;

    session_order_init(&model.order, in_workspace);
    for (int step = 0; step < STEP_COUNT; step++)
        take_step(&model);
    session_order_release(&model.order, &orphans);
    assert_true(session_order_is_empty(&model.order));
    assert_false(TAILQ_EMPTY(&orphans));
    TAILQ_FOREACH (place, &orphans, next) {
        assert_true(place->serial > last_serial);
        last_serial = place->serial;
    }
}

static void in_a_workspace_a_job_waits_for_exactly_those_that_it_should(void **state)
{
    (void)state;
    check_against_model(true);
}

static void elsewhere_contexts_take_turns_too(void **state)
{
    (void)state;
    check_against_model(false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(in_a_workspace_a_job_waits_for_exactly_those_that_it_should),
        cmocka_unit_test(elsewhere_contexts_take_turns_too),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
