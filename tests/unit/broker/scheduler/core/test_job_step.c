/* The state machine alone: there is no event loop, link or clock here, so a step that did I/O would crash. */
#include <string.h>

#include "broker/scheduler/core/core.h"
#include "broker/scheduler/core/job_step.h"
#include "protocol/executor_messages.h"
#include "tests/unit/unit.h"

#define SETTINGS(gate, tenant_profiles)                                                        \
    "{\"gate\": " gate ", \"queue\": {\"jobs\": 100, \"mib\": 1},"                             \
    " \"sessions\": {\"idle_timeout\": 5, \"lifetime\": 60, \"max_lifetime\": 100},"           \
    " \"profiles\": {\"default\": {\"limits\": {\"memory_mib\": 100}}}, \"tenants\": {\"t\": " \
    "{\"profiles\": " tenant_profiles ","                                                      \
    " \"quota\": {\"cpu_seconds\": 1, \"cpu_window\": 3600}}}}"
#define USUAL_SETTINGS SETTINGS("true", "[\"default\"]")
#define RUN "\"op\": \"run\""
#define WRITE(name) "\"op\": \"write\", \"files\": [{\"name\": \"" name "\", \"size\": 0}]"
#define ALLOWED "{\"type\": \"verdict\", \"allowed\": true, \"rules_digest\": \"d\"}"
#define REJECTED "{\"type\": \"verdict\", \"error\": {\"name\": \"RuleViolation\", \"value\": \"no\"}}"

enum {
    NOW_US = 1000 * US_PER_SECOND
};

struct world {
    struct core core;
    struct tenant *tenant;
    struct worker *worker;
};

static json_t *parse(const char *text)
{
    json_t *value = json_loads(text, 0, NULL);

    assert_non_null(value);
    return value;
}

static void configure(struct world *world, const char *text)
{
    AUTO_JSON json_t *share = parse(text);
    struct error err;

    core_configure(&world->core, settings_read(share, &err));
}

static int set_up(void **state)
{
    struct world *world = *state = xcalloc(1, sizeof(*world));

    core_init(&world->core);
    configure(world, USUAL_SETTINGS);
    world->tenant = tenant_named(&world->core, "t");
    world->worker = worker_new(&world->core.workers, 0, "local");
    world->worker->slots = 2;
    world->worker->max_running = 8;
    return 0;
}

static unsigned step(struct job *job, enum job_event_kind kind)
{
    return job_step(job, (struct job_event){.kind = kind}, NOW_US);
}

/* Whatever a test did, ending its jobs must give back everything that they held. */
static int tear_down(void **state)
{
    struct world *world = *state;

    for (struct job *job; (job = TAILQ_FIRST(&world->core.jobs)); job_delete(job))
        step(job, EVENT_SHUTDOWN);

    const struct tenant *tenant = world->tenant;
    assert_int_equal(tenant->admitting | tenant->admitted | tenant->running, 0);
    assert_int_equal(tenant->waiting.count | tenant->waiting_users | tenant->spending.jobs, 0);
    assert_int_equal(tenant->working | tenant->held_size | tenant->unrecorded.count | tenant->unrecorded.size,
                     0);
    assert_int_equal(world->worker->running | world->worker->reserved_mib, 0);
    assert_int_equal(world->worker->busy | world->core.boosts.all.held, 0);
    assert_int_equal(gate_queue_count_at_gate(&world->core.gate_queue) | world->core.gate_queue.suspects, 0);
    assert_null(core_next_for_gate(&world->core));
    assert_null(core_next_for_slot(&world->core));
    core_release(&world->core);
    free(world);
    return 0;
}

/* Takes over `header`. Each part is "part". */
static struct message *message_of(json_t *header, size_t part_count)
{
    struct message *message = xcalloc(1, sizeof(*message));

    *message = (struct message){header, json_get_string(header, "type"),
                                xcalloc(part_count, sizeof(struct bytes)), .part_count = part_count};
    for (size_t i = 0; i < part_count; i++)
        message->parts[i] = bytes_of("part");
    return message;
}

/* `members` are those of the request. `session` may be NULL. */
static struct job *receive(struct world *world, const char *members, struct session *session, bool pushed)
{
    AUTO_FREE char *text = xasprintf("{\"id\": \"%lld\", \"user\": \"\", \"session\": \"%s\", %s}",
                                     (long long)world->core.last_number, session ? session->id : "", members);
    AUTO_JSON json_t *fields = parse(text);
    struct message *message =
        message_of(HEADER(request_message, .pushed = pushed, .size = 1, .fields = fields),
                   PART_FIRST_FILE + json_array_size(json_object_get(fields, "files")));
    const struct request_message *arrival = request_message_read(message);
    struct job_plan plan = {world->tenant,
                            tenant_account(world->tenant, "", NOW_US),
                            "default",
                            {.memory_mib = 100},
                            .session = session};

