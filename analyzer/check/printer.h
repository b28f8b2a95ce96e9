/* Printing for a confined child, which has no stdout of its own, and counting its verdicts. */
#pragma once

#include "protocol/link.h"

enum printed_verdict {
    PRINTED_NO_VERDICT,
    PRINTED_ALLOW,
    PRINTED_REJECT,
    PRINTED_ERROR, /* its text is a message for stderr */
    PRINTED_VERDICT_COUNT
};

/* The parent's side. Start as {0}. */
struct printer {
    size_t verdicts[PRINTED_VERDICT_COUNT];
    int write_errno; /* stdio keeps only the fact of a failure */
};

/* In the child. */
void printer_send(struct link *parent, enum printed_verdict verdict, const struct buffer *text);

int printer_receive(struct printer *printer, struct message *message, struct error *err);
void printer_flush(struct printer *printer);
/* As output_finish. */
int printer_finish(const struct printer *printer, int exit_code);
/* Shows the error after all that was printed, and returns GATE_EXIT_ERROR. */
int printer_fail(const struct error *err);
