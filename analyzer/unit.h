/*
 * One piece of Python on its way through the gate: a block, or an uploaded file. Each stage adds to it.
 *
 *     syntax/source   bytes -> the text that will run
 *     syntax/lexer    text -> tokens, as CPython's tokenizer cuts them
 *     syntax/parser   tokens -> a plain rendering -> tree-sitter -> nodes
 *     names/          nodes -> scopes -> what each expression may stand for
 *     rules/match     that, and the rules -> findings
 */
#pragma once

#include "analyzer/pool.h"
#include "analyzer/python/syntax/source.h"

/* What a whole request may cost. Past any of these it is rejected. */
enum {
    UNIT_MAX_BYTES = 16 * 1024 * 1024,
    UNIT_MAX_TOKENS = 1200000,
    UNIT_MAX_CPU_SECONDS = 8
};

struct allowance {
    size_t tokens;
    int64_t cpu_deadline_us; /* 0 until the clock is first read */
    unsigned steps;
};

enum fault {
    FAULT_NONE,
    FAULT_SYNTAX, /* not Python, or not Python that can be read safely */
    FAULT_LIMIT,
};

struct unit {
    const char *file; /* NULL for the block */
    struct pool *pool;
    struct allowance *allowance;
    struct source source;

    struct token *tokens; /* the last is TOKEN_END */
    size_t token_count;

    struct TSTree *tree;
    uint32_t *token_at; /* for each byte that tree-sitter read, the index of its token */
    struct node *nodes; /* each before its children */
    size_t node_count;

    enum fault fault;
    size_t fault_offset; /* in source.text */
    struct error fault_cause;
};

/* Records why the unit cannot be judged, unless an earlier fault stands. */
void unit_set_fault(struct unit *unit, enum fault fault, size_t offset, const char *format, ...)
    PRINTF_LIKE(4);
#define unit_syntax_error(unit, ...) (unit_set_fault(unit, FAULT_SYNTAX, __VA_ARGS__), error_result())
#define unit_past_limit(unit, ...) (unit_set_fault(unit, FAULT_LIMIT, __VA_ARGS__), error_result())

/* Counts a small piece of work. False once the unit has a fault, which running out of time is. */
bool unit_step(struct unit *unit);
/* The same for a large piece. */
bool unit_check_clock(struct unit *unit);
void unit_release(struct unit *unit);