    if (arrival->request.op == OP_OPEN)
        plan.session = session_new(world->tenant, plan.account, &arrival->request,
                                   MAP_FIND(world->core.settings->profiles, "default"));
    return job_new(message, arrival, &plan, NOW_US);
}

static unsigned give_verdict(struct job *job, const char *verdict)
{
    struct message *message = message_of(parse(verdict), VERDICT_PART_COUNT);

    return job_step(job, (struct job_event){EVENT_VERDICT, .message = message}, NOW_US);
}

static struct result *result_with(enum status status)
{
    return status == STATUS_OK ? result_new() : result_failed(status, 0, "because");
}

static unsigned step_with(struct job *job, enum job_event_kind kind, enum status status)
{
    return job_step(job, (struct job_event){kind, .result = result_with(status)}, NOW_US);
}

/* Along the happy path. */
static struct job *advance(struct job *job, enum job_state wanted)
{
    while (job->state < wanted) {
        if (job->state == JOB_AWAITING_GATE)
            assert_ptr_equal(core_next_for_gate(job->tenant->core), job);
        if (job->state == JOB_QUEUED)
            assert_ptr_equal(core_next_for_slot(job->tenant->core), job);

        static const enum job_event_kind next[JOB_STATE_COUNT] = {
            [JOB_AWAITING_TURN] = EVENT_TURN, [JOB_AWAITING_GATE] = EVENT_GATE_FREE,
            [JOB_ADMITTING] = EVENT_ADMITTED, [JOB_QUEUED] = EVENT_SLOT_FREE,
            [JOB_RUNNING] = EVENT_RESULT,     [JOB_FINISHING] = EVENT_RESULT_STORED};
        enum job_state before = job->state;

        if (before == JOB_AT_GATE)
            give_verdict(job, ALLOWED);
        else
            job_step(job,
                     (struct job_event){next[before], .result = before == JOB_RUNNING ? result_new() : NULL},
                     NOW_US);
        assert_true(job->state > before);
    }
    assert_int_equal(job->state, wanted);
    return job;
}

static struct job *job_at(struct world *world, const char *members, struct session *session,
                          enum job_state state)
{
    return advance(receive(world, members, session, false), state);
}

static struct session *open_session(struct world *world)
{
    return job_session(job_at(world, "\"op\": \"open\"", NULL, JOB_DONE));
}

/* A block in any state that a job can rest in. */
static struct job *block_in(struct world *world, enum job_state state)
{
    struct session *session = state == JOB_AWAITING_TURN ? open_session(world) : NULL;

    if (session)
        job_at(world, RUN, session, JOB_RUNNING);
    if (state == JOB_DEFERRING) {
        struct job *job = job_at(world, RUN, NULL, JOB_QUEUED);

        step(job, EVENT_DEFER);
        return job;
    }
    return job_at(world, RUN, session, state);
}

static const enum job_state resting_states[] = {JOB_AWAITING_TURN, JOB_AWAITING_GATE, JOB_AT_GATE,
                                                JOB_ADMITTING,     JOB_QUEUED,        JOB_RUNNING,
                                                JOB_FINISHING,     JOB_DEFERRING,     JOB_DONE};

