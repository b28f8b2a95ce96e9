#include "analyzer/python/names/references.h"

bool attribute_exposes_all(const char *attribute)
{
    return string_in(attribute, WORDS("__dict__", "__getattribute__", "__getattr__", "__getstate__"));
}

void references_report(struct resolver *resolver, enum reference_kind kind, const char *name,
                       struct node *node)
{
    resolver->on_reference(resolver->context, &(struct reference){kind, name, CERTAINTY_SURE, node, false});
}

void references_report_attribute(struct resolver *resolver, const char *attribute, struct node *near)
{
    references_report(resolver, REFERENCE_ATTRIBUTE, attribute, near);
    resolver->is_reflective = resolver->is_reflective || attribute_exposes_all(attribute);
}

void references_read(struct resolver *resolver, struct cell *object, const char *attribute,
                     struct cell *result, struct node *near)
{
    struct flow *flow = &resolver->flow;

    references_report_attribute(resolver, attribute, near);
    resolver->names_attributes_by_text = true;
    result->is_reference = true;
    flow_give(flow, result, qualified_name_guess(&flow->names, attribute));
    if (object)
        flow_connect(flow, object, result, attribute);
}

struct cell *references_read_path(struct resolver *resolver, struct cell *object, struct bytes path,
                                  struct node *near)
{
    struct flow *flow = &resolver->flow;
    const char *end = path.data + path.length;

    for (const char *at = path.data; at < end && unit_step(flow->scopes.unit);) {
        const char *dot = memchr(at, '.', (size_t)(end - at));
        struct bytes part = {at, (size_t)((dot ? dot : end) - at)};
        struct cell *next = flow_extra_cell(flow, near);

        references_read(resolver, object, interner_add(&flow->scopes.unit->strings, part), next, near);
        object = next;
        at += part.length + 1;
    }
    return object;
}
