/*
 * Moves the results of a tenant's pushed jobs from the audit store to its results socket. Each is marked as
 * handed over before it is sent, so a crash can skip one but never repeats one.
 */
#pragma once

#include "broker/scheduler/scheduler.h"

/* A pushed job of this tenant has its result. */
void result_delivery_on_result(struct tenant *tenant);
void result_delivery_on_consumer(struct tenant *tenant, bool ready);
void result_delivery_on_receipt(struct tenant *tenant, const struct delivery_message *receipt);
void result_delivery_on_broker_lost(struct tenant *tenant);
/* Returns whether any result is under way. */
bool result_delivery_advance(struct tenant *tenant, int64_t now_us);
void result_delivery_release(struct tenant *tenant);