/* For an allowed block. A pair that is not here must change nothing. The event's result is `cancelled`. */
static const struct expectation {
    enum job_state from;
    enum job_event_kind event;
    enum job_state to;
    unsigned outputs;
} expectations[] = {
    {JOB_AWAITING_TURN, EVENT_TURN, JOB_AWAITING_GATE, 0},
    {JOB_AWAITING_TURN, EVENT_STOP, JOB_AWAITING_GATE, 0},
    {JOB_AWAITING_GATE, EVENT_GATE_FREE, JOB_AT_GATE, SEND_ANALYZE},
    {JOB_AT_GATE, EVENT_VERDICT, JOB_ADMITTING, SEND_ADMIT},
    {JOB_AT_GATE, EVENT_GATE_LOST, JOB_ADMITTING, SEND_ADMIT},
    {JOB_ADMITTING, EVENT_ADMITTED, JOB_QUEUED, SEND_TAKEN},
    {JOB_ADMITTING, EVENT_NOT_STORED, JOB_DONE, SEND_REFUSAL},
    {JOB_ADMITTING, EVENT_REPEAT, JOB_DONE, 0},
    {JOB_QUEUED, EVENT_SLOT_FREE, JOB_RUNNING, SEND_RUN},
    {JOB_QUEUED, EVENT_STOP, JOB_FINISHING, SEND_FINISH},
    {JOB_RUNNING, EVENT_RESULT, JOB_FINISHING, SEND_FINISH},
    {JOB_RUNNING, EVENT_STOP, JOB_RUNNING, SEND_CANCEL},
    {JOB_FINISHING, EVENT_RESULT_STORED, JOB_DONE, SEND_RESULT},
    {JOB_FINISHING, EVENT_RECORD_LOST, JOB_FINISHING, SEND_ADMIT},
    {JOB_FINISHING, EVENT_ADMITTED, JOB_FINISHING, SEND_FINISH},
    {JOB_FINISHING, EVENT_NOT_STORED, JOB_FINISHING, RETRY_LATER},
    {JOB_FINISHING, EVENT_REPEAT, JOB_DONE, 0},
    {JOB_AWAITING_TURN, EVENT_DEFER, JOB_DEFERRING, SEND_DEFER},
    {JOB_AWAITING_GATE, EVENT_DEFER, JOB_DEFERRING, SEND_DEFER},
    {JOB_QUEUED, EVENT_DEFER, JOB_DEFERRING, SEND_DEFER},
    {JOB_DEFERRING, EVENT_DEFERRED, JOB_DONE, SEND_DEFERRED},
};

static void check_pair(struct world *world, enum job_state from, enum job_event_kind kind)
{
    struct expectation expected = {from, kind, kind == EVENT_SHUTDOWN ? JOB_DONE : from, 0};
    struct job *job = block_in(world, from);
    bool checks_budget = kind == EVENT_SLOT_FREE || kind == EVENT_GATE_FREE; /* which makes its own result */
    struct job_event event = {kind, .result = checks_budget ? NULL : result_with(STATUS_CANCELLED),
                              .message = kind == EVENT_VERDICT ? message_of(parse(ALLOWED), 1) : NULL};

    for (size_t i = 0; i < COUNT_OF(expectations); i++)
        if (expectations[i].from == from && expectations[i].event == kind)
            expected = expectations[i];

    unsigned outputs = job_step(job, event, NOW_US);
    if (job->state != expected.to || outputs != expected.outputs)
        fail_msg("state %d, event %d: went to %d and sent %#x", from, kind, job->state, outputs);
}

static void every_event_in_every_state_does_what_is_expected_and_no_more(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(resting_states); i++) {
        for (enum job_event_kind kind = EVENT_ENTERED + 1; kind < EVENT_COUNT; kind++) {
            void *world;

            set_up(&world);
            check_pair(world, resting_states[i], kind);
            tear_down(&world);
        }
    }
}

/* Admits a job that has its ending, and checks that it is recorded so without running. */
static void expect_recorded_as(struct job *job, enum status status, const char *name)
{
    assert_int_equal(job->state, JOB_ADMITTING);
    assert_int_equal(job->rejected, status == STATUS_REJECTED);
    assert_int_equal(step(job, EVENT_ADMITTED), SEND_TAKEN | SEND_FINISH);
    assert_int_equal(job->result->status, status);
    assert_string_equal(job->result->error.name.data, name);
    assert_null(core_next_for_slot(job->tenant->core));
}

static void a_rejected_block_is_recorded_and_never_runs(void **state)
{
    struct job *job = block_in(*state, JOB_AT_GATE);

    give_verdict(job, REJECTED);
    expect_recorded_as(job, STATUS_REJECTED, "RuleViolation");
}

static void any_doubt_about_the_verdict_rejects(void **state)
{
    const char *const answers[] = {"{\"type\": \"pong\", \"allowed\": true}", "{\"type\": \"verdict\"}",
                                   "{\"type\": \"verdict\", \"allowed\": 1}",
                                   "{\"type\": \"verdict\", \"allowed\": true, \"findings\": 7}", NULL};

    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        struct job *job = block_in(*state, JOB_AT_GATE);

        assert_int_equal(answers[i] ? give_verdict(job, answers[i]) : step(job, EVENT_GATE_LOST), SEND_ADMIT);
        expect_recorded_as(job, STATUS_REJECTED, "GateFailure");
    }
}

static unsigned allow_text(struct job *job, const char *code, const char *analysed)
{
    struct message *verdict = message_of(parse(ALLOWED), analysed ? 1 : 0);

    ((struct request *)job->request)->code = bytes_of(code);
    if (analysed)
        verdict->parts[0] = bytes_of(analysed);
    return job_step(job, (struct job_event){EVENT_VERDICT, .message = verdict}, NOW_US);
}

