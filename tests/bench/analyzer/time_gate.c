/*
 * Takes the path of a rule set, and reads a JSON array of blocks on stdin. Each output line has the time to
 * parse them all, and to gate them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <tree_sitter/api.h>
#include <unistd.h>

#include "analyzer/gate.h"
#include "analyzer/rules/rule_set.h"
#include "common/clock.h"

enum {
    TURNS = 9
};

const TSLanguage *tree_sitter_python(void);

static void take_turn(const json_t *blocks, TSParser *parser, struct gate *gate)
{
    int64_t start_us = clock_monotonic_us();
    size_t index;
    json_t *block;

    json_array_foreach (blocks, index, block)
        ts_tree_delete(ts_parser_parse_string(parser, NULL, json_string_value(block),
                                              (uint32_t)json_string_length(block)));
    int64_t parsed_us = clock_monotonic_us();
    json_array_foreach (blocks, index, block) {
        struct gate_request request = {.code = {json_string_value(block), json_string_length(block)}};
        struct verdict verdict = gate_check(gate, &request);

        gate_verdict_release(&verdict);
    }
    printf("{\"parse_us\": %lld, \"gate_us\": %lld}\n", (long long)(parsed_us - start_us),
           (long long)(clock_monotonic_us() - parsed_us));
}

int main(int argc, char **argv)
{
    struct error err = {.message = "stdin holds no JSON"};
    AUTO_JSON json_t *blocks = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    AUTO_JSON json_t *set =
        blocks ? rule_set_read(argc > 1 ? argv[1] : LOCKGATE_SOURCE_DIR "/rules/default", &err) : NULL;
    AUTO_GATE struct gate *gate = set ? gate_new(set, &err) : NULL;

    if (!gate) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_FAILURE;
    }
    TSParser *parser = ts_parser_new();
    ts_parser_set_language(parser, tree_sitter_python());
    for (int turn = 0; turn < TURNS; turn++)
        take_turn(blocks, parser, gate);
    ts_parser_delete(parser);
    return EXIT_SUCCESS;
}
