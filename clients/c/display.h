/* Showing a job to the person at the shell: its output as it comes, then how it ended. */
#pragma once

#include "clients/c/client.h"

struct display {
    const char *program;    /* its name, for findings */
    struct buffer shown[2]; /* what stdout and stderr have had so far */
};

/* A terminal gets no control sequence but colours; anything else gets the exact bytes. */
int display_write(int fd, struct bytes text, struct error *err);
/* Both fail when a stream cannot be written. */
int display_output(struct display *display, const json_t *event, struct error *err);
int display_result(struct display *display, const struct reply *reply, struct error *err);
void display_release(struct display *display);
