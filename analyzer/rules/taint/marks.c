#include "analyzer/rules/taint/marks.h"

#include "analyzer/rules/taint/places.h"
#include "analyzer/rules/taint/reports.h"

enum {
    /* Of the search for the functions that lead to a sink. After that, all are taken to. */
    MAX_PASSES = 8
};

/* Its address is a key in the pool's map. */
static const char sink_way_key;

/* In the order in which they apply. */
enum mark_kind {
    MARK_TO,
    MARK_SOURCE,
    MARK_SANITIZER,
    MARK_FROM,
    MARK_SINK,
    MARK_KIND_COUNT
};

/* What the nodes of one match share. */
struct marked_match {
    const struct taint_spec *spec;
    struct span span;
    const struct value *value; /* a source's; or what a propagator has carried */
    struct taint_sink *sink;
    struct node *to;
};

struct taint_mark {
    enum mark_kind kind;
    unsigned kinds; /* a bit for its own kind, and for those that follow in the list */
    struct marked_match *match;
    struct taint_mark *next;
};

static bool is_same_span(struct span a, struct span b)
{
    return a.start == b.start && a.end == b.end;
}

static bool is_within(struct span inner, struct span outer)
{
    return inner.start >= outer.start && inner.end <= outer.end;
}

static struct taint_mark *marks_of(const struct taint_run *run, const struct node *node)
{
    return run->marks ? run->marks[node - run->unit->nodes] : NULL;
}

static void add_mark(struct taint_run *run, const struct node *node, enum mark_kind kind,
                     struct marked_match *match)
{
    struct taint_mark *next = marks_of(run, node);
    struct taint_mark *mark = POOL_NEW(run->pool, struct taint_mark);

    *mark = (struct taint_mark){kind, 1U << kind | (next ? next->kinds : 0), match, next};
    run->marks[node - run->unit->nodes] = mark;
}

/* The first node that starts at or after the offset. */
static struct node *node_from(const struct unit *unit, uint32_t offset)
{
    size_t low = 1;
    size_t high = unit->node_count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (unit->nodes[middle].first->start < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return unit->nodes + low;
}

/* A match of one of these stands for the expressions in it. */
static bool has_no_value(const struct node *node)
{
    return node->kind >= NODE_AS && node->kind != NODE_SLICE;
}

static void mark_span(struct taint_run *run, struct span span, bool is_exact, enum mark_kind kind,
                      struct marked_match *match)
{
    const struct node *end = run->unit->nodes + run->unit->node_count;
    const struct token *covered = NULL; /* the last token of the last node that was marked */

    for (const struct node *node = node_from(run->unit, span.start);
         node < end && node->first->start < span.end && unit_spend(run->unit, 1); node++) {
        if (has_no_value(node) || !is_within(node_span(node), span) ||
            (is_exact && covered && node->first <= covered))
            continue;
        add_mark(run, node, kind, match);
        covered = node->last;
    }
}

static struct marked_match *mark_match(struct taint_run *run, struct spec_match found)
{
    struct marked_match *match = POOL_NEW(run->pool, struct marked_match);

