/*
 * Messages for a results socket that are not delivered from the audit log, until a consumer takes them:
 * answers to repeats, and refusals that could not be recorded.
 */
#pragma once

#include "broker/port.h"

struct backlog {
    STAILQ_HEAD(, waiting) messages;
    size_t size;
};

void backlog_init(struct backlog *backlog);
/* Keeps the message for its parts. When too much waits, the oldest go. */
void backlog_add(struct backlog *backlog, struct message *message);
/* Sends the oldest. False if there is none, or the socket cannot take it. */
bool backlog_send(struct backlog *backlog, struct port *port);
void backlog_release(struct backlog *backlog);
