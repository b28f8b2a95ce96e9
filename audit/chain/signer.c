#include "audit/chain/signer.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/log.h"

static struct tip last_signed(const struct store *store)
{
    AUTO_HEADS struct heads heads = {0};
    struct error err;

    if (heads_load_saved(&heads, store, &err) < 0)
        log_error("%s", err.message);
    if (heads.count == 0 || strcmp(heads.items[0].writer, store->writer) != 0)
        return (struct tip){0};
    return heads.items[0].tip;
}

struct tip signer_start(struct signer *signer, const struct store *store)
{
    struct tip last = last_signed(store);

    signer->store = store;
    signer->saved_sequence = last.sequence;
    return last;
}

int signer_open_heads(struct signer *signer, const char *heads_file, struct error *err)
{
    if (!heads_file)
        return 0;
    /* O_NONBLOCK: it may be a pipe to a log shipper, which must not be able to stop the service. */
    signer->heads_fd =
        open(heads_file, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0644);
    return signer->heads_fd < 0 ? error_system(err, "open audit.heads_file %s", heads_file) : 0;
}

/* Another pipeline may have saved a later one, and a head must never go back. */
static int save(const struct store *store, const struct tip *tip, struct bytes line, struct error *err)
{
    AUTO_CLOSE int turn = store_lock(store->folder, err);

    if (turn < 0)
        return -1;
    return last_signed(store).sequence >= tip->sequence
               ? 0
               : store_replace_file(store->head_path, line, false, err);
}

static int publish(int fd, struct bytes line, struct error *err)
{
    off_t end = lseek(fd, 0, SEEK_END);

    if (io_write_all(fd, line, err) == 0)
        return 0;
    /* Half a line, left by a full disk, would spoil the next one too. */
    if (end >= 0 && ftruncate(fd, end) < 0)
        return error_prefix(err, "audit.heads_file, whose last line may be incomplete");
    return error_prefix(err, "audit.heads_file");
}

bool signer_update(struct signer *signer, const struct tip *committed, int64_t interval_us)
{
    const struct store *store = signer->store;
    int64_t now_us = clock_monotonic_us();
    bool to_save = committed->sequence > signer->saved_sequence;
    bool unpublished = signer->heads_fd >= 0 && committed->sequence > signer->published_sequence;
    bool to_publish =
        unpublished && (signer->published_us == 0 || now_us - signer->published_us >= interval_us);
    AUTO_BUFFER struct buffer line = {0};
    struct error err;

    if (!to_save && !to_publish)
        return unpublished;

    struct head head = head_sign(&store->keys, store->writer, committed, clock_wall_us());
    head_append(&line, &head);
    if (to_save && save(store, committed, buffer_bytes(&line), &err) == 0) {
        signer->saved_sequence = committed->sequence;
        to_save = false;
    }
    if (to_publish && publish(signer->heads_fd, buffer_bytes(&line), &err) == 0) {
        signer->published_sequence = committed->sequence;
        signer->published_us = now_us;
        to_publish = unpublished = false;
    }
    if ((to_save || to_publish) && !signer->failing)
        log_error("cannot keep a signed head: %s", err.message);
    signer->failing = to_save || to_publish;
    return to_save || unpublished;
}
