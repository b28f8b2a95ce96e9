#include "common/background.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "common/base.h"

enum {
    /* A third of the usual weight: it gives way to short jobs, and still ends soon on a busy host. */
    NICENESS = 5
};

struct background {
    loop_callback *work;
    void *context;
    bool has_thread;
    pthread_t thread;
    int done_fd;
    struct watch *done;
    struct timer *done_without_thread;
};

static void *run(void *context)
{
    struct background *background = context;

    setpriority(PRIO_PROCESS, 0, NICENESS); /* on Linux, of this thread alone */
    background->work(background->context);
    eventfd_write(background->done_fd, 1);
    return NULL;
}

struct background *background_start(struct event_base *loop, loop_callback *work, loop_callback *on_done,
                                    void *context)
{
    struct background *background = xmalloc(sizeof(*background));

    *background = (struct background){work, context, .done_fd = eventfd(0, EFD_CLOEXEC)};
    background->has_thread =
        background->done_fd >= 0 && pthread_create(&background->thread, NULL, run, background) == 0;
    if (background->has_thread) {
        background->done = watch_new(loop, background->done_fd, EV_READ, on_done, context);
        return background;
    }
    /* Out of threads or descriptors. A stall is better than a job that is lost. */
    work(context);
    background->done_without_thread = timer_new(loop, on_done, context);
    timer_start(background->done_without_thread, 0);
    return background;
}

void background_free(struct background *background)
{
    if (!background)
        return;
    if (background->has_thread)
        pthread_join(background->thread, NULL);
    watch_free(background->done);
    timer_free(background->done_without_thread);
    fd_close(&background->done_fd);
    free(background);
}