static void a_verdict_on_any_text_but_the_runnable_one_rejects(void **state)
{
    const char *code = "```\r\nf()\r\n```";
    const char *const others[] = {"\ng()\n", "\nf()\ng()\n", "\nf(", code, "", NULL};

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct job *job = block_in(*state, JOB_AT_GATE);

        assert_int_equal(allow_text(job, code, others[i]), SEND_ADMIT);
        assert_true(job->analysed_other_text);
        assert_null(job->runnable.data);
        assert_null(job->verdict.rules_digest);
        expect_recorded_as(job, STATUS_REJECTED, "GateFailure");
    }

    struct job *job = block_in(*state, JOB_AT_GATE);
    allow_text(job, code, "\nf()\n");
    assert_false(job->analysed_other_text);
    assert_string_equal(advance(job, JOB_RUNNING)->runnable.data, "\nf()\n");
}

static void cancelling_cannot_keep_a_rejection_out_of_the_record(void **state)
{
    struct job *job = block_in(*state, JOB_AT_GATE);

    step_with(job, EVENT_STOP, STATUS_CANCELLED);
    give_verdict(job, REJECTED);
    step_with(job, EVENT_STOP, STATUS_CANCELLED);
    expect_recorded_as(job, STATUS_REJECTED, "RuleViolation");
}

static void only_python_uploads_visit_the_analyzer_and_compiled_ones_are_rejected(void **state)
{
    assert_int_equal(step(job_at(*state, WRITE("a.py"), NULL, JOB_AWAITING_GATE), EVENT_GATE_FREE),
                     SEND_ANALYZE);

    struct job *data = receive(*state, WRITE("a.csv"), NULL, false);
    step(data, EVENT_ENTERED);
    assert_int_equal(step(data, EVENT_GATE_FREE), SEND_ADMIT);
    assert_false(data->rejected);

    struct job *compiled = job_at(*state, WRITE("a.pyc"), NULL, JOB_AWAITING_GATE);
    assert_int_equal(step(compiled, EVENT_GATE_FREE), SEND_ADMIT);
    expect_recorded_as(compiled, STATUS_REJECTED, "GateFailure");

    configure(*state, SETTINGS("false", "[\"default\"]"));
    compiled = job_at(*state, WRITE("a.so"), NULL, JOB_AWAITING_GATE);
    step(compiled, EVENT_GATE_FREE);
    assert_false(compiled->rejected);
}

static void a_block_whose_profile_is_gone_is_refused_unrecorded(void **state)
{
    struct job *job = block_in(*state, JOB_AWAITING_GATE);

    configure(*state, SETTINGS("true", "[]"));
    assert_int_equal(step(job, EVENT_GATE_FREE), SEND_REFUSAL);
    assert_int_equal(job->state, JOB_DONE);
    assert_int_equal(job->result->status, STATUS_UNAVAILABLE);
}

static void a_refusal_leaves_no_record_unless_the_admission_is_under_way(void **state)
{
    struct world *world = *state;
    struct job *job = block_in(world, JOB_AWAITING_TURN);

    assert_int_equal(step_with(job, EVENT_STOP, STATUS_UNAVAILABLE), SEND_REFUSAL);
    assert_string_equal(job->result->session.state, "kept");
    assert_int_equal(step_with(block_in(world, JOB_AWAITING_GATE), EVENT_STOP, STATUS_UNAVAILABLE),
                     SEND_REFUSAL);

    job = block_in(world, JOB_AT_GATE);
    assert_int_equal(step_with(job, EVENT_STOP, STATUS_UNAVAILABLE), 0);
    assert_int_equal(give_verdict(job, ALLOWED), SEND_REFUSAL);

    job = block_in(world, JOB_ADMITTING);
    assert_int_equal(step_with(job, EVENT_STOP, STATUS_UNAVAILABLE), 0);
    expect_recorded_as(job, STATUS_UNAVAILABLE, "Unavailable");
}

static void a_cancelled_job_is_recorded_and_its_first_ending_counts(void **state)
{
    struct job *job = block_in(*state, JOB_AWAITING_TURN);

    step_with(job, EVENT_STOP, STATUS_CANCELLED);
    assert_null(job->session_place.session);
    assert_int_equal(step_with(job, EVENT_STOP, STATUS_UNAVAILABLE), 0);
    expect_recorded_as(advance(job, JOB_ADMITTING), STATUS_CANCELLED, "Cancelled");
}

