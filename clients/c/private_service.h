/* A `lockgate serve --private` for one command. It stops when its stdin closes, so it outlives no crash. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "config/pipeline_options.h"

struct private_service {
    char *endpoint;
    pid_t pid;
    int input;
    int output; /* becomes readable when the service has ended */
    int log;
};

/* Waits until it is ready. NULL on failure, with err->number EINVAL when the options are at fault. */
struct private_service *private_service_start(const struct pipeline_options *options, const char *tenant,
                                              struct error *err);
/* Waits until it is gone, and copies the errors in its log to stderr. Accepts NULL. */
void private_service_stop(struct private_service *service);
