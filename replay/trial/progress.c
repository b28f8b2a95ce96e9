#include "replay/trial/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/clock.h"

#define CLEAR_LINE "\r\033[K"

enum {
    BAR_WIDTH = 30,
    REDRAW_INTERVAL_US = 50 * US_PER_MS
};

void progress_advance(struct progress *progress)
{
    AUTO_BUFFER struct buffer line = {0};
    const char *terminal = getenv("TERM");
    int64_t now_us = clock_monotonic_us();
    struct winsize size;

    progress->done++;
    if (now_us - progress->drawn_us < REDRAW_INTERVAL_US || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 ||
        (terminal && strcmp(terminal, "dumb") == 0))
        return;
    progress->drawn_us = now_us;
    line.cap = size.ws_col > 1 ? size.ws_col - 1U : 0; /* a line that wraps cannot be redrawn */
    buffer_printf(&line, "%s [", progress->label);
    for (size_t i = 0; i < BAR_WIDTH; i++)
        buffer_append_string(&line, i * progress->total < progress->done * BAR_WIDTH ? "#" : ".");
    buffer_printf(&line, "] %zu/%zu", progress->done, progress->total);
    fprintf(stderr, CLEAR_LINE "%s", line.data);
}

void progress_finish(struct progress *progress)
{
    if (progress->drawn_us)
        fputs(CLEAR_LINE, stderr);
    progress->drawn_us = 0;
}