/* Else making room in a full queue would choose the same job for ever. */
static void a_stopped_job_leaves_the_queue_at_once_even_if_it_had_an_ending(void **state)
{
    struct world *world = *state;
    struct job *job = block_in(world, JOB_AT_GATE);

    give_verdict(job, REJECTED);
    assert_int_equal(world->tenant->waiting.count, 1);
    step_with(job, EVENT_STOP, STATUS_UNAVAILABLE);
    assert_int_equal(world->tenant->waiting.count, 0);
}

static void a_running_job_is_interrupted_once_and_keeps_a_result_that_came_first(void **state)
{
    struct job *job = block_in(*state, JOB_RUNNING);

    assert_int_equal(step_with(job, EVENT_STOP, STATUS_CANCELLED), SEND_CANCEL);
    assert_int_equal(step_with(job, EVENT_STOP, STATUS_CANCELLED), 0);
    step_with(job, EVENT_RESULT, STATUS_OK);
    assert_int_equal(job->result->status, STATUS_OK);
    assert_null(job->result->error.name.data);

    job = block_in(*state, JOB_RUNNING);
    job_step(job, (struct job_event){EVENT_STOP, .result = result_failed(STATUS_CANCELLED, 0, "stopping")},
             NOW_US);
    step_with(job, EVENT_RESULT, STATUS_CANCELLED);
    assert_string_equal(job->result->error.value.data, "stopping");
}

static void a_queued_block_is_throttled_once_the_cpu_budget_is_spent(void **state)
{
    struct job *running = block_in(*state, JOB_RUNNING);
    struct job *queued = block_in(*state, JOB_QUEUED);
    struct result *costly = result_new();

    costly->usage.cpu_ms = 2000;
    job_step(running, (struct job_event){EVENT_RESULT, .result = costly}, NOW_US);
    assert_int_equal(step(queued, EVENT_SLOT_FREE), SEND_FINISH);
    assert_int_equal(queued->result->status, STATUS_THROTTLED);
    assert_true(queued->result->retry_after > 0);
}

static void a_job_is_deferred_once_the_answer_that_it_waits_for_has_come(void **state)
{
    struct job *job = block_in(*state, JOB_AT_GATE);

    step(job, EVENT_DEFER);
    assert_int_equal(give_verdict(job, ALLOWED), SEND_DEFER);

    job = block_in(*state, JOB_ADMITTING);
    step(job, EVENT_DEFER);
    assert_int_equal(step(job, EVENT_ADMITTED), SEND_TAKEN | SEND_DEFER);

    job = block_in(*state, JOB_AT_GATE);
    step(job, EVENT_DEFER);
    give_verdict(job, REJECTED);
    expect_recorded_as(job, STATUS_REJECTED, "RuleViolation");
}

static void a_close_that_cannot_be_recorded_still_ends_the_session(void **state)
{
    struct session *session = open_session(*state);
    struct job *close = job_at(*state, "\"op\": \"close\"", session, JOB_ADMITTING);

    assert_int_equal(step_with(close, EVENT_NOT_STORED, STATUS_UNAVAILABLE), SEND_REFUSAL);
    assert_int_equal(session->phase, SESSION_ENDING);
    assert_string_equal(close->result->session.state, "ended");
}

static void a_waiting_job_frees_its_slot_until_it_works_again(void **state)
{
    struct world *world = *state;
    struct job *first = block_in(world, JOB_RUNNING);
    struct job *second = block_in(world, JOB_RUNNING);
    struct job *third = block_in(world, JOB_QUEUED);

    assert_null(core_next_for_slot(&world->core));
    step(first, EVENT_WAITING);
    step(first, EVENT_WAITING);
    advance(third, JOB_RUNNING);
    block_in(world, JOB_QUEUED);
    assert_null(core_next_for_slot(&world->core));
    step(first, EVENT_WORKING);
    advance(second, JOB_DONE);
    assert_null(core_next_for_slot(&world->core));
}

static void waiting_jobs_are_bounded_by_max_running(void **state)
{
    struct world *world = *state;

    for (int64_t i = 0; i < world->worker->max_running; i++)
        step(block_in(world, JOB_RUNNING), EVENT_WAITING);
    block_in(world, JOB_QUEUED);
    assert_null(core_next_for_slot(&world->core));
}

