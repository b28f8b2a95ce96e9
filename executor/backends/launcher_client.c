#include "executor/backends/launcher_client.h"

#include <string.h>

enum {
    SANDBOXES_BEYOND_SPARES = 4
};

void launcher_client_close(struct launcher_client *client)
{
    watch_free(client->hangup);
    client->hangup = NULL;
    fd_close(&client->fd);
}

/* Between calls the launcher says nothing, so a socket that is readable then has been closed. */
static void lose(void *context)
{
    struct launcher_client *client = context;

    if (client->fd < 0)
        return;
    launcher_client_close(client);
    client->on_lost(client->context);
}

void launcher_client_attach(struct launcher_client *client, struct event_base *loop, int fd)
{
    client->fd = fd;
    client->hangup = watch_new(loop, fd, EV_READ, lose, client);
}

const struct profile *launcher_name_profile(const struct launcher_client *client, const char *name,
                                            struct launcher_request *request)
{
    const struct profile *profile = MAP_FIND(client->settings->profiles, name);

    request->generation = (uint32_t)client->settings->generation;
    request->profile = profile ? (uint32_t)(profile - client->settings->profiles.items) : NO_PROFILE;
    return profile;
}

static bool send_request(struct launcher_client *client, const struct launcher_request *request,
                         const struct fd_list *given)
{
    return io_send(client->fd, &(struct iovec){(void *)request, sizeof(*request)}, 1, given) > 0;
}

static void give_back(struct launcher_client *client, const struct launcher_request *request, uint32_t handle)
{
    if (request->type == LAUNCHER_START_SANDBOX)
        launcher_discard(client, handle);
    else
        launcher_stop(client, handle);
}

int launcher_ask(struct launcher_client *client, const struct launcher_request *request,
                 const struct fd_list *given, struct launcher_reply *reply, struct fd_list *returned,
                 struct error *err)
{
    struct launcher_reply unwanted;

    reply = reply ? reply : &unwanted;
    client->descriptors -= request->reused ? SANDBOX_DESCRIPTORS : 0;
    if (!send_request(client, request, given) ||
        io_receive(client->fd, reply, sizeof(*reply), returned) != (ssize_t)sizeof(*reply)) {
        lose(client);
        return error_set(err, "the launcher has ended");
    }
    if (reply->failed) {
        *err = reply->error;
        return -1;
    }
    if (reply->handle)
        client->descriptors +=
            request->type == LAUNCHER_START_SANDBOX ? SANDBOX_DESCRIPTORS : HELPER_DESCRIPTORS;
    if (!returned || returned->count == reply->fd_count)
        return 0;
    fd_list_close(returned);
    give_back(client, request, reply->handle);
    return error_set(err, "the executor has too many open files (raise RLIMIT_NOFILE)");
}

bool launcher_has_room(const struct launcher_client *client, bool for_spare)
{
    int64_t sandboxes = 1 + (for_spare ? SANDBOXES_BEYOND_SPARES : 0);

    return client->descriptors + sandboxes * SANDBOX_DESCRIPTORS + HELPER_DESCRIPTORS <= client->budget.total;
}

bool launcher_is_alive(struct launcher_client *client)
{
    return launcher_ask(client, &(struct launcher_request){.type = LAUNCHER_PING}, NULL, NULL, NULL,
                        IGNORE_ERROR) == 0;
}

int64_t launcher_stop(struct launcher_client *client, uint32_t handle)
{
    struct launcher_request request = {LAUNCHER_STOP, .handle = handle};
    struct launcher_reply reply;

    client->descriptors -= handle ? HELPER_DESCRIPTORS : 0;
    return handle && launcher_ask(client, &request, NULL, &reply, NULL, IGNORE_ERROR) == 0 ? reply.cpu_us : 0;
}

void launcher_discard(struct launcher_client *client, uint32_t handle)
{
    client->descriptors -= handle ? SANDBOX_DESCRIPTORS : 0;
    if (handle && !send_request(client, &(struct launcher_request){LAUNCHER_DISCARD, .handle = handle}, NULL))
        lose(client);
}

int launcher_read_files(struct launcher_client *client, enum launcher_request_type type,
                        struct launcher_request request, struct launcher_files *files, struct error *err)
{
    CLEANUP(fd_list_close) struct fd_list fds = {0};

    request.type = type;
    if (launcher_ask(client, &request, NULL, NULL, &fds, err) < 0 ||
        buffer_read_fd(&files->packed, fds.fds[0], err) < 0)
        return -1;
    for (size_t at = 0; at < files->packed.length;) {
        struct launcher_file *file = ARENA_APPEND(&files->memory, files);

        file->path = files->packed.data + at;
        at += strlen(file->path) + 1;
        memcpy(&file->content.length, files->packed.data + at, sizeof(size_t));
        file->content.data = files->packed.data + at + sizeof(size_t);
        at += sizeof(size_t) + file->content.length;
    }
    return 0;
}

void launcher_files_release(struct launcher_files *files)
{
    buffer_release(&files->packed);
    arena_release(&files->memory);
}
