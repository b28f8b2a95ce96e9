/* Reads the server name from the start of a TLS connection, from hostile bytes. Pure. Decrypts nothing. */
#pragma once

#include "executor/egress/egress_outcome.h"

enum {
    TLS_MAX_HELLO_SIZE = 32 * 1024, /* with the records around it */
    TLS_SERVER_HELLO_START = 43     /* up to the end of its random number */
};

/*
 * Returns how many bytes it judged, or 0 if it needs more. A ClientHello is allowed if it names exactly that
 * host, or no host when the destination is an address.
 */
size_t tls_check_hello(struct bytes input, const struct destination *destination,
                       enum egress_outcome *outcome);
/* Whether the server's first TLS_SERVER_HELLO_START bytes ask the client for a second hello. */
bool tls_is_retry_request(struct bytes input);