static void a_job_waits_for_memory_unless_its_tenant_runs_nothing(void **state)
{
    struct world *world = *state;

    world->worker->memory_report = (struct memory_message){.total_mib = 1000, .available_mib = 50};
    struct job *first = block_in(world, JOB_RUNNING);
    struct job *second = block_in(world, JOB_QUEUED);

    world->worker->memory_report.available_mib = 199;
    assert_null(core_next_for_slot(&world->core));
    step(first, EVENT_WAITING);
    advance(second, JOB_RUNNING);
}

static void no_session_opens_while_memory_is_short(void **state)
{
    struct world *world = *state;
    struct job *open = job_at(world, "\"op\": \"open\"", NULL, JOB_QUEUED);

    world->worker->memory_report = (struct memory_message){.total_mib = 1000, .available_mib = 99};
    assert_int_equal(step(core_next_for_slot(&world->core), EVENT_SLOT_FREE), SEND_FINISH);
    assert_int_equal(open->result->status, STATUS_UNAVAILABLE);
}

static void the_result_has_the_output_and_only_the_findings_for_the_client(void **state)
{
    struct world *world = *state;
    struct job *job = block_in(world, JOB_AT_GATE);

    give_verdict(job, "{\"type\": \"verdict\", \"allowed\": true, \"findings\":"
                      " [{\"rule\": \"a\", \"action\": \"log\"}, {\"rule\": \"b\", \"action\": \"warn\"}]}");
    advance(job, JOB_RUNNING);
    assert_int_equal(world->worker->busy, 1);
    job_step(job,
             (struct job_event){EVENT_RESULT, result_new(),
                                .message = message_of(message_bare_header("result"), STREAM_COUNT)},
             NOW_US);
    assert_int_equal(world->worker->busy, 0);
    assert_string_equal(job->result->stdout.data, "part");
    assert_int_equal(job->result->findings.count, 1);
    assert_string_equal(job->result->findings.items[0].rule, "b");
    advance(job, JOB_DONE);
    assert_int_equal(world->tenant->results[STATUS_OK], 1);
    assert_int_equal(world->core.total_time.count, 1);
}

static void a_session_opens_only_when_its_open_succeeds(void **state)
{
    struct job *job = job_at(*state, "\"op\": \"open\", \"lifetime\": 30", NULL, JOB_FINISHING);

    assert_int_equal(job_session(job)->phase, SESSION_OPEN);
    assert_int_equal(job_session(job)->deadline_us, NOW_US + 5 * US_PER_SECOND);
    assert_float_equal(job->result->session.lifetime.value, 30, 0);

    job = job_at(*state, "\"op\": \"open\"", NULL, JOB_RUNNING);
    step_with(job, EVENT_RESULT, STATUS_UNAVAILABLE);
    assert_int_equal(job_session(job)->phase, SESSION_ENDING);
    assert_null(job->result->session.id);
    assert_float_equal(job->result->retry_after, DEFAULT_RETRY_SECONDS, 0);
}

static void a_block_binds_names_in_its_session_only_once_it_runs(void **state)
{
    struct session *session = open_session(*state);
    struct job *job = job_at(*state, RUN, session, JOB_QUEUED);

    assert_int_equal(session->context.version, 0);
    advance(job, JOB_RUNNING);
    assert_int_equal(session->context.version, 1);
    assert_string_equal(gate_context_unsent(&session->context).data, "part");

    job_step(job, (struct job_event){EVENT_RESULT, result_with(STATUS_KILLED), .session_ended = true},
             NOW_US);
    assert_string_equal(session->end_reason, "its sandbox was destroyed by a job that ended as \"killed\"");
    assert_string_equal(job->result->session.state, "ended");
}

static void extend_and_close_need_no_slot_and_only_a_pushed_close_waits_its_turn(void **state)
{
    struct session *session = open_session(*state);
    struct job *running = job_at(*state, RUN, session, JOB_RUNNING);
    struct job *extend = job_at(*state, "\"op\": \"extend\", \"lifetime\": 90", session, JOB_ADMITTING);

    assert_int_equal(step(extend, EVENT_ADMITTED), SEND_TAKEN | SEND_FINISH);
    assert_int_equal(session->deadline_us, NOW_US + 90 * US_PER_SECOND);
    advance(receive(*state, "\"op\": \"close\"", session, true), JOB_AWAITING_TURN);

    struct job *close = job_at(*state, "\"op\": \"close\"", session, JOB_FINISHING);
    assert_string_equal(close->result->session.state, "ended");

    struct session_places orphans = TAILQ_HEAD_INITIALIZER(orphans);
    session_retire(session, &orphans);
    assert_ptr_equal(TAILQ_FIRST(&orphans)->owner, running);
    assert_int_equal(((struct world *)*state)->worker->sessions, 0);
}

