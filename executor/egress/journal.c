#include "executor/egress/journal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "executor/job/denials.h"

#define MAX_FIGURE (UINT64_C(1) << 50)

static size_t capacity(const json_t *network)
{
    return (size_t)json_get_integer(network, "connections") + JOURNAL_MAX_REFUSALS + 1;
}

int journal_create(const json_t *network, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("egress", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, (off_t)(capacity(network) * sizeof(struct journal_entry))) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return error_system(err, "make the proxy's journal");
    return fd_take(&fd);
}

int journal_map(struct journal *journal, int fd, const json_t *network, struct error *err)
{
    void *entries = mmap(NULL, capacity(network) * sizeof(struct journal_entry), PROT_READ | PROT_WRITE,
                         MAP_SHARED, fd, 0);

    if (entries == MAP_FAILED)
        return error_system(err, "map the journal");
    *journal = (struct journal){.entries = entries};
    return 0;
}

static struct journal_entry *append(struct journal *journal, const struct http_request *request,
                                    enum verdict verdict)
{
    struct journal_entry *entry = &journal->entries[journal->count++];

    entry->verdict = verdict;
    entry->destination = request->destination;
    memcpy(entry->method, request->method, sizeof(entry->method));
    __atomic_store_n(&entry->count, 1, __ATOMIC_RELEASE); /* last: the proxy may be killed at any point */
    return entry;
}

struct journal_entry *journal_admit(struct journal *journal, const struct http_request *request)
{
    return append(journal, request, VERDICT_ALLOWED);
}

static bool count_again(struct journal *journal, const struct http_request *request, enum verdict verdict)
{
    for (size_t i = 0; i < journal->count; i++) {
        struct journal_entry *entry = &journal->entries[i];

        if (entry->verdict == verdict && !entry->address[0] && strcmp(entry->method, request->method) == 0 &&
            destination_equal(&entry->destination, &request->destination)) {
            entry->count++;
            return true;
        }
    }
    return false;
}

void journal_refuse(struct journal *journal, const struct http_request *request, enum verdict verdict)
{
    static const struct http_request nameless;

    if (count_again(journal, request, verdict))
        return;
    if (journal->refusal_count < JOURNAL_MAX_REFUSALS) {
        journal->refusal_count++;
        append(journal, request, verdict);
    } else if (!count_again(journal, &nameless, VERDICT_TOO_MANY_REFUSALS)) {
        append(journal, &nameless, VERDICT_TOO_MANY_REFUSALS);
    }
}

static json_t *text_or_null(const char *text, size_t size)
{
    return *text ? json_text((struct bytes){text, strnlen(text, size)}) : json_null();
}

static json_int_t figure(uint64_t value)
{
    return (json_int_t)MIN(value, MAX_FIGURE);
}

static json_t *describe(const struct journal_entry *entry)
{
    return json_pack("{so si so ss so sI sI sI}", "host", text_or_null(entry->destination.host, HOST_SIZE),
                     "port", entry->destination.port, "method", text_or_null(entry->method, HTTP_METHOD_SIZE),
                     "outcome", verdict_label(entry->verdict), "address",
                     text_or_null(entry->address, INET6_ADDRSTRLEN), "sent_bytes", figure(entry->sent_bytes),
                     "received_bytes", figure(entry->received_bytes), "count", figure(entry->count));
}

/* A destination that was refused for several reasons gets the words for each. */
static void deny(const struct journal_entry *entry, const json_t *network, json_t *denials)
{
    AUTO_FREE char *name =
        entry->destination.host[0] ? destination_format(&entry->destination) : xstrdup("?");
    AUTO_FREE char *words = verdict_explain(entry->verdict, &entry->destination, network);
    json_t *denial = denials_add(denials, "network", bytes_of(name), figure(entry->count));
    const char *before = json_get_string(denial, "message");

    if (!denial || strstr(before, words))
        return;
    AUTO_FREE char *message = xasprintf("%s%s%s", before, *before ? " " : "", words);
    json_object_set_new(denial, "message", json_text(bytes_of(message)));
}

void journal_report(int fd, const json_t *network, json_t *attempts, json_t *denials)
{
    struct journal_entry entry;

    for (size_t i = 0; i < capacity(network); i++) {
        if (pread(fd, &entry, sizeof(entry), (off_t)(i * sizeof(entry))) != (ssize_t)sizeof(entry) ||
            entry.count == 0)
            return;
        entry.destination.host[HOST_SIZE - 1] = '\0';
        if (entry.verdict >= VERDICT_COUNT)
            entry.verdict = VERDICT_MALFORMED;
        json_array_append_new(attempts, describe(&entry));
        if (verdict_is_refusal(entry.verdict))
            deny(&entry, network, denials);
    }
}
