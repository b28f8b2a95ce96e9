#include "executor/sandbox/capture.h"

#include "common/text.h"
#include "executor/sandbox/job_limits.h"

void capture_add(struct capture *capture, struct bytes bytes)
{
    capture->total += bytes.length;
    buffer_append(&capture->kept, bytes.data, bytes.length);
}

int64_t capture_size_if_cut(const struct capture *capture)
{
    return capture->total > capture->kept.length ? (int64_t)capture->total : 0;
}

bool capture_is_flooded(const struct capture *capture)
{
    return capture->total > capture->kept.cap * OUTPUT_FLOOD_FACTOR;
}

static struct bytes whole_characters(struct bytes bytes)
{
    return (struct bytes){bytes.data, bytes.length - text_incomplete_tail(bytes)};
}

struct bytes capture_bytes(const struct capture *capture)
{
    struct bytes kept = buffer_bytes(&capture->kept);

    return capture_size_if_cut(capture) > 0 ? whole_characters(kept) : kept;
}

struct bytes capture_take_unstreamed(struct capture *capture, bool last)
{
    struct bytes ready = last ? capture_bytes(capture) : whole_characters(buffer_bytes(&capture->kept));
    size_t start = capture->streamed;

    if (ready.length <= start)
        return bytes_of("");
    capture->streamed = ready.length;
    return (struct bytes){ready.data + start, ready.length - start};
}