    *match = (struct marked_match){.spec = found.spec, .span = found.match->span};
    return match;
}

static const struct node *node_of(const struct taint_run *run, const struct match *match)
{
    const struct node *first = match->node ? match->node : node_from(run->unit, match->span.start);

    return first < run->unit->nodes + run->unit->node_count ? first : run->unit->nodes;
}

static void place_source(struct taint_run *run, struct spec_match found)
{
    struct taint_pool *pool = run->pool;
    struct marked_match *match = mark_match(run, found);
    struct taint_source *source = POOL_NEW(pool, struct taint_source);
    struct origin *origin = origin_new(pool, (struct origin){.kind = ORIGIN_SOURCE, .source = source});

    *source = (struct taint_source){.span = match->span, .captures = found.match->captures};
    origin->form.label = found.spec->label;
    match->value =
        value_of(pool, origin, path_add(pool, NULL, (struct path_step){.node = node_of(run, found.match)}));
    mark_span(run, match->span, found.spec->is_exact, MARK_SOURCE, match);
}

/* `previous` is the last sink of the same pattern, or NULL. Returns the new last one. */
static const struct taint_sink *place_sink(struct taint_run *run, struct spec_match found,
                                           const struct taint_sink *previous)
{
    const struct taint_spec *spec = found.spec;
    const struct node *node = node_of(run, found.match);
    const struct taint_sink *outer = previous;

    while (outer && !is_within(found.match->span, outer->span))
        outer = outer->outer;
    if (outer && is_same_span(outer->span, found.match->span))
        outer = outer->outer;
    /* As in Semgrep, the outermost match is the sink. But a call inside it is made whatever becomes of that.
     */
    if (outer && spec->is_exact && node->kind != NODE_CALL && !has_no_value(outer->node))
        return previous;

    struct marked_match *match = mark_match(run, found);
    match->sink = POOL_NEW(run->pool, struct taint_sink);
    *match->sink = (struct taint_sink){.condition = spec->condition,
                                       .condition_text = spec->condition_text,
                                       .captures = found.match->captures,
                                       .node = node,
                                       .span = match->span,
                                       .shown = match_reported_span(found.match),
                                       .outer = spec->is_exact || spec->has_focus ? outer : NULL};
    mark_span(run, match->span, spec->is_exact, MARK_SINK, match);
    return match->sink;
}

static bool is_source_or_sink(const struct taint_run *run, const struct match *match)
{
    for (const struct taint_mark *mark = match->node ? marks_of(run, match->node) : NULL; mark;
         mark = mark->next)
        if ((mark->kind == MARK_SOURCE || mark->kind == MARK_SINK) &&
            is_same_span(mark->match->span, match->span))
            return true;
    return false;
}

static void place_propagator(struct taint_run *run, struct spec_match found)
{
    const struct capture *from = capture_find(found.match->captures, found.spec->from);
    const struct capture *to = capture_find(found.match->captures, found.spec->to);

    if (!from || !to || !from->first || !to->first)
        return;

    struct marked_match *match = mark_match(run, found);
    const struct node *callee = to->first->parent->kind == NODE_ATTRIBUTE ? to->first->parent : to->first;
    match->to = to->first;
    mark_span(run, from->span, true, MARK_FROM, match);
    mark_span(run, to->span, true, MARK_TO, match);
    /* A call's arguments are worked out after its function and its receiver. */
    if (callee->parent->kind == NODE_CALL && callee->parent->child == callee)
        add_mark(run, callee->parent, MARK_TO, match);
}

void marks_place(struct taint_run *run, const struct spec_matches *found)
{
    const struct taint_sink *previous = NULL;

    run->marks = arena_allocate(run->pool->arena, run->unit->node_count * sizeof(struct taint_mark *));
    FOR_EACH (source, found[TAINT_SOURCE])
        place_source(run, *source);
    FOR_EACH (sink, found[TAINT_SINK])
        previous = place_sink(run, *sink, previous && sink[-1].spec == sink->spec ? previous : NULL);
    FOR_EACH (sanitizer, found[TAINT_SANITIZER])
        if (!sanitizer->spec->is_not_conflicting || !is_source_or_sink(run, sanitizer->match))
            mark_span(run, sanitizer->match->span, sanitizer->spec->is_exact, MARK_SANITIZER,
                      mark_match(run, *sanitizer));
    FOR_EACH (propagator, found[TAINT_PROPAGATOR])
        place_propagator(run, *propagator);
}

/* The state of one node while its marks apply. */
struct marked_node {
    struct node *node;
    const struct value *value;
    const struct value *operands;
    bool is_target;
};

static bool is_whole_match(const struct marked_node *marked, const struct marked_match *match)
{
    return is_same_span(node_span(marked->node), match->span);
}

/* What an input will bring is not known yet. Any label that the condition asks for is taken to satisfy it. */
static const struct value *label_inputs(struct taint_run *run, const struct value *value,
                                        const struct taint_spec *spec)
{
    return value_relabelled(run->pool, value_select(run->pool, value, 1U << ORIGIN_INPUT),
                            spec->label == LABEL_NONE ? LABELS_ALL : label_condition_wants(spec->condition),
                            spec->label);
}

static void apply_source(struct taint_run *run, struct marked_node *marked, const struct marked_match *match)
{
    const struct taint_spec *spec = match->spec;
    const struct value *added = match->value;
    bool has_effect = spec->has_side_effect && is_whole_match(marked, match);

    if (spec->condition) {
        const struct value *met =
            value_mix_in(run->pool, value_mixed(run->pool, marked->value), marked->operands);

        added =
            label_condition_holds(spec->condition, value_labels(met)) ? added : label_inputs(run, met, spec);
    }
    if (has_effect && !marked->is_target)
        place_add(run, place_of(run, marked->node), added);
    if (marked->is_target ? has_effect : !spec->has_only_side_effect)
        marked->value = value_join(run->pool, marked->value, added);
}

static void apply_sanitizer(struct taint_run *run, struct marked_node *marked,
                            const struct marked_match *match)
{
    bool has_effect = match->spec->has_side_effect && is_whole_match(marked, match);

    if (has_effect && !marked->is_target)
        place_clean(run, place_of(run, marked->node));
    if (has_effect || !marked->is_target)
        marked->value = value_code(run->pool, marked->value);
    marked->operands = NULL;
}

static void apply_propagator(struct taint_run *run, const struct marked_node *marked,
                             struct marked_match *match)
{
    struct taint_pool *pool = run->pool;
    const struct taint_spec *spec = match->spec;
    const struct value *carried = value_mixed(pool, marked->value);

