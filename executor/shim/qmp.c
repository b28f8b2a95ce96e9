#include "executor/shim/qmp.h"

#include <string.h>

#include "common/io.h"

#define FILE_NAME "state"

static json_t *receive(FILE *qmp, struct error *err)
{
    json_t *message = json_loadf(qmp, JSON_DISABLE_EOF_CHECK, NULL);

    if (!message)
        error_format(err, 0, "QEMU did not answer");
    return message;
}

static int send_command(FILE *qmp, const char *command, json_t *arguments, const struct fd_list *fds,
                        struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{ss so*}", "execute", command, "arguments", arguments);
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, request);
    if (io_send(fileno(qmp), &(struct iovec){text.data, text.length}, 1, fds) != (ssize_t)text.length)
        return error_system(err, "ask QEMU to %s", command);
    return 0;
}

/* Reads up to the answer to the last command, and on to the end of a migration if `is_migration`. */
static int await(FILE *qmp, const char *command, bool is_migration, struct error *err)
{
    for (bool answered = false, migrated = !is_migration; !answered || !migrated;) {
        AUTO_JSON json_t *message = receive(qmp, err);
        const char *status = json_get_string(json_object_get(message, "data"), "status");
        const json_t *failure = json_object_get(message, "error");

        if (!message)
            return -1;
        if (failure || strcmp(status, "failed") == 0)
            return error_set(err, "QEMU could not %s. %s", command, json_get_string(failure, "desc"));
        answered |= json_object_get(message, "return") != NULL;
        migrated |= strcmp(status, "completed") == 0;
    }
    return 0;
}

int qmp_execute(FILE *qmp, const char *command, json_t *arguments, struct error *err)
{
    return send_command(qmp, command, arguments, NULL, err) < 0 ? -1 : await(qmp, command, false, err);
}

FILE *qmp_open(int fd, struct error *err)
{
    FILE *qmp = fdopen(fd, "r");

    if (!qmp) {
        error_format_system(err, "open QEMU's monitor");
        return NULL;
    }
    AUTO_JSON json_t *greeting = receive(qmp, err);
    if (greeting && qmp_execute(qmp, "qmp_capabilities", NULL, err) == 0)
        return qmp;
    fclose(qmp);
    return NULL;
}

int qmp_migrate(FILE *qmp, const char *command, int file_fd, struct error *err)
{
    json_t *capabilities = json_pack("{s[{ss sb} {ss sb}]}", "capabilities", "capability", "x-ignore-shared",
                                     "state", true, "capability", "events", "state", true);

    if (qmp_execute(qmp, "migrate-set-capabilities", capabilities, err) < 0 ||
        send_command(qmp, "getfd", json_pack("{ss}", "fdname", FILE_NAME), &(struct fd_list){{file_fd}, 1},
                     err) < 0 ||
        await(qmp, "getfd", false, err) < 0 ||
        send_command(qmp, command, json_pack("{ss}", "uri", "fd:" FILE_NAME), NULL, err) < 0)
        return -1;
    return await(qmp, command, true, err);
}
