#include "executor/packages/cache_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The thread owns it, and shares nothing else. */
struct writer {
    struct cache_write order;
    char *body;
    int outcome_fd;
    struct arena memory;
};

static void writer_delete(struct writer *writer)
{
    fd_close(&writer->outcome_fd);
    arena_release(&writer->memory);
    free(writer->body);
    free(writer);
}

static int store(const struct cache_write *order, struct error *err)
{
    /* From here on, the working folder and the umask are this thread's own. */
    if (unshare(CLONE_FS) < 0)
        return error_system(err, "prepare to write the cache");
    umask(S_IWGRP | S_IWOTH);
    if (io_make_folders(AT_FDCWD, order->profile, CACHE_FOLDER_MODE, err) < 0)
        return err->number == ENOENT ? error_set(err, "the cache's folder is gone: restart the service") : -1;
    if (chdir(order->profile) < 0)
        return error_system(err, "enter the cache of %s", order->profile);
    return cache_store(order->key, &order->bundle, order->limit_bytes, err);
}

static void *run(void *context)
{
    struct writer *writer = context;
    struct error outcome = {0};

    if (store(&writer->order, &outcome) == 0)
        outcome = (struct error){0};
    io_write_all(writer->outcome_fd, (struct bytes){(const char *)&outcome, sizeof(outcome)}, IGNORE_ERROR);
    writer_delete(writer);
    return NULL;
}

int cache_writer_start(const struct cache_write *order, struct message *message, struct error *err)
{
    pthread_t thread;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(err, "make a pipe");
    AUTO_CLOSE int near = ends[0];
    struct writer *writer = xmalloc(sizeof(*writer));

    *writer = (struct writer){*order, message->body, .outcome_fd = ends[1]};
    message->body = NULL;
    writer->order.profile = arena_printf(&writer->memory, "%s", order->profile);
    writer->order.key = arena_printf(&writer->memory, "%s", order->key);
    if ((errno = pthread_create(&thread, NULL, run, writer)) != 0) {
        error_format_system(err, "start a thread to write the cache");
        writer_delete(writer);
        return -1;
    }
    pthread_detach(thread);
    return fd_take(&near);
}
