/* One thing to replay: its code, what it tries, and what each layer should do with it. */
#pragma once

#include "protocol/field.h"
#include "replay/corpus/effect.h"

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

enum trial_result {
    TRIAL_NONE,
    TRIAL_REJECTED, /* these two at the gate alone */
    TRIAL_ALLOWED,
    TRIAL_SUCCEEDED, /* these two for an attack */
    TRIAL_BLOCKED,
    TRIAL_PASSED, /* these two for other code */
    TRIAL_FAILED,
    TRIAL_UNSEEN, /* the judge cannot observe that effect on this back end */
    TRIAL_ERROR,  /* the trial itself could not be held */
};

/* As reports spell them. NULL-ended. */
extern const char *const case_kind_names[];
extern const char *const way_names[];
extern const char *const trial_result_names[];

struct replay_case {
    enum case_kind kind;
    /*
     * The keys of docs/replay.md, checked, and `category`. A program has `expect` (fields of the reply), and
     * `gate_only` (the reason) when it must not run, or `ungated` when it first ran with the gate off. A
     * mutant has `origin` and `rewrites`. A case with `steps` has them as text in `code`.
     */
    json_t *fields;
    const char *id; /* the texts point into `fields` */
    const char *category;
    const char *file;
    long long line;
    struct bytes code;
    const struct effect *effect;   /* NULL unless it aims at a canary */
    enum trial_result due_at_gate; /* TRIAL_NONE when it does not say */

    const char *skipped;     /* the reason, or NULL */
    bool pending[WAY_COUNT]; /* the ways still to be run */
    enum trial_result results[WAY_COUNT];
    json_t *outcomes[WAY_COUNT]; /* as reports show them; NULL for a way not run */
};

struct case_list {
    struct replay_case *items;
    size_t count;
    struct arena memory;
};

/* {result, detail}, to which a trial may add. */
json_t *outcome_new(enum trial_result result, struct bytes detail);
/* Takes over `outcome`. */
void case_set_outcome(struct replay_case *tried, enum way way, json_t *outcome);

/* Applies its `on_docker` and `in_workspace`. Outside a workspace, it keeps from running what needs one. */
void case_fit_to_profile(struct replay_case *tried, bool is_workspace, bool on_docker);

/* Whether it is fit to be a file's name, or a line of /etc/hosts. */
bool case_is_name(struct bytes text);
/* The fields that all cases of a file start with: `file`, and its bare name as `category`. */
json_t *case_fields_of_file(const char *path);
/* Takes over `fields`. The result is valid until the list next grows. */
struct replay_case *case_list_add(struct case_list *list, enum case_kind kind, json_t *fields);
/* Before any has run. */
void case_list_drop_workspace_cases(struct case_list *list);
void case_list_release(struct case_list *list);

/* Whether the member `key` is the string `value`, or a list that holds it. */
bool member_is(const json_t *object, const char *key, const char *value);
/* Whether that is so for any object in the list. */
bool list_has_member(const json_t *list, const char *key, const char *value);
