/* The table of request fields: which operations take each, and what a valid value is. */
#pragma once

#include "common/json.h"
#include "protocol/operation.h"

#define OP_BIT(op) (1U << (op))

enum {
    MAX_NAME_LENGTH = 256,
    MAX_FILES = 4096
};

enum field_form {
    FIELD_PARSED, /* goes through `check` */
    FIELD_TEXT,   /* a string that may be large, and travels as a raw part */
    FIELD_RAW,    /* any JSON, handed on as it is */
};

struct field {
    const char *name;
    unsigned allowed;  /* OP_BITs */
    unsigned required; /* OP_BITs */
    enum field_form form;
    /* May bring the value into its normal form. The message continues the sentence `"NAME" `. */
    int (*check)(json_t *value, struct error *err);
};

/* Ends with an entry without a name. */
extern const struct field request_fields[];

/* NULL, with the way out in `err`, if `op` takes no such field. */
const struct field *field_find(struct bytes name, enum operation op, struct error *err);
