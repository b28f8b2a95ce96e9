#include "audit/store/database.h"

const struct value *rows_at(const struct rows *rows, size_t index)
{
    return &rows->values[index * rows->column_count];
}

void rows_append(struct rows *rows, const struct value *row, size_t column_count)
{
    rows->values = arena_grow(&rows->memory, rows->values, rows->count, column_count * sizeof(*row));
    rows->column_count = column_count;

    struct value *copy = &rows->values[rows->count++ * column_count];
    for (size_t i = 0; i < column_count; i++) {
        copy[i] = row[i];
        copy[i].bytes.data = row[i].bytes.length > 0 ? arena_copy(&rows->memory, row[i].bytes).data : "";
    }
}

void rows_release(struct rows *rows)
{
    arena_release(&rows->memory);
    *rows = (struct rows){0};
}

int database_query(struct database *db, const char *sql, struct parameters parameters, struct rows *rows,
                   struct error *err)
{
    rows_release(rows);
    return db->driver->run(db, sql, parameters, rows, err);
}

int database_integer(struct database *db, const char *sql, struct parameters parameters, int64_t *out,
                     struct error *err)
{
    AUTO_ROWS struct rows rows = {0};

    if (database_query(db, sql, parameters, &rows, err) < 0)
        return -1;
    *out = rows.count > 0 ? rows_at(&rows, 0)->integer : 0;
    return 0;
}

int database_execute(struct database *db, const char *sql, struct parameters parameters, struct error *err)
{
    return db->driver->run(db, sql, parameters, NULL, err);
}

int database_execute_now(struct database *db, const char *sql, struct parameters parameters,
                         struct error *err)
{
    AUTO_ROWS struct rows none = {0}; /* asking for them waits for the outcome */

    return database_query(db, sql, parameters, &none, err);
}

void database_release(struct database **db)
{
    if (*db)
        (*db)->driver->close(*db);
    *db = NULL;
}
