/* The executor's side of executor/launcher/requests.h. The launcher is trusted, and each call waits for it.
 */
#pragma once

#include <sys/queue.h>

#include "common/loop.h"
#include "config/settings.h"
#include "executor/host/descriptors.h"
#include "executor/launcher/requests.h"

/* Start one with `fd` at -1. */
struct launcher_client {
    int fd;
    struct settings *settings; /* the executor's, and borrowed; requests name profiles by their place there */
    struct watch *hangup;
    LIST_HEAD(, zygote) ending_zygotes; /* zygote.c's */
    LIST_HEAD(, egress) egresses;       /* egress.c's */
    struct descriptor_budget budget;
    int64_t descriptors; /* the most that go with the handles that are held */
    /* Once, possibly from inside a call. Every later call fails. */
    void (*on_lost)(void *context);
    void *context;
};

struct launcher_file {
    const char *path;
    struct bytes content;
};

/* Start as {0}. */
struct launcher_files {
    struct launcher_file *items;
    size_t count;
    struct buffer packed;
    struct arena memory;
};

void launcher_client_attach(struct launcher_client *client, struct event_base *loop, int fd);
void launcher_client_close(struct launcher_client *client);

/* Makes the request name that profile of the settings. Returns it, or NULL if there is none. */
const struct profile *launcher_name_profile(const struct launcher_client *client, const char *name,
                                            struct launcher_request *request);
/* `given`, `reply` and `returned` may be NULL. `given` stays the caller's. */
int launcher_ask(struct launcher_client *client, const struct launcher_request *request,
                 const struct fd_list *given, struct launcher_reply *reply, struct fd_list *returned,
                 struct error *err);
/* Whether the budget allows one more sandbox, with its template. A spare must leave room for others. */
bool launcher_has_room(const struct launcher_client *client, bool for_spare);
/* Asks it: its sandboxes may be seen to die before its socket is seen to close. */
bool launcher_is_alive(struct launcher_client *client);
/* Ends a template or a proxy, and returns a proxy's CPU time in microseconds. Both accept the handle 0. */
int64_t launcher_stop(struct launcher_client *client, uint32_t handle);
void launcher_discard(struct launcher_client *client, uint32_t handle);

/* READ_FILES or READ_INSTALLER, of the profile that the request names. Release `files` either way. */
int launcher_read_files(struct launcher_client *client, enum launcher_request_type type,
                        struct launcher_request request, struct launcher_files *files, struct error *err);
void launcher_files_release(struct launcher_files *files);
