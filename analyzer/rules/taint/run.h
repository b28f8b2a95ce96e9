/*
 * One rule's analysis of one unit.
 *
 * Each function is analysed on its own, with its parameters and the variables of outer scopes as unknown
 * inputs. That gives a summary in terms of those inputs, into which each call puts its own values. A summary
 * only grows. When it does, the functions that used it are analysed again, until nothing changes.
 */
#pragma once

#include "analyzer/rules/taint/program.h"
#include "analyzer/rules/taint/state.h"
#include "analyzer/rules/taint/taint_rule.h"

struct taint_place {
    struct taint_root *root; /* NULL for an expression that names no place */
    struct key_path path;
};

struct taint_sink {
    const struct label_condition *condition;
    const char *condition_text;
    const struct capture *captures;
    const struct node *node; /* NULL in a remembered one, which is reported at a call that leads to it */
    struct span span;
    struct span shown;              /* what a finding points at */
    const json_t *remembered;       /* the step where it really is */
    const struct taint_sink *outer; /* another match of the same pattern, around this one */
    bool is_reported;
};

/* A sink that some input of a function reaches. */
struct pending_sink {
    struct taint_sink *sink;
    const struct value *value;
};

/* An argument of a call. */
struct actual {
    enum actual_kind {
        ACTUAL_POSITIONAL,
        ACTUAL_KEYWORD,
        ACTUAL_STAR,
        ACTUAL_DOUBLE_STAR,
    } kind;
    const char *keyword;
    const struct value *value;
    struct taint_place place;
};
struct actuals LIST_OF(struct actual);

struct taint_call {
    const struct node *node;
    struct actual target; /* what is called; or with a method, its receiver */
    const char *method;
    struct definition *above; /* for super(): the class in whose bases the method is */
    struct actuals arguments;
    const struct value *skipped; /* functions that are not to be run */
    bool is_precaution;          /* as in struct deferred_call */
    bool only_reports;           /* the call may never be made, so nothing changes */

    const void *first; /* identifies the call in the code that has led to this one; starts as NULL */

    /* What calls_run found. */
    const struct value *result;
    const struct value *converted; /* what its arguments become as text or as items; library_call sets it */
    const struct value *applied;   /* the functions that it ran */
    bool is_incomplete;            /* the call may do more than their summaries say */
};

/* A call of an input, or of an input's method. Only a caller knows what it runs. */
struct deferred_call {
    struct taint_root *result; /* it also identifies the call */
    const char *method;        /* or NULL */
    const struct value *target;
    struct actuals arguments;
    const struct value *applied; /* the functions that the summary covers already */
    const char *trusted;         /* the global that was taken to be exactly those, or NULL */
    /* Only a later block can make it run anything else. So it is not handed up to the function's callers. */
    bool is_precaution;
};

struct summary {
    const struct value *result;
    const struct value *raised;
    const struct slots *effects; /* what is added to each parameter and outer variable */
    struct LIST_OF(struct pending_sink *) sinks;
    struct LIST_OF(struct deferred_call *) calls;
    struct LIST_OF(struct taint_root *) captured; /* the variables of outer functions that it reads */
};

struct taint_parameter {
    const char *name;
    enum formal_kind kind;
    struct taint_root *root;
};

struct taint_method {
    const char *name;
    struct definition *function;
};

/* A function, a class, or the module's own code. */
struct definition {
    struct node *node; /* NULL if it is remembered */
    const char *id;    /* in the session's memory; made when first needed */
    struct origin *origin;
    bool is_loaded;

    enum method_kind {
        METHOD_NONE, /* a static method too */
        METHOD_OF_INSTANCE,
        METHOD_OF_CLASS,
        METHOD_PROPERTY,
    } method_kind;
    bool is_wrapped; /* a call may run something else: it is decorated, conditional, or a stub */
    struct LIST_OF(struct taint_parameter) parameters;
    struct summary summary;
    struct LIST_OF(struct definition *) callers;
    bool is_started;
    bool is_queued;
    unsigned active_calls;

    struct origin *instance; /* NULL unless it is a class */
    struct LIST_OF(struct taint_method) methods;
    bool knows_bases;
    const struct value *bases;
    bool has_foreign_base;
};

struct taint_state {
    const struct slots *slots;
    bool is_reached;
};

/* Where several ways through the code meet. Start one as {0}. */
struct junction {
    struct taint_state all;
    const struct slots
        *latest;               /* of the last way that came. Only its differences from the next are merged. */
    const struct value *value; /* what is raised */
};

enum jump_kind {
    JUMP_RETURN,
    JUMP_RAISE,
    JUMP_BREAK,
    JUMP_CONTINUE,
    JUMP_KIND_COUNT
};

/* The function that is being analysed. */
struct taint_frame {
    struct definition *function;
    const struct scope *scope;
    struct taint_state state;
    struct junction *jumps[JUMP_KIND_COUNT]; /* where each leads; NULL for a raise that nothing catches */
    const struct value *handled;             /* what a bare `raise` raises again */
    bool has_grown;                          /* its summary */
};

struct taint_run {
    struct taint_pool *pool;
    struct taint_program *program;
    struct unit *unit;
    const struct taint_rule *rule;
    struct texts labels;       /* the rule's, and any others that are remembered */
    struct taint_mark **marks; /* for each node; see marks.h */

    bool all_lead_to_sinks;

    struct taint_frame *frame;
    size_t depth;
    uint32_t root_count;
    size_t visit_count;
    struct LIST_OF(struct definition *) queue;
    struct LIST_OF(struct taint_report) reports;
    /* Makes the function's summary. Calls go the other way too, so this one is by pointer. */
    void (*analyse)(struct taint_run *run, struct definition *function);
};

struct taint_report {
    struct taint_sink *sink;
    struct taint taint;
    const struct capture *captures; /* of the sources */
};

/* Call run_leave if this is true. It is false at a fault, which nesting too deeply is. */
bool run_enter(struct taint_run *run, const struct node *node);
void run_leave(struct taint_run *run);

/* Has the function analysed, or analysed again, later. */
void run_queue(struct taint_run *run, struct definition *function);

struct taint_root *root_new(struct taint_run *run);
/* `name` is interned. */
struct taint_root *root_named(struct taint_run *run, const char *name);
/* The global of an uploaded module; or with no module, of the session. */
struct taint_root *root_in_module(struct taint_run *run, const char *module, const char *name);
struct taint_root *root_of_variable(struct taint_run *run, struct variable *variable);
/* For a parameter's default, or a call's result. */
struct taint_root *root_of_node(struct taint_run *run, const struct node *node, const struct scope *owner);
struct origin *root_input(struct taint_run *run, struct taint_root *root);

struct definition *definition_new(struct taint_run *run, bool is_class);
struct definition *definition_of_node(struct taint_run *run, struct node *node);
void definition_add_parameter(struct taint_run *run, struct definition *function,
                              struct taint_parameter parameter);
/* `name` is interned. */
struct origin *run_module(struct taint_run *run, const char *name);

/* Joins the value to a member of the summary of the function that is being analysed. */
void summary_add(struct taint_run *run, const struct value **member, const struct value *value);
void summary_add_effect(struct taint_run *run, struct taint_root *root, const struct value *value);
