#include "audit/store/postgres_login.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void note_file(struct postgres_login *login, const char *path)
{
    if (access(path, R_OK) == 0)
        *ARENA_APPEND(&login->memory, &login->client_files) = path;
}

static void note_client_files(struct postgres_login *login, const struct postgres_session *session)
{
    static const char *const options[] = {"passfile",    "sslcert", "sslkey",
                                          "sslrootcert", "sslcrl",  "sslcrldir"};
    static const char *const in_home[] = {".pgpass", ".postgresql", ".pg_service.conf"};
    const struct passwd *account = getpwuid(geteuid());
    const char *const homes[] = {getenv("HOME"), account ? account->pw_dir : NULL};

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *path = postgres_session_option(session, options[i], &login->memory);

        if (path && path[0] == '/')
            note_file(login, path);
    }
    for (size_t i = 0; i < COUNT_OF(homes); i++)
        for (size_t j = 0; homes[i] && j < COUNT_OF(in_home); j++)
            note_file(login, arena_printf(&login->memory, "%s/%s", homes[i], in_home[j]));
    login->first_file_count = login->client_files.count;
}

int postgres_login_first(struct postgres_login *login, struct postgres_session *session, struct error *err)
{
    if (postgres_session_open(session, login->conninfo, &login->server, err) < 0)
        return -1;
    login->server = postgres_session_server(session, &login->memory);
    note_client_files(login, session);
    return 0;
}

/* libpq would do without such a file, and then, with sslmode=require, not check the server's certificate. */
static bool lacks_a_file(const struct postgres_login *login)
{
    return login->client_files.count < login->first_file_count;
}

int postgres_login_again(struct postgres_login *login, struct postgres_session *session, struct error *err)
{
    struct postgres_server any = login->server;

    if (!login->left_root)
        return postgres_session_open(session, login->conninfo, &login->server, err);
    if (!lacks_a_file(login) && postgres_session_open(session, login->conninfo, &login->server, err) == 0)
        return 0;
    if (!postgres_session_ping(session, &login->server))
        return lacks_a_file(login) ? error_set(err, "PostgreSQL: the server does not answer") : -1;
    /* It may have come up only just now, or be a standby that the connection string passes over. */
    any.target_session_attrs = "any";
    if (!lacks_a_file(login) && postgres_session_open(session, login->conninfo, &any, IGNORE_ERROR) == 0) {
        postgres_session_close(session);
        return postgres_session_open(session, login->conninfo, &login->server, err);
    }
    login->locked_out = true;
    return error_set(err, "PostgreSQL: logging in again takes the rights that the role starts with");
}

size_t postgres_login_host_count(const struct postgres_login *login)
{
    const char *list = login->server.hostaddr ? login->server.hostaddr : login->server.host;
    size_t count = 1;

    for (; list && *list; list++)
        count += *list == ',';
    return count;
}

/* "a,b,c" becomes "b,c,a". */
static void rotate(char *list)
{
    const char *comma = list ? strchr(list, ',') : NULL;

    if (comma) {
        AUTO_FREE char *rotated = xasprintf("%s,%.*s", comma + 1, (int)(comma - list), list);

        memcpy(list, rotated, strlen(list));
    }
}

void postgres_login_next_host(struct postgres_login *login)
{
    rotate(login->server.host);
    rotate(login->server.hostaddr);
    rotate(login->server.port);
}

void postgres_login_leave_root(struct postgres_login *login)
{
    login->left_root = true;
    /* Where the connection string names no user, libpq takes the account's name, and a role's user has none.
     */
    if (login->server.user)
        setenv("PGUSER", login->server.user, true);
}

const struct texts *postgres_login_find_files(struct postgres_login *login)
{
    const char *home = getenv("HOME");
    size_t kept = 0;

    FOR_EACH (file, login->client_files)
        if (access(*file, R_OK) == 0)
            login->client_files.items[kept++] = *file;
    login->client_files.count = kept;
    /* libpq gives up on TLS if it may not look for a client's certificate there. */
    if (login->left_root && home && access(home, X_OK) < 0)
        setenv("HOME", "/nonexistent", true);
    return &login->client_files;
}