    if (!label_condition_holds(spec->condition, value_labels(carried)))
        carried = label_inputs(run, carried, spec);
    else if (spec->label != LABEL_NONE)
        carried = value_join(pool, value_relabelled(pool, carried, spec->replaced, spec->label),
                             value_relabelled(pool, carried, ~spec->replaced, LABEL_NONE));
    carried = value_through(pool, carried, match->to);
    match->value = value_join(pool, match->value, carried);
    if (spec->has_side_effect && !(match->to->flags & NODE_IS_UNREAD))
        place_add(run, place_of(run, match->to), carried);
}

static void receive(struct taint_run *run, struct marked_node *marked, const struct marked_match *propagator)
{
    marked->value = value_join(run->pool, marked->value, propagator->value);
    if (marked->node->kind == NODE_CALL)
        marked->operands = value_join(run->pool, marked->operands, propagator->value);
}

static void apply_sink(struct taint_run *run, const struct marked_node *marked,
                       const struct marked_match *match)
{
    bool is_operation = !match->spec->has_focus && is_whole_match(marked, match);
    const struct value *value = marked->is_target && marked->node->kind == NODE_NAME ? NULL : marked->value;

    if (is_operation && marked->node->kind == NODE_CALL)
        value = marked->operands;
    else if (is_operation || marked->is_target)
        value = value_mix_in(run->pool, value_mixed(run->pool, marked->operands), value);
    reports_reach(run, match->sink, value);
}

static void apply_mark(struct taint_run *run, struct marked_node *marked, const struct taint_mark *mark)
{
    if (mark->kind == MARK_TO)
        receive(run, marked, mark->match);
    else if (mark->kind == MARK_SOURCE)
        apply_source(run, marked, mark->match);
    else if (mark->kind == MARK_SANITIZER)
        apply_sanitizer(run, marked, mark->match);
    else if (mark->kind == MARK_FROM)
        apply_propagator(run, marked, mark->match);
    else
        apply_sink(run, marked, mark->match);
}

static const struct value *apply_marks(struct taint_run *run, struct marked_node marked)
{
    const struct taint_mark *first = marks_of(run, marked.node);

    for (enum mark_kind kind = 0; first && kind < MARK_KIND_COUNT; kind++)
        for (const struct taint_mark *mark = first;
             mark && (mark->kinds & 1U << kind) && unit_spend(run->unit, 1); mark = mark->next)
            if (mark->kind == kind)
                apply_mark(run, &marked, mark);
    return marked.value;
}

const struct value *marks_apply(struct taint_run *run, struct node *node, const struct value *value,
                                const struct value *operands)
{
    return apply_marks(run, (struct marked_node){node, value, operands, false});
}

const struct value *marks_apply_to_target(struct taint_run *run, struct node *node, const struct value *value,
                                          const struct value *operands)
{
    return apply_marks(run, (struct marked_node){node, value, operands, true});
}

bool marks_describe_call(const struct taint_run *run, const struct node *call)
{
    const struct taint_mark *first = marks_of(run, call);

    return first && (first->kinds & (1U << MARK_TO | 1U << MARK_SINK));
}

/* Notes the name by which other code would call the function. Returns whether that is new. */
static bool note_name(struct taint_run *run, const struct node *function)
{
    const struct node *class = program_class_of(function);
    const struct node *named = function->kind == NODE_LAMBDA ? function->parent : function;

    if (class && starts_with(bytes_of(program_last_name(named->child)), "__"))
        named = class;
    return pair_map_add(&run->pool->pairs, &sink_way_key, program_last_name(named->child));
}

/* One pass from the end, so that a function comes after its body. Returns whether it found another name. */
static bool extend_ways_to_sinks(struct taint_run *run)
{
    struct pair_map *pairs = &run->pool->pairs;
    const struct unit *unit = run->unit;
    bool has_grown = false;

    unit_spend(run->unit, unit->node_count);
    for (const struct node *node = unit->nodes + unit->node_count - 1; node > unit->nodes; node--) {
        const struct taint_mark *mark = marks_of(run, node);
        bool leads = mark && (mark->kinds & 1U << MARK_SINK);

        if (node->kind == NODE_NAME && node->parent->kind != NODE_FUNCTION)
            leads = leads || pair_map_get(pairs, &sink_way_key, node->first->word);
        if ((node->kind == NODE_FUNCTION || node->kind == NODE_LAMBDA) &&
            pair_map_get(pairs, &sink_way_key, node_last_child(node)->scope)) {
            has_grown |= note_name(run, node);
            leads = true;
        }
        if (leads)
            pair_map_add(pairs, &sink_way_key, program_owner_of(node->scope));
    }
    return has_grown;
}

bool marks_lead_to_sink(struct taint_run *run, const struct node *function)
{
    if (pair_map_add(&run->pool->pairs, &sink_way_key, run))
        for (size_t pass = 0; extend_ways_to_sinks(run) && !run->all_lead_to_sinks; pass++)
            run->all_lead_to_sinks = pass == MAX_PASSES;
    return run->all_lead_to_sinks ||
           pair_map_get(&run->pool->pairs, &sink_way_key, node_last_child(function)->scope);
}
