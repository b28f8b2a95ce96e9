/* What `lockgate check` and `lockgate rules` print on stdout, and their exit codes. */
#pragma once

#include "protocol/result.h"

enum {
    GATE_EXIT_REJECTED = 1,
    GATE_EXIT_ERROR = 2
};

/* Appends untrusted text with its control characters spelled out, and a newline. */
void output_line(struct buffer *out, const char *format, ...) PRINTF_LIKE(2);
void output_json(struct buffer *out, const json_t *value);
/* Takes what rule_set_read and rule_set_test returned. */
void output_test_results(struct buffer *out, const json_t *set, const json_t *failures);
/* Returns `exit_code`, or GATE_EXIT_ERROR if stdout could not be written. */
int output_finish(int exit_code);
