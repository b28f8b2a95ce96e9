/*
 * Finding out whether, and with which programs, each profile can run on this host. That can take seconds, so
 * `serve` does it for the executor and the launcher, and in a reload it has a child do it. It reads only the
 * operator's files.
 */
#pragma once

#include <sys/types.h>

#include "config/settings.h"

/* Fills in `surveys`, unless the host has no slots. */
int survey_take(struct settings *settings, struct error *err);

/* Start one as {0}. */
struct background_survey {
    pid_t pid; /* 0 unless it is under way */
    int answer_fd;
};

/* The same in a child, which the caller reaps. The caller has one thread. */
int survey_start(struct background_survey *survey, const struct settings *settings, struct error *err);
/* Once that child has been reaped. */
int survey_finish(struct background_survey *survey, struct settings *settings, struct error *err);
/* Kills and reaps the child, if there is one. */
void survey_cancel(struct background_survey *survey);
