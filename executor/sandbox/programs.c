#include "executor/sandbox/programs.h"

#include <string.h>
#include <sys/param.h>

#include "common/text.h"

/* Ends an argument list that was cut. */
#define CUT_MARK "\xe2\x80\xa6"
/* How the script of the supervisor's own shell begins. */
#define OWN_SCRIPT ": lockgate;"

enum {
    MAX_SHORT_NAME_BYTES = 256,
    /* What an argument costs in a result beyond its text, so that empty ones count too. */
    BYTES_PER_ARGUMENT = 8,
};

/* A job cannot write to these. */
static const char *const own_shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", NULL};

struct recorded_program {
    struct program program;
    /* Of the latest start. */
    uint32_t pid;
    uint64_t path_hash;
};

/* One start, as valid text. */
struct start {
    const char *path;
    struct texts argv;
};

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

/* FNV-1a. A job that makes two paths collide is only counted more often. */
static uint64_t hash_path(const char *path)
{
    static const uint64_t basis = 0xcbf29ce484222325;
    static const uint64_t prime = 0x100000001b3;
    uint64_t hash = basis;

    for (; *path; path++)
        hash = (hash ^ (unsigned char)*path) * prime;
    return hash;
}

static struct start parse_start(struct bytes bytes, struct arena *memory)
{
    struct bytes kept = arena_copy(memory, (struct bytes){bytes.data, MIN(bytes.length, MAX_PROGRAM_BYTES)});
    struct start start = {text_copy_repaired(memory, kept.data), {arena_allocate(memory, 0), 0}};

    for (size_t at = strlen(kept.data) + 1; at < kept.length; at += strlen(kept.data + at) + 1)
        *ARENA_APPEND(memory, &start.argv) = text_copy_repaired(memory, kept.data + at);
    if (kept.length < bytes.length || kept.data[kept.length - 1] != '\0')
        *ARENA_APPEND(memory, &start.argv) = CUT_MARK;
    return start;
}

static bool is_own_shell(const struct start *start)
{
    const char **argv = start->argv.items;

    return names_find(own_shells, bytes_of(start->path)) >= 0 && start->argv.count > 2 &&
           strcmp(argv[1], "-c") == 0 && strncmp(argv[2], OWN_SCRIPT, strlen(OWN_SCRIPT)) == 0;
}

/* NULL where the first argument tells as much. */
static const char *telling_path(const struct start *start)
{
    bool is_told =
        start->argv.count > 0 && strcmp(last_part(start->path), last_part(start->argv.items[0])) == 0;

    return is_told ? NULL : start->path;
}

static const char *shorten_name(const char *name, struct arena *memory)
{
    size_t length = text_valid_length((struct bytes){name, strnlen(name, MAX_SHORT_NAME_BYTES)});

    return name[length] ? arena_printf(memory, "%.*s" CUT_MARK, (int)length, name) : name;
}

/* Only the program's name is left. */
static struct start shorten(const struct start *start, struct arena *memory)
{
    struct start brief = {.path = shorten_name(start->path, memory)};

    *ARENA_APPEND(memory, &brief.argv) =
        telling_path(start) ? brief.path : shorten_name(start->argv.items[0], memory);
    *ARENA_APPEND(memory, &brief.argv) = CUT_MARK;
    return brief;
}

static struct bytes write_key(const struct start *start, struct buffer *key)
{
    buffer_clear(key);
    if (telling_path(start))
        buffer_printf(key, "=%s", start->path);
    FOR_EACH (argument, start->argv) {
        buffer_append(key, "", 1);
        buffer_append_string(key, *argument);
    }
    return buffer_bytes(key);
}

static struct recorded_program *add_entry(struct program_record *record, const struct start *start,
                                          struct bytes key)
{
    struct recorded_program *entry = ARENA_NEW(&record->memory, struct recorded_program);

    entry->program.argv = texts_copy(&record->memory, start->argv);
    entry->program.path = text_copy_repaired(&record->memory, telling_path(start));
    table_put(&record->by_text, key, entry);
    *ARENA_APPEND(&record->memory, &record->entries) = entry;
    return entry;
}

/* NULL when there is no room. */
static struct recorded_program *find_full_entry(struct program_record *record, const struct start *start)
{
    AUTO_BUFFER struct buffer text = {0};
    struct bytes key = write_key(start, &text);
    struct recorded_program *entry = table_get(&record->by_text, key);

    if (entry || record->entries.count >= MAX_FULL_PROGRAMS || record->full_bytes >= MAX_FULL_PROGRAMS_BYTES)
        return entry;
    record->full_bytes += key.length + start->argv.count * BYTES_PER_ARGUMENT;
    return add_entry(record, start, key);
}

/* These keep a long build from crowding out the name of a program that starts after it. */
static struct recorded_program *find_short_entry(struct program_record *record, const struct start *start)
{
    AUTO_ARENA struct arena memory = {0};
    AUTO_BUFFER struct buffer text = {0};
    struct start brief = shorten(start, &memory);
    struct bytes key = write_key(&brief, &text);
    struct recorded_program *entry = table_get(&record->by_text, key);

    if (entry || record->short_count >= MAX_SHORT_PROGRAMS)
        return entry;
    record->short_count++;
    return add_entry(record, &brief, key);
}

static void note(struct program_record *record, uint32_t pid, struct bytes bytes, bool is_from_job)
{
    AUTO_ARENA struct arena memory = {0};

    if (!record->is_kept || bytes.length == 0)
        return;
    struct start start = parse_start(bytes, &memory);
    if (!is_from_job && is_own_shell(&start))
        return;
    struct recorded_program *entry = find_full_entry(record, &start);
    if (!entry) {
        record->shortened_starts++;
        entry = find_short_entry(record, &start);
    }
    if (!entry)
        return;
    /* execvp tries one folder of PATH after another. */
    uint64_t path_hash = hash_path(start.path);
    bool is_next_try = pid != 0 && entry->pid == pid && entry->path_hash != path_hash;
    entry->program.count += !is_next_try;
    entry->pid = pid;
    entry->path_hash = path_hash;
}

void programs_note(struct program_record *record, uint32_t pid, struct bytes start)
{
    note(record, pid, start, false);
}

void programs_note_from_job(struct program_record *record, uint32_t pid, struct bytes start)
{
    note(record, pid, start, true);
}

bool programs_pending(const struct program_record *record)
{
    return record->entries.count > 0;
}

void programs_take(struct program_record *record, struct result *result)
{
    size_t count = record->entries.count;

    if (!record->is_kept)
        return;
    result->programs =
        (struct programs){arena_allocate(&result->memory, count * sizeof(struct program)), count};
    for (size_t i = 0; i < count; i++) {
        const struct program *program = &record->entries.items[i]->program;

        result->programs.items[i] =
            (struct program){texts_copy(&result->memory, program->argv), program->count,
                             text_copy_repaired(&result->memory, program->path)};
    }
    if (record->shortened_starts > 0)
        result->truncated.programs = (int64_t)(count - record->short_count) + record->shortened_starts;
    programs_clear(record);
}

void programs_clear(struct program_record *record)
{
    table_clear(&record->by_text);
    arena_release(&record->memory);
    *record = (struct program_record){.is_kept = record->is_kept};
}
