/* Logging in to PostgreSQL, and doing so again later, when the process has fewer rights. */
#pragma once

#include "audit/store/postgres_session.h"
#include "protocol/field.h"

/* Start with `conninfo`, which is borrowed. The owner releases `memory`. */
struct postgres_login {
    const char *conninfo;
    bool left_root;
    bool locked_out;               /* a server is up, but only a new process can log in to it */
    struct postgres_server server; /* from the first login, with the host to try first in front */
    struct texts client_files;
    size_t first_file_count; /* of those, before any were out of reach */
    struct arena memory;
};

/* Each opens the session, to the first host that lets it in. */
int postgres_login_first(struct postgres_login *login, struct postgres_session *session, struct error *err);
int postgres_login_again(struct postgres_login *login, struct postgres_session *session, struct error *err);
size_t postgres_login_host_count(const struct postgres_login *login);
/* Moves the first host to the end of the list. */
void postgres_login_next_host(struct postgres_login *login);
/* After the last login as root. */
void postgres_login_leave_root(struct postgres_login *login);
/* As postgres_find_client_files. */
const struct texts *postgres_login_find_files(struct postgres_login *login);
