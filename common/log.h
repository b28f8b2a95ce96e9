/* The service's log: one logfmt line per event on stderr, with time, level, role and message. */
#pragma once

#include "common/base.h"

/* The role is the process's name. Whatever is formatted in stays on its line and inside its quotes. */
void log_write(const char *level, const char *format, ...) PRINTF_LIKE(2);

#define log_info(...) log_write("info", __VA_ARGS__)
#define log_warning(...) log_write("warning", __VA_ARGS__)
#define log_error(...) log_write("error", __VA_ARGS__)

enum {
    EXIT_USAGE = 2
};

/* Prints "lockgate: MESSAGE" to stderr, with control characters spelled out, and returns `exit_code`. */
int command_fail(int exit_code, const char *format, ...) PRINTF_LIKE(2);
