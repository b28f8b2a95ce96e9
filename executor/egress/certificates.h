/* The certificate authorities that a sandbox with a network trusts. */
#pragma once

#include "common/json.h"

/* Appends the host's, then those in the section's `ca_file`. Certificates only: a key beside one stays out.
 */
int certificates_load(const json_t *network, struct buffer *out, struct error *err);
