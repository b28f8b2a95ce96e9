/* Checks each of the executor's requests against one table, and keeps what its handles stand for. */
#pragma once

#include "executor/launcher/template.h"

enum {
    /* In a reload the launcher gets the new settings first, while the executor still names the old. */
    KEPT_GENERATIONS = 2
};

/* Start one with `host` set. */
struct launcher {
    struct launcher_host host;
    struct settings *settings[KEPT_GENERATIONS]; /* the newest first */
    struct handle *handles;
    size_t handle_count;
};

enum dispatch_outcome {
    DISPATCH_REPLY,
    DISPATCH_NO_REPLY,
    DISPATCH_VIOLATION, /* the reply's error says which */
};

/* Takes a reference. */
void launcher_configure(struct launcher *launcher, struct settings *settings);
/* `packet` and `given` are hostile. Both lists stay the caller's, but `given` may lose a descriptor. */
enum dispatch_outcome launcher_dispatch(struct launcher *launcher, struct bytes packet, struct fd_list *given,
                                        struct launcher_reply *reply, struct fd_list *returned);
/* Ends all that the executor has started. */
void launcher_reset(struct launcher *launcher);
/* The same, and waits for the last process. The host stays the caller's. */
void launcher_release(struct launcher *launcher);
