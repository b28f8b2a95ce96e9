/* libmicrohttpd, loaded by the one role that uses it: with GnuTLS, it would slow the start of every process.
 */
#pragma once

#include <microhttpd.h>

#include "common/error.h"

/* clang-format off */
#define MICROHTTPD_FUNCTIONS(X)                                                                              \
    X(start_daemon) X(stop_daemon) X(get_daemon_info) X(run) X(get_timeout) X(add_connection)                \
    X(get_connection_info) X(get_connection_values) X(suspend_connection) X(resume_connection)               \
    X(create_response_from_buffer) X(create_response_from_callback) X(add_response_header) X(queue_response) \
    X(destroy_response)
/* clang-format on */

struct microhttpd {
#define MICROHTTPD_MEMBER(name) __typeof__(MHD_##name) *(name);
    MICROHTTPD_FUNCTIONS(MICROHTTPD_MEMBER)
};

int microhttpd_load(struct microhttpd *library, struct error *err);
