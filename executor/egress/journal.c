#include "executor/egress/journal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "executor/sandbox/denials.h"

#define MAX_FIGURE (UINT64_C(1) << 50)

static size_t capacity(const struct network_settings *network)
{
    return (size_t)network->connections + JOURNAL_MAX_REFUSALS + 1;
}

int journal_create(const struct network_settings *network, struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("egress", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, (off_t)(capacity(network) * sizeof(struct journal_entry))) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return error_system(err, "make the proxy's journal");
    return fd_take(&fd);
}

int journal_map(struct journal *journal, int fd, const struct network_settings *network, struct error *err)
{
    void *entries = mmap(NULL, capacity(network) * sizeof(struct journal_entry), PROT_READ | PROT_WRITE,
                         MAP_SHARED, fd, 0);

    if (entries == MAP_FAILED)
        return error_system(err, "map the journal");
    *journal = (struct journal){.entries = entries};
    return 0;
}

static struct journal_entry *append(struct journal *journal, const struct http_request *request,
                                    enum egress_outcome outcome)
{
    struct journal_entry *entry = &journal->entries[journal->count++];

    entry->outcome = outcome;
    entry->destination = request->destination;
    memcpy(entry->method, request->method, sizeof(entry->method));
    __atomic_store_n(&entry->count, 1, __ATOMIC_RELEASE); /* last: the proxy may be killed at any point */
    return entry;
}

struct journal_entry *journal_admit(struct journal *journal, const struct http_request *request)
{
    return append(journal, request, EGRESS_ALLOWED);
}

static bool count_again(struct journal *journal, const struct http_request *request,
                        enum egress_outcome outcome)
{
    for (size_t i = 0; i < journal->count; i++) {
        struct journal_entry *entry = &journal->entries[i];

        if (entry->outcome == outcome && !entry->address[0] && strcmp(entry->method, request->method) == 0 &&
            destination_equal(&entry->destination, &request->destination)) {
            entry->count++;
            return true;
        }
    }
    return false;
}

void journal_refuse(struct journal *journal, const struct http_request *request, enum egress_outcome outcome)
{
    static const struct http_request nameless;

    if (count_again(journal, request, outcome))
        return;
    if (journal->refusal_count < JOURNAL_MAX_REFUSALS) {
        journal->refusal_count++;
        append(journal, request, outcome);
    } else if (!count_again(journal, &nameless, EGRESS_TOO_MANY_REFUSALS)) {
        append(journal, &nameless, EGRESS_TOO_MANY_REFUSALS);
    }
}

static const char *copy_text(struct result *result, const char *text)
{
    return text && *text ? arena_copy(&result->memory, bytes_of(text)).data : NULL;
}

static void add_attempt(struct result *result, struct connection_attempt attempt)
{
    attempt.host = copy_text(result, attempt.host);
    attempt.method = copy_text(result, attempt.method);
    attempt.address = copy_text(result, attempt.address);
    *ARENA_APPEND(&result->memory, &result->egress) = attempt;
}

void journal_copy_attempts(struct connection_attempts attempts, struct result *result)
{
    result->egress.items = attempts.items ? arena_allocate(&result->memory, 0) : NULL;
    FOR_EACH (attempt, attempts)
        add_attempt(result, *attempt);
}

static int64_t figure(uint64_t value)
{
    return (int64_t)MIN(value, MAX_FIGURE);
}

/* A destination that was refused for several reasons gets the words for each. */
static void deny(const struct journal_entry *entry, const struct network_settings *network,
                 struct denials *denials)
{
    AUTO_FREE char *name =
        entry->destination.host[0] ? destination_format(&entry->destination) : xstrdup("?");
    AUTO_FREE char *words = egress_outcome_explain(entry->outcome, &entry->destination, network);

    denial_explain(denials_add(denials, DENIAL_NETWORK, bytes_of(name), figure(entry->count)), words);
}

void journal_report(int fd, const struct network_settings *network, struct result *result,
                    struct denials *denials)
{
    struct journal_entry entry;

    for (size_t i = 0; i < capacity(network); i++) {
        if (pread(fd, &entry, sizeof(entry), (off_t)(i * sizeof(entry))) != (ssize_t)sizeof(entry) ||
            entry.count == 0)
            return;
        entry.destination.host[HOST_SIZE - 1] = '\0';
        entry.method[HTTP_METHOD_SIZE - 1] = '\0';
        entry.address[INET6_ADDRSTRLEN - 1] = '\0';
        if (entry.outcome >= EGRESS_OUTCOME_COUNT)
            entry.outcome = EGRESS_MALFORMED;
        add_attempt(result, (struct connection_attempt){.host = entry.destination.host,
                                                        .port = entry.destination.port,
                                                        .method = entry.method,
                                                        .outcome = egress_outcome_label(entry.outcome),
                                                        .address = entry.address,
                                                        .sent_bytes = figure(entry.sent_bytes),
                                                        .received_bytes = figure(entry.received_bytes),
                                                        .count = figure(entry.count)});
        if (egress_outcome_is_refusal(entry.outcome))
            deny(&entry, network, denials);
    }
}
