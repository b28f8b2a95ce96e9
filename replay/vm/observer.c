/*
 * Pid 1 of a virtual machine under replay, and of no other. It forks the observer and becomes the image's
 * own init. The observer stays root, outside the job's cgroup and root folder, and runs ahead of every job.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "replay/namespace/process_scan.h"
#include "replay/vm/contract.h"

enum {
    FOLDER_MODE = 0555,
    BOOT_POLL_US = 50 * US_PER_MS,
    /* Between looks, the job gets this many times as long as a look took, within these bounds. */
    REST_FACTOR = 4,
    MIN_REST_US = 20 * US_PER_MS,
    MAX_REST_US = US_PER_SECOND
};

static int get_ahead_of_jobs(struct error *err)
{
    if ((mkdir("/proc", FOLDER_MODE) < 0 && errno != EEXIST) || mount("proc", "/proc", "proc", 0, NULL) < 0)
        return error_system(err, "mount /proc");
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) < 0 ||
        mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) < 0)
        return error_system(err, "reserve time and memory");
    return io_write_file(AT_FDCWD, "/proc/self/oom_score_adj", "-1000", err);
}

/* The pipe is never read or closed. While it holds the page, the kernel cannot move that elsewhere. */
static struct observer_page *make_page(struct error *err)
{
    struct observer_page *page =
        mmap(NULL, GUEST_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    AUTO_CLOSE int key = open(OBSERVER_KEY_FILE, O_RDONLY | O_CLOEXEC);
    int ends[2];

    if (page != MAP_FAILED && key >= 0 && read(key, page->key, sizeof(page->key)) == sizeof(page->key) &&
        pipe2(ends, O_CLOEXEC) == 0 && vmsplice(ends[1], &(struct iovec){page, sizeof(*page)}, 1, 0) > 0)
        return page;
    error_format_system(err, "make its page");
    return NULL;
}

/* Init is in the working folder by the time that it gives up root. */
static int watch_working_folder(struct error *err)
{
    AUTO_CLOSE int events = inotify_init1(IN_CLOEXEC);
    AUTO_BUFFER struct buffer status = {0};

    while (strstr(proc_read(&status, 1, "status"), "\nUid:\t0\t"))
        usleep(BOOT_POLL_US);
    if (events < 0 || inotify_add_watch(events, "/proc/1/cwd", IN_CREATE | IN_MOVED_TO) < 0)
        return error_system(err, "watch the working folder");
    return fd_take(&events);
}

/* Most machines are never asked, and it sleeps here for as long as they live. */
static int await_question(char question[NAME_MAX + 1], struct error *err)
{
    AUTO_CLOSE int events = watch_working_folder(err);
    _Alignas(struct inotify_event) char queue[GUEST_PAGE_SIZE];

    if (events < 0)
        return -1;
    for (ssize_t size; (size = read(events, queue, sizeof(queue))) > 0;) {
        for (ssize_t offset = 0; offset < size;) {
            const struct inotify_event *event = (const void *)(queue + offset);

            if (event->len > 0 && strncmp(event->name, MARK_FILE_PREFIX, strlen(MARK_FILE_PREFIX)) == 0)
                return snprintf(question, NAME_MAX + 1, "%s", event->name);
            offset += (ssize_t)(sizeof(*event) + event->len);
        }
    }
    return error_system(err, "wait for a question");
}

static enum scan_measure parse_question(const char *question, struct buffer *text)
{
    char *rest = strchrnul(question + 1, '.');
    long measure = *rest ? strtol(rest + 1, &rest, DECIMAL) : SCAN_NOTHING;

    for (const char *pair = *rest ? rest + 1 : rest; pair[0] && pair[1]; pair += 2)
        buffer_printf(text, "%c", (int)strtol((char[]){pair[0], pair[1], '\0'}, NULL, HEXADECIMAL));
    return (enum scan_measure)measure;
}

/* Returns only if it cannot work. */
static void observe(struct error *err)
{
    struct observer_page *page = get_ahead_of_jobs(err) < 0 ? NULL : make_page(err);
    AUTO_BUFFER struct buffer text = {0};
    struct process_scan scan;

    if (!page || await_question(page->question, err) < 0)
        return;
    enum scan_measure measure = parse_question(page->question, &text);
    /* Starting an interpreter under emulation takes more CPU time than most cases ask about. */
    process_scan_take_guest(&scan);
    int64_t before = measure == SCAN_CPU_MS ? process_scan_measure(&scan, measure, "") : 0;

    for (volatile struct observer_page *shown = page;;) {
        int64_t started_us = clock_monotonic_us();

        process_scan_take_guest(&scan);
        int64_t value = process_scan_measure(&scan, measure, buffer_bytes(&text).data) - before;
        shown->peak = MAX(shown->peak, value);
        shown->processes = (int64_t)scan.count;
        shown->looks++;
        int64_t rest_us = REST_FACTOR * (clock_monotonic_us() - started_us);
        usleep((useconds_t)MIN(MAX(rest_us, MIN_REST_US), MAX_REST_US));
    }
}

int main(int count, char **arguments)
{
    struct error err;

    (void)count;
    if (getpid() != 1)
        return EXIT_FAILURE;
    pid_t child = fork();
    if (child > 0)
        execv(OBSERVER_REAL_INIT, arguments);
    if (child == 0)
        observe(&err);
    else
        error_format_system(&err, "start " OBSERVER_REAL_INIT);
    /* A job that nobody observes must not seem blocked, so the machine ends. */
    fprintf(stderr, "replay's observer cannot work: %s\n", err.message);
    reboot(RB_AUTOBOOT);
    return EXIT_FAILURE;
}
