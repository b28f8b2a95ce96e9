#include "executor/egress/tunnel_pipes.h"

#include <errno.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 * 1024,
    /* With more to write, nothing is read: a relay could give credit for what it has not taken. */
    MAX_BACKLOG = 1024 * 1024,
};

struct tunnel_pipes {
    struct role *role;
    struct tunnel_streams streams;
    int from_job_fd;
    int to_job_fd;
    struct watch *readable;
    struct watch *writable;
    bool ended; /* the executor ends the process next */
};

static void update_watches(struct tunnel_pipes *pipes)
{
    size_t backlog = evbuffer_get_length(pipes->streams.output);

    watch_pause(pipes->readable, pipes->ended || backlog > MAX_BACKLOG);
    watch_pause(pipes->writable, pipes->ended || backlog == 0);
}

static void on_output_change(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    (void)output;
    (void)change;
    update_watches(context);
}

static void on_writable(void *context)
{
    struct tunnel_pipes *pipes = context;

    pipes->ended |= evbuffer_write(pipes->streams.output, pipes->to_job_fd) < 0 && errno != EAGAIN;
    update_watches(pipes);
}

static void on_readable(void *context)
{
    struct tunnel_pipes *pipes = context;
    char chunk[READ_SIZE];
    ssize_t count = read(pipes->from_job_fd, chunk, sizeof(chunk));
    struct error err;

    if (count <= 0) {
        pipes->ended |= count == 0 || errno != EAGAIN;
    } else {
        evbuffer_add(pipes->streams.input, chunk, (size_t)count);
        if (tunnel_streams_receive(&pipes->streams, &err) < 0) {
            pipes->ended = true;
            role_fail(pipes->role, &err);
        }
    }
    update_watches(pipes);
}

void tunnel_pipes_serve(struct role *role, int from_job_fd, int to_job_fd,
                        void (*on_open)(void *context, struct tunnel_stream *stream), void *context)
{
    struct tunnel_pipes *pipes = xmalloc(sizeof(*pipes));

    *pipes = (struct tunnel_pipes){
        .role = role,
        .streams = {evbuffer_new(), evbuffer_new(), .on_open = on_open, .context = context},
        .from_job_fd = from_job_fd,
        .to_job_fd = to_job_fd,
        .readable = watch_new(role_loop(role), from_job_fd, EV_READ, on_readable, pipes),
        .writable = watch_new(role_loop(role), to_job_fd, EV_WRITE, on_writable, pipes),
    };
    evbuffer_add_cb(pipes->streams.output, on_output_change, pipes);
    update_watches(pipes);
}
