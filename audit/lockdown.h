/* What the audit role may still do once its store is open. */
#pragma once

#include "audit/store/store.h"

int lockdown_apply(const struct store *store, struct error *err);
