/* The certificate authorities that a sandbox with a network trusts. */
#pragma once

#include "common/buffer.h"

/* Appends the host's, then those in `ca_file`, if any. Certificates only: a key beside one stays out. */
int certificates_load(const char *ca_file, struct buffer *out, struct error *err);
