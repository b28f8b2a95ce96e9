/* The settings that the roles run with: what the service adds to the config, and reloading on SIGHUP. */
#pragma once

#include "config/pipeline_options.h"
#include "service/child.h"
#include "service/instance.h"
#include "service/socket_files.h"
#include "service/survey/survey.h"

struct service_options {
    struct pipeline_options pipeline;
    enum pipeline_kind kind;
    const char *tenant;             /* the one that a private pipeline serves; NULL for the usual one */
    struct uplink_settings *uplink; /* a worker's */
};

struct running_settings {
    const struct service_options *options;
    struct instance instance;
    struct socket_files socket_files;
    struct settings *current;
    struct settings *unsurveyed; /* read on SIGHUP, and waiting for `survey`; else NULL */
    struct background_survey survey;
    struct settings *candidate; /* being offered to the roles, one at a time; else NULL */
    bool reload_wanted;
    int64_t generation;
    int64_t reloads;
    int64_t failed_reloads;
};

/* Loads each rule set that the settings name, unless the gate is off. */
int service_load_rules(struct settings *settings, struct error *err);
/* For `serve --check`: loads the config and the rules, and prints the settings without their secrets. */
int service_print_settings(const struct pipeline_options *options, struct error *err);

/*
 * Adds all but the rules and the survey to what config_load gave, and checks its sockets. Makes the server's
 * key on first need. A private pipeline keeps one tenant, on a socket of its own; a worker keeps none.
 */
int running_settings_complete(struct running_settings *running, struct settings *settings, struct error *err);
/*
 * Takes the next step towards all roles having the same settings. A candidate comes into force once every
 * running role has taken it, and then this returns true. If one refuses, the same steps lead the others back.
 */
bool running_settings_advance(struct running_settings *running, struct child children[ROLE_COUNT]);
/* The process of `survey` has been reaped. */
void running_settings_surveyed(struct running_settings *running);
/* Gives up a reload that is under way, for a service that stops. */
void running_settings_cancel(struct running_settings *running);
/* The role has answered `reload_failed`. */
void running_settings_refused(struct running_settings *running, struct child *child, const char *cause);
