#include "analyzer/check/printer.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/check/output.h"
#include "common/log.h"
#include "protocol/confined_child.h"

/* A message's type is its verdict, and its part is the text. */
static const char *const types[PRINTED_VERDICT_COUNT + 1] = {[PRINTED_NO_VERDICT] = "text",
                                                             [PRINTED_ALLOW] = "allow",
                                                             [PRINTED_REJECT] = "reject",
                                                             [PRINTED_ERROR] = "error"};

void printer_send(struct link *parent, enum printed_verdict verdict, const struct buffer *text)
{
    struct bytes part = buffer_bytes(text);

    link_send(parent, message_bare_header(types[verdict]), &part, 1);
}

int printer_receive(struct printer *printer, struct message *message, struct error *err)
{
    int verdict = names_find(types, bytes_of(message->type));
    struct bytes text = message_part(message, 0);

    /* The child spells out escapes, unless it has been taken over. */
    if (verdict < 0 || (text.length > 0 && memchr(text.data, '\033', text.length)))
        return error_set(err, CONFINED_ANSWER_MALFORMED);
    printer->verdicts[verdict]++;
    if (verdict == PRINTED_ERROR) {
        AUTO_FREE char *cause = xmemdup(text);

        printer_flush(printer);
        command_fail(GATE_EXIT_ERROR, "%s", cause);
    } else if (fwrite(text.data, 1, text.length, stdout) < text.length) {
        printer->write_errno = errno;
    }
    return 0;
}

void printer_flush(struct printer *printer)
{
    if (fflush(stdout) != 0)
        printer->write_errno = errno;
}

int printer_finish(const struct printer *printer, int exit_code)
{
    if (printer->write_errno)
        errno = printer->write_errno;
    return output_finish(exit_code);
}

int printer_fail(const struct error *err)
{
    fflush(stdout);
    return command_fail(GATE_EXIT_ERROR, "%s", err->message);
}
