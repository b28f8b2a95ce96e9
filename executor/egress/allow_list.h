/* What a profile's `network` section permits. Pure. An entry that cannot be read permits nothing. */
#pragma once

#include "common/json.h"
#include "config/address.h"
#include "config/destination.h"

/* Asked before any look-up. */
bool allow_list_has(const json_t *network, const struct destination *destination);
/* Asked of each address that an allowed name resolves to. */
bool allow_list_may_dial(const json_t *network, const struct address *address, uint16_t port);