/* A block of that size, waiting for the gate. */
static struct job *block_of(struct world *world, const char *tenant, size_t size)
{
    struct tenant *usual = world->tenant;

    world->tenant = tenant_named(&world->core, tenant);
    world->tenant->settings = usual->settings;
    struct job *job = receive(world, RUN, NULL, false);
    world->tenant = usual;
    ((struct request *)job->request)->code.length = size;
    step(job, EVENT_ENTERED);
    ((struct request *)job->request)->code = bytes_of("part");
    return job;
}

static int fill_gate(struct world *world)
{
    int count = 0;

    for (struct job *job; (job = core_next_for_gate(&world->core)); count++)
        assert_int_equal(step(job, EVENT_GATE_FREE), SEND_ANALYZE);
    return count;
}

static void a_tenant_has_one_small_and_one_large_job_at_the_gate(void **state)
{
    struct job *large = block_of(*state, "t", MIB);
    struct job *next_large = block_of(*state, "t", MIB);
    struct job *small = block_of(*state, "t", 1);
    struct job *next_small = block_of(*state, "t", 1);

    assert_int_equal(fill_gate(*state), 2);
    give_verdict(small, ALLOWED);
    assert_int_equal(fill_gate(*state), 1);
    assert_int_equal(next_small->state, JOB_AT_GATE);
    give_verdict(large, ALLOWED);
    assert_int_equal(fill_gate(*state), 1);
    assert_int_equal(next_large->state, JOB_AT_GATE);
}

static void large_jobs_are_bounded_over_all_tenants_and_hold_up_no_small_one(void **state)
{
    for (char name[] = "a"; *name < 'a' + GATE_MAX_SMALL_JOBS + 1; ++*name)
        block_of(*state, name, GATE_MAX_SMALL_SIZE + 1);
    assert_int_equal(fill_gate(*state), GATE_MAX_LARGE_JOBS);
    for (char name[] = "a"; *name < 'a' + GATE_MAX_SMALL_JOBS + 1; ++*name)
        block_of(*state, name, GATE_MAX_SMALL_SIZE);
    assert_int_equal(fill_gate(*state), GATE_MAX_SMALL_JOBS);
}

static void jobs_that_shared_a_dead_analyzer_go_again_alone(void **state)
{
    struct job *jobs[] = {block_of(*state, "a", 1), block_of(*state, "b", MIB)};

    assert_int_equal(fill_gate(*state), 2);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_int_equal(job_step(jobs[i], (struct job_event){EVENT_GATE_LOST, .shared_gate = true}, NOW_US),
                         0);

    struct job *newcomer = block_of(*state, "c", 1);
    assert_int_equal(fill_gate(*state), 1);
    struct job *first = jobs[jobs[1]->state == JOB_AT_GATE];
    struct job *second = jobs[first == jobs[0]];
    step(first, EVENT_GATE_LOST);
    assert_true(first->rejected);
    assert_int_equal(fill_gate(*state), 1);
    assert_int_equal(give_verdict(second, ALLOWED), SEND_ADMIT);
    assert_false(second->rejected);
    assert_int_equal(fill_gate(*state), 1);
    assert_int_equal(newcomer->state, JOB_AT_GATE);
}

static void reject_after(struct job *job, int64_t claimed_us, int64_t passed_us)
{
    struct message *verdict = message_of(HEADER(verdict_message, .cpu_us = claimed_us), 1);

    job_step(job, (struct job_event){EVENT_VERDICT, .message = verdict}, NOW_US + passed_us);
    assert_true(job->rejected);
}

static void the_gate_is_charged_for_but_never_beyond_the_time_that_passed(void **state)
{
    const struct tenant *tenant = ((struct world *)*state)->tenant;

    reject_after(block_in(*state, JOB_AT_GATE), US_PER_SECOND / 4, US_PER_SECOND);
    assert_float_equal(tenant->cpu_seconds, 0.25, 0);
    reject_after(block_in(*state, JOB_AT_GATE), -US_PER_SECOND, US_PER_SECOND);
    assert_float_equal(tenant->cpu_seconds, 0.25, 0);
    reject_after(block_in(*state, JOB_AT_GATE), INT64_MAX, US_PER_SECOND / 2);
    assert_float_equal(tenant->cpu_seconds, 0.75, 0);
}

