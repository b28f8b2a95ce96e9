/*
 * Keeps a writer's name for one process, with an advisory lock that ends when the process or its connection
 * does.
 *
 * Without a pooler, the session that writes holds the lock. Through one, only a transaction can hold
 * anything, so a second session keeps one open. That may end while the first lives on, so each transaction
 * that writes has to check for it.
 */
#pragma once

#include "audit/store/postgres_session.h"

struct postgres_name {
    const char *writer;
    int64_t token; /* the key of a second lock, by which this process knows the holder for its own */
};

/* `writer` is borrowed. */
struct postgres_name postgres_name_make(const char *writer);
/*
 * Once the name is ours, a commit that was under way when its last holder was lost has either taken effect or
 * never will. If `pooled`, the session must be used for nothing else.
 */
int postgres_name_hold(const struct postgres_name *name, struct postgres_session *holder, bool pooled,
                       struct error *err);
/* In a transaction through a pooler. Fails unless the name is ours on this server, and keeps it so to the
 * end. */
int postgres_name_check(const struct postgres_name *name, struct postgres_session *session,
                        struct error *err);
