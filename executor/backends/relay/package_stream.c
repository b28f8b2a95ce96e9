#include "executor/backends/relay/package_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/loop.h"

enum {
    PIECE_SIZE = 64 * 1024,
    PIECES_PER_TURN = 8,
};

struct package_stream {
    struct link *link;
    struct timer *turn;
    void (*on_failure)(void *context, const struct error *why);
    void *context;
    size_t prefix_length; /* of the tree's own path, with the slash */
    FTS *walk;
    const FTSENT *file;
    int fd; /* of that file; -1 between files */
    bool ended;
};

/* Leaves `fd` at -1 after the last. */
static int open_next_file(struct package_stream *stream, struct error *err)
{
    if (!stream->walk)
        return error_set(err, "cannot list them");
    do {
        errno = 0;
        stream->file = fts_read(stream->walk);
    } while (stream->file && (stream->file->fts_info == FTS_D || stream->file->fts_info == FTS_DP));
    if (!stream->file)
        return errno ? error_system(err, "list them") : 0;
    if (stream->file->fts_info != FTS_F || stream->file->fts_level == FTS_ROOTLEVEL)
        return error_set(err, "%s is gone, or is not a file", stream->file->fts_path);
    stream->fd = open(stream->file->fts_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return stream->fd < 0 ? error_system(err, "open %s", stream->file->fts_path) : 0;
}

static int send_piece(struct package_stream *stream, struct error *err)
{
    char piece[PIECE_SIZE];

    if (stream->fd < 0 && open_next_file(stream, err) < 0)
        return -1;
    if (stream->fd < 0) {
        stream->ended = true;
        link_send(stream->link, message_bare_header("package_end"), NULL, 0);
        return 0;
    }
    ssize_t count = read(stream->fd, piece, sizeof(piece));
    if (count < 0)
        return error_system(err, "read %s", stream->file->fts_path);
    const struct bytes parts[] = {bytes_of(stream->file->fts_path + stream->prefix_length),
                                  {piece, (size_t)count}};
    bool executable = stream->file->fts_statp->st_mode & S_IXUSR;

    link_send(stream->link, json_pack("{ss sb}", "type", "package_file", "executable", executable), parts,
              COUNT_OF(parts));
    if (lseek(stream->fd, 0, SEEK_CUR) >= stream->file->fts_statp->st_size || count == 0)
        fd_close(&stream->fd);
    return 0;
}

void package_stream_resume(struct package_stream *stream)
{
    if (stream && !stream->ended && link_backlog(stream->link) == 0)
        timer_start(stream->turn, 0);
}

static void take_turn(void *context)
{
    struct package_stream *stream = context;
    struct error err;

    for (int i = 0; i < PIECES_PER_TURN && !stream->ended && link_backlog(stream->link) == 0; i++) {
        if (send_piece(stream, &err) < 0) {
            stream->ended = true;
            (void)error_prefix(&err, "send the packages to the sandbox");
            stream->on_failure(stream->context, &err);
            return;
        }
    }
    package_stream_resume(stream);
}

struct package_stream *package_stream_new(struct event_base *loop, struct link *link, const char *tree,
                                          void (*on_failure)(void *context, const struct error *why),
                                          void *context)
{
    struct package_stream *stream = xmalloc(sizeof(*stream));

    *stream = (struct package_stream){
        .link = link,
        .turn = timer_new(loop, take_turn, stream),
        .on_failure = on_failure,
        .context = context,
        .prefix_length = strlen(tree) + 1,
        .walk = fts_open((char *[]){(char *)tree, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL),
        .fd = -1,
    };
    package_stream_resume(stream);
    return stream;
}

void package_stream_delete(struct package_stream *stream)
{
    if (!stream)
        return;
    timer_free(stream->turn);
    fd_close(&stream->fd);
    if (stream->walk)
        fts_close(stream->walk);
    free(stream);
}