static void a_block_gets_no_time_at_the_gate_once_the_cpu_budget_is_spent(void **state)
{
    struct job *costly = block_in(*state, JOB_AT_GATE);
    struct job *next = block_in(*state, JOB_AWAITING_GATE);
    const int64_t cost_us = (int64_t)2 * US_PER_SECOND;

    reject_after(costly, cost_us, cost_us);
    assert_ptr_equal(core_next_for_gate(next->tenant->core), next);
    assert_int_equal(job_step(next, (struct job_event){.kind = EVENT_GATE_FREE}, NOW_US + cost_us),
                     SEND_REFUSAL);
    assert_int_equal(next->result->status, STATUS_THROTTLED);
}

static void an_analyzer_that_lacks_the_context_gets_all_of_it_once(void **state)
{
    const char *lacks = "{\"type\": \"verdict\", \"lacks_context\": true, \"allowed\": true}";
    struct session *session = open_session(*state);

    job_at(*state, RUN, session, JOB_DONE);
    gate_context_mark_sent(&session->context);
    job_at(*state, RUN, session, JOB_DONE);
    assert_string_equal(gate_context_unsent(&session->context).data, "part");

    struct job *job = job_at(*state, RUN, session, JOB_AT_GATE);
    job->needs_kept_context = true;
    assert_int_equal(give_verdict(job, lacks), 0);
    assert_string_equal(gate_context_unsent(&session->context).data, "partpart");
    advance(job, JOB_AT_GATE)->needs_kept_context = false;
    give_verdict(job, lacks);
    expect_recorded_as(job, STATUS_REJECTED, "GateFailure");
}

static void a_sessions_changes_are_capped_unless_one_replaces_them(void **state)
{
    struct session *session = open_session(*state);
    AUTO_FREE char *filler = xcalloc(1, MAX_CONTEXT_CHANGES_SIZE);

    gate_context_add(&session->context, (struct bytes){filler, MAX_CONTEXT_CHANGES_SIZE}, false);
    expect_recorded_as(job_at(*state, RUN, session, JOB_ADMITTING), STATUS_REJECTED, "GateFailure");

    struct job *job = job_at(*state, RUN, session, JOB_AT_GATE);
    give_verdict(job, "{\"type\": \"verdict\", \"allowed\": true, \"replaces_context\": true}");
    advance(job, JOB_RUNNING);
    assert_string_equal(session->context.changes.data, "part");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_in_every_state_does_what_is_expected_and_no_more),
        TEST(a_rejected_block_is_recorded_and_never_runs),
        TEST(any_doubt_about_the_verdict_rejects),
        TEST(a_verdict_on_any_text_but_the_runnable_one_rejects),
        TEST(cancelling_cannot_keep_a_rejection_out_of_the_record),
        TEST(only_python_uploads_visit_the_analyzer_and_compiled_ones_are_rejected),
        TEST(a_block_whose_profile_is_gone_is_refused_unrecorded),
        TEST(a_refusal_leaves_no_record_unless_the_admission_is_under_way),
        TEST(a_cancelled_job_is_recorded_and_its_first_ending_counts),
        TEST(a_stopped_job_leaves_the_queue_at_once_even_if_it_had_an_ending),
        TEST(a_running_job_is_interrupted_once_and_keeps_a_result_that_came_first),
        TEST(a_queued_block_is_throttled_once_the_cpu_budget_is_spent),
        TEST(a_job_is_deferred_once_the_answer_that_it_waits_for_has_come),
        TEST(a_close_that_cannot_be_recorded_still_ends_the_session),
        TEST(a_waiting_job_frees_its_slot_until_it_works_again),
        TEST(waiting_jobs_are_bounded_by_max_running),
        TEST(a_job_waits_for_memory_unless_its_tenant_runs_nothing),
        TEST(no_session_opens_while_memory_is_short),
        TEST(the_result_has_the_output_and_only_the_findings_for_the_client),
        TEST(a_session_opens_only_when_its_open_succeeds),
        TEST(a_block_binds_names_in_its_session_only_once_it_runs),
        TEST(extend_and_close_need_no_slot_and_only_a_pushed_close_waits_its_turn),
        TEST(a_tenant_has_one_small_and_one_large_job_at_the_gate),
        TEST(large_jobs_are_bounded_over_all_tenants_and_hold_up_no_small_one),
        TEST(jobs_that_shared_a_dead_analyzer_go_again_alone),
        TEST(the_gate_is_charged_for_but_never_beyond_the_time_that_passed),
        TEST(a_block_gets_no_time_at_the_gate_once_the_cpu_budget_is_spent),
        TEST(an_analyzer_that_lacks_the_context_gets_all_of_it_once),
        TEST(a_sessions_changes_are_capped_unless_one_replaces_them),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
