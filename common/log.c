#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/text.h"

enum {
    MESSAGE_SIZE = 2048,
    FAILURE_SIZE = 4096,
    PROCESS_NAME_SIZE = 16,
    TIME_SIZE = 32
};

static void append_quoted(struct buffer *line, const char *message)
{
    AUTO_BUFFER struct buffer printable = {0};

    text_append_printable(&printable, bytes_of(message), false);
    buffer_append_string(line, "\"");
    for (size_t i = 0; i < printable.length; i++) {
        if (printable.data[i] == '"' || printable.data[i] == '\\')
            buffer_append_string(line, "\\");
        buffer_append(line, printable.data + i, 1);
    }
    buffer_append_string(line, "\"");
}

void log_write(const char *level, const char *format, ...)
{
    AUTO_BUFFER struct buffer line = {0};
    struct timeval now = clock_timeval(clock_wall_us());
    char message[MESSAGE_SIZE];
    char role[PROCESS_NAME_SIZE] = "";
    char time[TIME_SIZE];
    struct tm calendar;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    prctl(PR_GET_NAME, role);
    /* The roles rename themselves. Their supervisor keeps the binary's name, which operators look for. */
    if (strncmp(role, program_invocation_short_name, sizeof(role) - 1) == 0)
        snprintf(role, sizeof(role), "serve");
    strftime(time, sizeof(time), "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    buffer_printf(&line, "time=%s.%03dZ level=%s role=%s message=", time, (int)(now.tv_usec / US_PER_MS),
                  level, role);
    append_quoted(&line, message);
    buffer_append_string(&line, "\n");
    /* One write, so that lines from different roles do not mix. */
    io_write_all(STDERR_FILENO, buffer_bytes(&line), IGNORE_ERROR);
}

int command_fail(int exit_code, const char *format, ...)
{
    AUTO_BUFFER struct buffer shown = {0};
    char message[FAILURE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    text_append_printable(&shown, bytes_of(message), true);
    fprintf(stderr, "lockgate: %s\n", buffer_bytes(&shown).data);
    return exit_code;
}
