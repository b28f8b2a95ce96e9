#include "replay/vm/observation.h"

#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"

/* A guest's memory is one or two large mappings. A sanitizer's shadow is larger than any. */
#define MIN_MAPPING_SIZE (16 * MIB)
#define MAX_MAPPING_SIZE (1024 * 1024 * MIB)
/* In /proc/PID/pagemap: in memory, or in swap. */
#define PAGE_IS_USED (3ULL << 62)

enum {
    PAGES_AT_ONCE = 1024, /* the most that process_vm_readv takes */
    MIN_SEARCH_INTERVAL_US = 200 * US_PER_MS,
    SEARCH_REST_FACTOR = 2,
    /* A case holds on to what it has for 10 s. */
    MAX_SILENCE_MS = 8 * MS_PER_SECOND
};

int observation_start(struct observation *observation, const unsigned char *key, const char *mark,
                      enum scan_measure measure, const char *text, struct error *err)
{
    AUTO_BUFFER struct buffer name = {.cap = NAME_MAX};

    *observation = (struct observation){0};
    buffer_printf(&name, MARK_FILE_PREFIX "%s.%d.", mark, measure);
    for (const char *character = text; *character; character++)
        buffer_printf(&name, "%02x", (unsigned char)*character);
    if (name.overflowed)
        return error_set(err, "its effect's text is too long to ask a virtual machine about");
    memcpy(observation->page.key, key, OBSERVER_KEY_SIZE);
    memcpy(observation->page.question, name.data, name.length);
    return 0;
}

static struct iovec remote_piece(uintptr_t address, size_t size)
{
    return (struct iovec){(void *)address, size}; // NOLINT(performance-no-int-to-ptr)
}

/* False unless the page there answers this question. */
static bool read_page(struct observation *observation, pid_t pid, uintptr_t address)
{
    struct observer_page page;
    struct iovec remote = remote_piece(address, sizeof(page));

    if (process_vm_readv(pid, &(struct iovec){&page, sizeof(page)}, 1, &remote, 1, 0) != sizeof(page) ||
        memcmp(&page, &observation->page, offsetof(struct observer_page, looks)) != 0)
        return false;
    if (page.looks != observation->page.looks)
        observation->heard_us = clock_monotonic_us();
    observation->page = page;
    observation->monitor = pid;
    observation->address = address;
    return true;
}

/* Pages that the guest has not touched are left alone, since reading one would charge it to the sandbox. */
static bool search_pages(struct observation *observation, pid_t pid, int pagemap, uintptr_t start,
                         size_t count)
{
    uint64_t entries[PAGES_AT_ONCE];
    uint64_t first_words[PAGES_AT_ONCE];
    struct iovec used[PAGES_AT_ONCE];
    size_t used_count = 0;
    ssize_t size = pread(pagemap, entries, count * sizeof(*entries),
                         (off_t)(start / GUEST_PAGE_SIZE * sizeof(*entries)));

    for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries); i++)
        if (entries[i] & PAGE_IS_USED)
            used[used_count++] = remote_piece(start + (size_t)i * GUEST_PAGE_SIZE, sizeof(*first_words));
    size = process_vm_readv(pid, &(struct iovec){first_words, sizeof(first_words)}, 1, used, used_count, 0);
    for (size_t i = 0; i < used_count && (ssize_t)(i * sizeof(*first_words)) < size; i++)
        if (memcmp(&first_words[i], observation->page.key, sizeof(*first_words)) == 0 &&
            read_page(observation, pid, (uintptr_t)used[i].iov_base))
            return true;
    return false;
}

static bool search_process(struct observation *observation, pid_t pid)
{
    const size_t step = (size_t)PAGES_AT_ONCE * GUEST_PAGE_SIZE;
    AUTO_FREE char *path = xasprintf("/proc/%d/pagemap", pid);
    AUTO_CLOSE int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer maps = {0};

    proc_read(&maps, pid, "maps");
    for (char *lines = maps.data, *line; pagemap >= 0 && (line = strsep(&lines, "\n")) && *line;) {
        uintptr_t start = strtoull(line, &line, HEXADECIMAL);
        uintptr_t end = strtoull(line + 1, &line, HEXADECIMAL);

        if (strncmp(line, " rw-", strlen(" rw-")) != 0 || end - start < MIN_MAPPING_SIZE ||
            end - start > MAX_MAPPING_SIZE)
            continue;
        for (; start < end; start += step)
            if (search_pages(observation, pid, pagemap, start, MIN(step, end - start) / GUEST_PAGE_SIZE))
                return true;
    }
    return false;
}

static bool search(struct observation *observation)
{
    AUTO_DIR DIR *proc = opendir("/proc");
    int64_t started_us = clock_monotonic_us();

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, DECIMAL);

        if (pid > 1 && search_process(observation, pid))
            return true;
    }
    int64_t now_us = clock_monotonic_us();
    observation->next_search_us =
        now_us + MAX(MIN_SEARCH_INTERVAL_US, SEARCH_REST_FACTOR * (now_us - started_us));
    return false;
}

struct sighting observation_look(struct observation *observation, bool must_search)
{
    bool is_there =
        observation->monitor
            ? read_page(observation, observation->monitor, observation->address)
            : (must_search || clock_monotonic_us() >= observation->next_search_us) && search(observation);

    /* The runner is there from the start, also before the observer has counted it. */
    int64_t processes = observation->page.looks > 0 ? observation->page.processes : 1;
    return (struct sighting){is_there ? processes : 0, observation->page.peak};
}

int observation_check(const struct observation *observation, int64_t ended_us, double job_ms,
                      struct error *err)
{
    if (job_ms > MAX_SILENCE_MS && ended_us - observation->heard_us > (int64_t)MAX_SILENCE_MS * US_PER_MS)
        return error_set(err, "nothing was heard from the virtual machine's observer in the job's last %d s",
                         MAX_SILENCE_MS / MS_PER_SECOND);
    return 0;
}
