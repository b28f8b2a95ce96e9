/* A byte that chooses the operators, then two patterns and a block, with a NUL between. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/gate.h"
#include "common/clock.h"

enum {
    /* Steps bound the time too, but at a fuzzer's pace that would take most of a run. */
    GIVE_UP_US = 200 * 1000
};

enum combination {
    ALONE,
    NEGATED,
    NESTED,
    COMPARED,
    AS_REGEX,
    AS_TAINT,
    COMBINATION_COUNT
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct bytes take_part(struct bytes *input)
{
    struct bytes part = {input->data, strnlen(input->data, input->length)};
    size_t taken = part.length + (part.length < input->length);

    *input = (struct bytes){input->data + taken, input->length - taken};
    return part;
}

/* Takes over `rule`. */
static void check(json_t *rule, struct bytes code)
{
    json_object_update_new(
        rule, json_pack("{ss ss ss}", "id", "rule", "action", "warn", "message", "$X value($Y) $...Z"));

    struct error err = {0};
    AUTO_JSON json_t *set = json_pack("{s[o]}", "rules", rule);
    AUTO_GATE struct gate *gate = gate_new(set, &err);
    if (!gate && !*err.message)
        abort();
    if (!gate)
        return;

    AUTO_VERDICT struct verdict verdict =
        gate_check(gate, &(struct gate_request){.code = code,
                                                .in_session = code.length % 2,
                                                .give_up_at_us = clock_monotonic_us() + GIVE_UP_US});
    FOR_EACH (finding, verdict.findings) {
        bool is_fault = strcmp(finding->rule, "rule") != 0;

        if (is_fault ? verdict.allowed : finding->end_line < finding->line)
            abort();
    }
}

static json_t *combine(size_t choice, json_t *first, json_t *second)
{
    switch (choice % COMBINATION_COUNT) {
    case ALONE:
        return json_pack("{sO s{sb sb sb}}", "pattern", first, "options", "symbolic_propagation", true,
                         "symmetric_eq", true, "commutative_boolop", true);
    case NEGATED:
        return json_pack("{s[{s[{sO} {sO}]} {sO} {sO}]}", "patterns", "pattern-either", "pattern", first,
                         "pattern", second, "pattern-not", second, "pattern-not-inside", first);
    case NESTED:
        return json_pack("{s[{sO} {s{ss sO}} {s[s]}]}", "patterns", "pattern-inside", first,
                         "metavariable-pattern", "metavariable", "$X", "pattern", second,
                         "focus-metavariable", "$X");
    case COMPARED:
        return json_pack("{s[{sO} {s{sO}}]}", "patterns", "pattern", first, "metavariable-comparison",
                         "comparison", second);
    case AS_REGEX:
        return json_pack("{s[{sO} {s{ss sO}}]}", "patterns", "pattern", first, "metavariable-pattern",
                         "metavariable", "$X", "pattern-regex", second);
    default:
        return json_pack("{ss s[{sO}] s[{sO}]}", "mode", "taint", "pattern-sources", "pattern", second,
                         "pattern-sinks", "pattern", first);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    struct bytes code = {(const char *)data + 1, size - 1};
    AUTO_JSON json_t *first = json_text(take_part(&code));
    AUTO_JSON json_t *second = json_text(take_part(&code));
    check(combine(*data, first, second), code);
    return 0;
}
