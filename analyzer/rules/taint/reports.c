#include "analyzer/rules/taint/reports.h"

#include <sys/param.h>

struct sink_filter {
    const struct taint_run *run;
    const struct taint_sink *sink;
};

struct taint_sink *reports_sink_at(struct taint_run *run, struct taint_sink *sink, const struct node *call)
{
    if (sink->node)
        return sink;

    void **known = pair_map_slot(&run->pool->pairs, sink, call);
    if (!*known) {
        struct taint_sink *here = *known = POOL_NEW(run->pool, struct taint_sink);

        *here = *sink;
        here->node = call;
        here->span = here->shown = node_span(call);
    }
    return *known;
}

static struct origin *if_it_counts(struct taint_pool *pool, struct origin *origin, const void *context)
{
    const struct sink_filter *filter = context;
    const struct taint_run *run = filter->run;

    (void)pool;
    if (origin_is(origin, ORIGIN_SOURCE) && run->rule->options.unifies)
        return captures_agree(run->program->search, origin->source->captures, filter->sink->captures) ? origin
                                                                                                      : NULL;
    return origin_is(origin, ORIGIN_SOURCE) || origin_is(origin, ORIGIN_INPUT) ? origin : NULL;
}

/* Sources with other labels lend the message the metavariables that this one lacks. */
static const struct capture *gather_captures(struct taint_run *run, const struct origin *origin,
                                             const struct value *value)
{
    const struct capture *captures = origin->source->captures;

    unit_spend(run->unit, value->taint_count);
    FOR_TAINTS(other, value)
    if (other->origin->kind == ORIGIN_SOURCE && other->origin->form.label != origin->form.label)
        captures = captures_merge(run->program->search, captures, other->origin->source->captures);
    return captures;
}

/* A condition on several labels gives one finding for them all. */
static void report_sources(struct taint_run *run, struct taint_sink *sink, const struct value *value)
{
    label_set present = value_labels(value);
    label_set wanted = label_condition_wants(sink->condition) & present;
    bool is_one_finding = !run->rule->options.points_at_source && !powerof2(wanted);

    if (!present || !label_condition_holds(sink->condition, present))
        return;
    wanted = wanted ? wanted : present;
    FOR_TAINTS(taint, value)
    {
        const struct origin *origin = taint->origin;

        if (origin->kind != ORIGIN_SOURCE || !(wanted & label_bit(origin->form.label)) ||
            (is_one_finding && sink->is_reported) || !pair_map_add(&run->pool->pairs, sink, origin))
            continue;
        unit_spend(run->unit, sizeof(struct taint_report));
        *ARENA_APPEND(run->pool->arena, &run->reports) =
            (struct taint_report){sink, *taint, gather_captures(run, origin, value)};
        sink->is_reported = true;
    }
}

void reports_reach(struct taint_run *run, struct taint_sink *sink, const struct value *value)
{
    struct definition *function = run->frame->function;

    if (!value || !value->has_data)
        return;
    value =
        value_change(run->pool, value_data(run->pool, value), if_it_counts, &(struct sink_filter){run, sink});
    report_sources(run, sink, value);
    if (!value_has_kind(value, ORIGIN_INPUT))
        return;

    void **known = pair_map_slot(&run->pool->pairs, function, sink);
    if (!*known) {
        struct pending_sink *made = *known = POOL_NEW(run->pool, struct pending_sink);

        made->sink = sink;
        *ARENA_APPEND(run->pool->arena, &function->summary.sinks) = made;
    }
    summary_add(run, &((struct pending_sink *)*known)->value, value);
}

static void append_steps(struct unit *unit, struct trace *trace, const struct path_step *path)
{
    if (!path)
        return;
    append_steps(unit, trace, path->previous);
    *ARENA_APPEND(unit->arena, trace) = path_describe(unit, path);
}

static struct trace make_trace(struct taint_run *run, const struct taint_report *report)
{
    const struct taint_sink *sink = report->sink;
    struct trace trace = {0};

    append_steps(run->unit, &trace,
                 path_add(run->pool, report->taint.path, (struct path_step){.node = sink->node}));
    if (sink->remembered)
        append_steps(run->unit, &trace, &(struct path_step){.remembered = sink->remembered});
    return trace;
}

static bool is_inside_reported(struct taint_run *run, const struct taint_sink *sink)
{
    while ((sink = sink->outer) && unit_spend(run->unit, 1))
        if (sink->is_reported)
            return true;
    return false;
}

static void add_hit(struct taint_run *run, const struct taint_report *report)
{
    struct search *search = run->program->search;
    const struct rule *rule = run->rule->rule;
    const struct taint_source *source = report->taint.origin->source;
    const struct taint_sink *sink = report->sink;
    bool at_source = run->rule->options.points_at_source && !source->id;
    struct span span = at_source ? source->span : sink->shown;
    const char *message = captures_fill(search,
                                        at_source ? captures_merge(search, report->captures, sink->captures)
                                                  : captures_merge(search, sink->captures, report->captures),
                                        rule->message);
    AUTO_FREE char *identity = xasprintf("%u %u %s", span.start, span.end, message);

    if (!unit_spend(run->unit, strlen(identity)) ||
        !pair_map_add(&run->pool->pairs, rule, program_intern(run->program, identity)))
        return;

    struct hit *hit = hits_add(run->program->hits, run->unit, rule, span);
    hit->message = message;
    hit->trace = make_trace(run, report);
}

void reports_add_hits(struct taint_run *run)
{
    FOR_EACH (report, run->reports)
        if (!run->unit->fault && !is_inside_reported(run, report->sink))
            add_hit(run, report);
}
