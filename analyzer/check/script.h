/* A Python file from the command line, and the gate's verdict on it. */
#pragma once

#include "analyzer/gate.h"

#define AUTO_SCRIPT CLEANUP(script_release)

enum {
    GATE_EXIT_REJECTED = 1,
    GATE_EXIT_ERROR = 2
};

struct script {
    const char *name;
    struct buffer text; /* as UTF-8, unless it could not be decoded */
    json_t *verdict;
};

/* `path` is borrowed; "-" is stdin. The file is judged as `lockgate run` would send it. */
int script_check(struct script *script, struct gate *gate, const char *path, bool explain, struct error *err);
void script_release(struct script *script);
/* Prints each finding as a compiler would, with its source line. */
void script_print_findings(const struct script *script);

/* Prints untrusted text with its control characters spelled out, and a newline. */
void gate_print_line(const char *format, ...) PRINTF_LIKE(1);
void gate_print_json(const json_t *value);
/* Returns `exit_code`, or GATE_EXIT_ERROR if stdout could not be written. */
int gate_finish_output(int exit_code);
