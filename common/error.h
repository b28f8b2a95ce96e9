/* A failure on its way up. Functions fill one and return -1; whoever handles it logs it, once. */
#pragma once

#include "common/base.h"

enum {
    ERROR_MESSAGE_SIZE = 1024
};

struct error {
    int number; /* errno, or 0 when the failure did not come from the system */
    char message[ERROR_MESSAGE_SIZE];
};

/* For a caller that has no use for the reason. */
#define IGNORE_ERROR (&(struct error){0})

void error_format(struct error *err, int number, const char *format, ...) PRINTF_LIKE(3);
void error_from_errno(struct error *err);
void error_format_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2);
#define error_format_system(err, ...) (error_from_errno(err), error_format_prefix(err, __VA_ARGS__))

static inline int error_result(void)
{
    return -1;
}

/* Each gives -1. They are macros so that compilers and analyzers can see that. */
#define error_set(err, ...) (error_format(err, 0, __VA_ARGS__), error_result())
/* Adds ": " and the text of errno. */
#define error_system(err, ...) (error_format_system(err, __VA_ARGS__), error_result())
/* Puts context and ": " before the message already there. */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_result())
