/* `lockgate audit verify`, and `audit head`, which prints what it takes. */
#include "audit/chain/verify.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit/query/moment.h"
#include "cli/audit/selection.h"
#include "cli/audit/subcommands.h"
#include "common/text.h"
#include "config/state_folder.h"

enum {
    KEY_DIGITS = 2 * crypto_sign_PUBLICKEYBYTES
};

struct verification {
    struct store store;
    struct heads heads;
    const char *heads_path;
    const char *keys; /* trusted public keys in hex, with commas between; NULL to take any */
    bool broken;
};

static void verification_release(struct verification *verification)
{
    store_close(&verification->store);
    heads_release(&verification->heads);
}

static void print_verdict(struct verification *verification, bool sound, const char *writer, const char *text)
{
    AUTO_FREE char *line = xasprintf("%s: %s%s%s%s", sound ? "ok" : "BROKEN", writer ? "writer " : "",
                                     writer ? writer : "", writer ? ": " : "", text);
    AUTO_BUFFER struct buffer shown = {0};

    text_append_printable(&shown, bytes_of(line), false);
    puts(shown.data);
    verification->broken |= !sound;
}

static int check_key_list(const char *keys, struct error *err)
{
    for (const char *key = keys;; key += KEY_DIGITS + 1) {
        if (strspn(key, "0123456789abcdefABCDEF") != KEY_DIGITS ||
            (key[KEY_DIGITS] && key[KEY_DIGITS] != ','))
            return error_set(err, "--key needs %d hex digits, as in the `key` of `lockgate audit head`",
                             KEY_DIGITS);
        if (!key[KEY_DIGITS])
            return 0;
    }
}

static int check_signers(const struct verification *verification, struct error *err)
{
    for (size_t i = 0; verification->keys && i < verification->heads.count; i++) {
        const struct head *head = &verification->heads.items[i];
        char key[KEY_DIGITS + 1];

        sodium_bin2hex(key, sizeof(key), head->public_key, sizeof(head->public_key));
        if (!strcasestr(verification->keys, key)) {
            error_format(err, EBADMSG, "the head at record %" PRId64 " is signed by another key, %s",
                         head->tip.sequence, key);
            return -1;
        }
    }
    return 0;
}

static int load_heads(struct verification *verification, struct error *err)
{
    struct heads *heads = &verification->heads;

    if (verification->heads_path) {
        if (heads_load(heads, verification->heads_path, err) < 0)
            return -1;
        if (heads->count == 0)
            return error_set(err, "%s holds no signed head", verification->heads_path);
    }
    if (heads_load(heads, verification->store.head_path, err) < 0 && err->number != ENOENT)
        return -1;
    return check_signers(verification, err);
}

static void describe(struct buffer *out, const struct chain_summary *summary)
{
    const struct head *head = summary->last_head;

    buffer_printf(out, "%" PRId64 " records of %" PRId64 " job%s", summary->records, summary->jobs,
                  summary->jobs == 1 ? "" : "s");
    if (summary->pruned_bodies > 0)
        buffer_printf(out, ", %" PRId64 " bodies removed by retention, the newest from %s",
                      summary->pruned_bodies, moment_seconds(summary->last_pruned_us).text);
    if (head)
        buffer_printf(out, "; signed up to record %" PRId64 " at %s", head->tip.sequence,
                      moment_seconds(head->time_us).text);
    else if (summary->records > 0)
        buffer_append_string(out, "; no signed head, so a cut tail or a rewritten chain would not show");
}

static int verify_writer(struct verification *verification, const char *writer, bool named, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    struct chain_summary summary;

    if (verify_chain(verification->store.db, writer, &verification->heads, &summary, err) < 0) {
        if (err->number != EBADMSG)
            return -1;
        print_verdict(verification, false, named ? writer : NULL, err->message);
        return 0;
    }
    describe(&text, &summary);
    print_verdict(verification, !verification->keys || summary.last_head || summary.records == 0,
                  named ? writer : NULL, text.data);
    return 0;
}

/* Each chain in the log, and each that a head speaks of: that one may have been removed whole. */
static int verify_all(struct verification *verification, struct error *err)
{
    const struct store *store = &verification->store;
    AUTO_JSON json_t *writers = json_object();
    AUTO_ROWS struct rows rows = {0};
    const char *writer;
    json_t *unused;

    if (load_heads(verification, err) < 0 || store_list_writers(store->db, &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        json_object_set_new_nocheck(writers, rows_at(&rows, i)->bytes.data, json_true());
    for (size_t i = 0; i < verification->heads.count; i++)
        json_object_set_new_nocheck(writers, verification->heads.items[i].writer, json_true());
    if (json_object_size(writers) == 0)
        print_verdict(verification, true, NULL, "the log is empty");
    json_object_foreach (writers, writer, unused)
        if (verify_writer(verification, writer, store->postgres || json_object_size(writers) > 1, err) < 0)
            return -1;
    return verification->broken ? 0 : verify_indexes(store->db, err);
}

int audit_verify(int argc, char **argv)
{
    CLEANUP(verification_release) struct verification verification = {0};
    struct selection selection = {0};
    const struct flag flags[] = {
        LOG_FLAGS(selection),
        {"heads", "FILE", "also check against the signed heads that were kept in this file",
         .value = &verification.heads_path},
        {"key", "HEX[,HEX]", "require a head for each chain, and all heads signed by these keys",
         .value = &verification.keys},
    };
    const struct usage usage = {
        "audit verify", NULL,
        "Checks every record, and names the first that was edited, removed or reordered.\n"
        "Exits 0 when the log is sound, 1 when it is broken, 2 when it cannot be read.",
        flags, COUNT_OF(flags)};
    struct error err;
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if ((verification.keys && check_key_list(verification.keys, &err) < 0) ||
        selection_open(&selection, &verification.store, &err) < 0 || verify_all(&verification, &err) < 0) {
        if (err.number != EBADMSG)
            return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
        print_verdict(&verification, false, NULL, err.message);
    }
    return verification.broken ? AUDIT_EXIT_NEGATIVE : EXIT_SUCCESS;
}

int audit_head(int argc, char **argv)
{
    struct selection selection = {0};
    const struct flag flags[] = {STATE_FLAG(selection)};
    const struct usage usage = {
        "audit head", NULL,
        "Prints the head that the state folder's service signed last. Keep it where an intruder\n"
        "on this host cannot reach it, and give it to `lockgate audit verify --heads`.",
        flags, COUNT_OF(flags)};
    AUTO_STORE struct store store = {0};
    AUTO_HEADS struct heads heads = {0};
    AUTO_BUFFER struct buffer line = {0};
    struct error err;
    int exit_code;

    if (options_parse(&usage, argc, argv, &exit_code) < 0)
        return exit_code;
    if (selection_open(&selection, &store, &err) < 0)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    if (heads_load(&heads, store.head_path, &err) < 0 && err.number != ENOENT)
        return command_fail(AUDIT_EXIT_ERROR, "%s", err.message);
    if (heads.count == 0)
        return command_fail(AUDIT_EXIT_NEGATIVE, "no head has been signed yet (run a job first)");
    head_append(&line, &heads.items[0]);
    fputs(line.data, stdout);
    return audit_check_output(EXIT_SUCCESS);
}
