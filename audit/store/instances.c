#include "audit/store/instances.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

static bool is_dead(const char *own_folder, const char *instance)
{
    AUTO_FREE char *path = xasprintf("%s/../%s", own_folder, instance);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? errno == ENOENT : flock(fd, LOCK_SH | LOCK_NB) == 0;
}

json_t *instances_find_dead(struct database *db, const char *own_folder, struct error *err)
{
    AUTO_ROWS struct rows rows = {0};
    /* As a writer, so as to wait for the last commit of a sink that is just dying. */
    bool failed =
        db->driver->begin(db, err) < 0 ||
        database_query(db, "SELECT DISTINCT instance FROM unfinished", NO_PARAMETERS, &rows, err) < 0;

    db->driver->rollback(db);
    if (failed)
        return NULL;

    json_t *dead = json_array();
    for (size_t i = 0; i < rows.count; i++)
        if (is_dead(own_folder, rows_at(&rows, i)->bytes.data))
            json_array_append_new(dead, json_text(rows_at(&rows, i)->bytes));
    return dead;
}
