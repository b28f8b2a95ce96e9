/* What is under test: the operator's settings, turned into what a test namespace needs to run them. */
#pragma once

#include "config/pipeline_options.h"
#include "replay/corpus/case.h"
#include "replay/engine_image.h"
#include "replay/namespace/namespace_cgroups.h"
#include "replay/namespace/temporary_folder.h"
#include "replay/vm/contract.h"

struct setup_options {
    struct pipeline_options pipeline;
    const char *tenant;
    const char *profile;
    const char *disable; /* comma-separated layers of the sandbox */
    const char *expose;  /* colon-separated paths */
    bool runs_jobs;      /* some test namespace will have a service */
};

struct replay_setup {
    const char *binary;
    const char *data;   /* the folder of the replay's own Python files */
    const char *python; /* runs the control, the canary processes and the rewriter */
    json_t *rule_sets;  /* those that apply, loaded */
    json_t *config; /* for the service in the test namespace: no tenant, socket or store of the operator's */
    bool is_workspace;    /* the profile under test */
    struct texts exposed; /* as in test_namespace.h */
    json_t *hosts;        /* as in canaries.h */
    struct namespace_limits limits;
    int64_t snapshot_mib; /* the part of those limits that is for snapshots */
    struct temporary_folder temporary;
    struct engine_image engine; /* all NULL unless jobs run on the docker back end */
    bool is_vm;                 /* jobs run in virtual machines, whose observers have this key */
    unsigned char observer_key[OBSERVER_KEY_SIZE];
    size_t namespaces; /* at once */
    struct arena memory;
};

/* Start with only `namespaces` set. */
int setup_prepare(struct replay_setup *setup, const struct setup_options *options, struct error *err);
/*
 * Fits each case to the profile under test, and gives one that has a `profile` a `profile_name` in the
 * config. It may make test namespaces.
 */
int setup_add_cases(struct replay_setup *setup, struct case_list *cases, struct error *err);
void setup_release(struct replay_setup *setup);

/* The profile under test. */
const json_t *setup_profile(const struct replay_setup *setup);
