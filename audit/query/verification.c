#include "audit/query/verification.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "audit/chain/verify.h"
#include "audit/query/timestamp.h"
#include "common/text.h"

enum {
    KEY_DIGITS = 2 * crypto_sign_PUBLICKEYBYTES
};

void verification_print(bool sound, const char *writer, const char *text)
{
    AUTO_FREE char *line = xasprintf("%s: %s%s%s%s", sound ? "ok" : "BROKEN", writer ? "writer " : "",
                                     writer ? writer : "", writer ? ": " : "", text);
    AUTO_BUFFER struct buffer shown = {0};

    text_append_printable(&shown, bytes_of(line), false);
    puts(shown.data);
}

int verification_check_options(const struct verify_options *options, struct error *err)
{
    for (const char *key = options->keys; key; key += KEY_DIGITS + 1) {
        if (strspn(key, "0123456789abcdefABCDEF") != KEY_DIGITS ||
            (key[KEY_DIGITS] && key[KEY_DIGITS] != ','))
            return error_set(err, "--key needs %d hex digits, as in the `key` of `lockgate audit head`",
                             KEY_DIGITS);
        if (!key[KEY_DIGITS])
            break;
    }
    return 0;
}

static int check_signers(const struct heads *heads, const char *keys, struct error *err)
{
    FOR_EACH (head, *heads) {
        char key[KEY_DIGITS + 1];

        sodium_bin2hex(key, sizeof(key), head->public_key, sizeof(head->public_key));
        if (!strcasestr(keys, key))
            return error_numbered(err, EBADMSG, "the head at record %" PRId64 " is signed by another key, %s",
                                  head->tip.sequence, key);
    }
    return 0;
}

/* The log is opened in between: the first file is the caller's, and the second the audit role's. */
static int load_heads(struct heads *heads, struct store *store, const struct verify_options *options,
                      struct error *err)
{
    if (options->heads_path) {
        if (heads_load(heads, options->heads_path, err) < 0)
            return -1;
        if (heads->count == 0)
            return error_set(err, "%s holds no signed head", options->heads_path);
    }
    if (store_open_reader(store, err) < 0 || heads_load_saved(heads, store, err) < 0)
        return -1;
    return options->keys ? check_signers(heads, options->keys, err) : 0;
}

static void describe(struct buffer *out, const struct chain_summary *summary)
{
    const struct head *head = summary->last_head;

    buffer_printf(out, "%" PRId64 " records of %" PRId64 " job%s", summary->records, summary->jobs,
                  summary->jobs == 1 ? "" : "s");
    if (summary->pruned_bodies > 0)
        buffer_printf(out, ", %" PRId64 " bodies removed by retention, the newest from %s",
                      summary->pruned_bodies, timestamp_seconds(summary->last_pruned_us).text);
    if (head)
        buffer_printf(out, "; signed up to record %" PRId64 " at %s", head->tip.sequence,
                      timestamp_seconds(head->time_us).text);
    else if (summary->records > 0)
        buffer_append_string(out, "; no signed head, so a cut tail or a rewritten chain would not show");
}

/* Each chain in the log, and each that a head speaks of: that one may have been removed whole. */
static struct texts name_writers(const struct rows *stored, const struct heads *heads, struct arena *arena)
{
    struct texts writers = {0};

    for (size_t i = 0; i < stored->count; i++)
        *ARENA_APPEND(arena, &writers) = rows_at(stored, i)->bytes.data;
    FOR_EACH (head, *heads)
        if (!texts_contain(writers, head->writer)) /* copied, since verify_chain sorts the heads */
            *ARENA_APPEND(arena, &writers) = arena_printf(arena, "%s", head->writer);
    return writers;
}

int verification_run(struct store *store, const struct verify_options *options, struct error *err)
{
    AUTO_HEADS struct heads heads = {0};
    AUTO_ROWS struct rows rows = {0};
    AUTO_ARENA struct arena arena = {0};
    int broken = 0;

    if (load_heads(&heads, store, options, err) < 0 || store_list_writers(store->db, &rows, err) < 0)
        return -1;

    struct texts writers = name_writers(&rows, &heads, &arena);
    if (writers.count == 0)
        verification_print(true, NULL, "the log is empty");
    FOR_EACH (writer, writers) {
        AUTO_BUFFER struct buffer text = {0};
        struct chain_summary summary;
        bool whole = verify_chain(store->db, *writer, &heads, &summary, err) == 0;
        bool sound = whole && (!options->keys || summary.last_head || summary.records == 0);

        if (whole)
            describe(&text, &summary);
        else if (err->number != EBADMSG)
            return -1;
        verification_print(sound, store->postgres || writers.count > 1 ? *writer : NULL,
                           whole ? text.data : err->message);
        broken += !sound;
    }
    return broken ? broken : verify_indexes(store->db, err);
}
