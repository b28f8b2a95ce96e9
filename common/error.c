#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_cause(struct error *err, const char *cause)
{
    size_t used = strlen(err->message);

    if (snprintf(err->message + used, sizeof(err->message) - used, ": %s", cause) < 0)
        err->message[used] = '\0';
}

void error_format(struct error *err, int number, const char *format, ...)
{
    va_list arguments;

    err->number = number;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
}

void error_format_system(struct error *err, const char *format, ...)
{
    va_list arguments;

    err->number = errno;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    append_cause(err, strerror(err->number));
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    append_cause(err, cause.message);
}
