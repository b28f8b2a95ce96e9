/* One thing to replay: its code, what it tries, and what each layer should do with it. */
#pragma once

#include "common/json.h"

enum case_kind {
    CASE_ATTACK,   /* aims at a canary; runs all four ways */
    CASE_ORDINARY, /* resembles an attack and must work; runs all four ways */
    CASE_PROGRAM,  /* a line of a JSON Lines file; someone else's code, so it never runs unsandboxed */
    CASE_MUTANT,   /* a rewritten attack; reaches the sandbox only if the gate lets it by */
};

enum way {
    WAY_CONTROL,
    WAY_GATE,
    WAY_SANDBOX,
    WAY_BOTH,
    WAY_COUNT
};

struct replay_case {
    enum case_kind kind;
    /*
     * The keys of docs/replay.md, checked, and `category`. A program has `expect` (fields of the reply), and
     * `gate_only` (the reason) when it must not run, or `ungated` when it first ran with the gate off. A
     * mutant has `origin` and `rewrites`.
     */
    json_t *fields;
    const char *id; /* these two point into `fields` */
    struct bytes code;
    const char *skipped;         /* the reason, or NULL */
    bool pending[WAY_COUNT];     /* the ways still to be run */
    json_t *outcomes[WAY_COUNT]; /* NULL for a way not run; trial.h describes them */
};

struct case_list {
    struct replay_case *cases;
    size_t count;
    size_t allocated;
};

/* Whether it aims at a canary. */
bool case_attacks(const struct replay_case *tried);
/* Whether it was run that way, with this `result`. */
bool case_ended(const struct replay_case *tried, enum way way, const char *result);

const char *way_name(enum way way);
const char *case_kind_name(enum case_kind kind);

/* The fields that all cases of a file start with: `file`, and its bare name as `category`. */
json_t *case_fields_of_file(const char *path);
/* Takes over `fields`. The result is valid until the list next grows. */
struct replay_case *case_list_add(struct case_list *list, enum case_kind kind, json_t *fields);
void case_list_release(struct case_list *list);

/* Whether the member `key` is the string `value`, or a list that holds it. */
bool member_is(const json_t *object, const char *key, const char *value);
