#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, int number, const char *format, ...)
{
    va_list arguments;

    err->number = number;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
}

void error_from_errno(struct error *err)
{
    error_format(err, errno, "%s", strerror(errno));
}

void error_format_prefix(struct error *err, const char *format, ...)
{
    struct error cause = *err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    size_t used = strlen(err->message);
    if (snprintf(err->message + used, sizeof(err->message) - used, ": %s", cause.message) < 0)
        err->message[used] = '\0';
}
