#include "analyzer/bash/commands/streams.h"

#include <limits.h>

#include "analyzer/bash/commands/variables.h"
#include "analyzer/globs.h"

struct shell_descriptor {
    const char *name;
    struct shell_stream *stream;
    const struct shell_descriptor *next;
};

static const char named_pipe_key;
static const char saved_file_key;
static const char descriptor_key;

struct shell_stream *shell_stream_of(struct shell_walker *walker, const struct shell_setting *setting,
                                     const struct shell_value *content)
{
    struct shell_stream *stream = ARENA_NEW(walker->arena, struct shell_stream);

    walker->work->done += sizeof(*stream);
    *stream =
        (struct shell_stream){*content, .overlaps = setting->overlaps, .conditions = setting->conditions};
    stream->content.flow = ARENA_NEW(walker->arena, struct data_flow);
    data_flow_connect(walker->arena, content->flow, stream->content.flow);
    return stream;
}

struct shell_stream *shell_stream_new_pipe(struct shell_walker *walker, const struct shell_setting *setting)
{
    struct shell_stream *stream = shell_stream_of(walker, setting, &(struct shell_value){0});

    stream->is_captured = true;
    return stream;
}

static struct shell_stream *new_unknown(struct shell_walker *walker, const struct shell_setting *setting,
                                        struct span span)
{
    struct shell_value content = shell_value_unknown(walker, span, NULL);

    return shell_stream_of(walker, setting, &content);
}

static void **slot_of(struct shell_walker *walker, const char *key, struct bytes name)
{
    return pair_map_slot(&walker->table, key, interner_add(&walker->unit->strings, name));
}

struct shell_stream *shell_descriptor(struct shell_walker *walker, const struct shell_setting *setting,
                                      const char *name)
{
    for (const struct shell_descriptor *each = setting->descriptors; each; each = each->next) {
        walker->work->done += sizeof(*each);
        if (string_is(each->name, name))
            return each->stream;
    }
    void **slot = slot_of(walker, &descriptor_key, bytes_of(name));
    return *slot ? *slot : (*slot = new_unknown(walker, setting, (struct span){0}));
}

void shell_descriptor_set(struct shell_walker *walker, struct shell_setting *setting, const char *name,
                          struct shell_stream *stream)
{
    struct shell_descriptor *descriptor = ARENA_NEW(walker->arena, struct shell_descriptor);

    *descriptor = (struct shell_descriptor){name, stream, setting->descriptors};
    setting->descriptors = descriptor;
}

void shell_share_script_input(struct shell_walker *walker, struct shell_setting *setting, struct span span)
{
    struct shell_stream *input = new_unknown(walker, setting, span);

    input->is_script = true;
    shell_descriptor_set(walker, setting, "0", input);
}

void shell_stream_add_named_pipe(struct shell_walker *walker, const struct shell_setting *setting,
                                 const struct shell_value *path)
{
    void **slot = slot_of(walker, &named_pipe_key, placed_text_bytes(&path->text));

    *slot = *slot ? *slot : new_unknown(walker, setting, path->span);
    walker->has_named_pipes = true;
}

/* One slot for ./a and a, a//b and a/b, ${a} and $a. NULL for what names no particular file. */
static void **saved_file_slot(struct shell_walker *walker, const struct shell_value *path)
{
    AUTO_BUFFER struct buffer spelling = {0};
    char name[PATH_MAX];
    size_t length = 0;

    if (path->text.length == 0 || path->text.length >= sizeof(name))
        return NULL;
    shell_value_spell(path, walker->unit, &spelling);
    if (!shell_spend(walker->work, SHELL_ITEM_WORK + spelling.length) || spelling.length >= sizeof(name))
        return NULL;
    for (const char *at = buffer_bytes(&spelling).data; *at; at++) {
        bool starts_part = length == 0 || name[length - 1] == '/';

        if (starts_part && at[0] == '.' && at[1] == '/')
            at++;
        else if (!strchr("{}", *at) && !(*at == '/' && starts_part && length > 0))
            name[length++] = *at;
    }

    struct bytes key = {name, length};
    /* $1 is another file in each function. */
    if (glob_matches_any(WORDS("-", "/dev/null", "/dev/std*", "$1", "$2", "$3"), key))
        return NULL;
    return slot_of(walker, &saved_file_key, key);
}

void shell_stream_save(struct shell_walker *walker, const struct shell_setting *setting,
                       const struct shell_value *path, struct data_flow *data)
{
    void **slot = saved_file_slot(walker, path);

    if (!slot)
        return;

    struct shell_stream *stream = *slot = *slot ? *slot : new_unknown(walker, setting, path->span);
    data_flow_connect(walker->arena, data, stream->content.flow);
    walker->has_saved_files = true;
}

struct shell_stream *shell_stream_saved_at(struct shell_walker *walker, const struct shell_value *path)
{
    void **slot = walker->has_saved_files ? saved_file_slot(walker, path) : NULL;

    return slot ? *slot : NULL;
}

static struct shell_stream *device_at(struct shell_walker *walker, const struct shell_setting *setting,
                                      const struct shell_value *path)
{
    struct bytes text = placed_text_bytes(&path->text);
    const char *leaf = strrchr(text.data, '/') + 1;

    if (string_is(text.data, "/dev/null") && !path->is_uncertain)
        return shell_stream_of(walker, setting, &(struct shell_value){0});
    if (glob_matches_any(WORDS("*dev/*stdin", "*dev/*stdout"), text))
        leaf = string_is(leaf, "stdin") ? "0" : "1";
    else if (!glob_matches_any(WORDS("*dev/*fd/*", "*proc/*/fd/*"), text))
        return NULL;

    struct shell_stream *stream = shell_descriptor(walker, setting, leaf);
    /* Any other path of that shape may lead elsewhere. */
    if (path->is_uncertain || !string_in(text.data, WORDS("/dev/stdin", "/dev/fd/0")))
        shell_value_doubt(&stream->content, 0);
    return stream;
}

struct shell_stream *shell_stream_at(struct shell_walker *walker, const struct shell_setting *setting,
                                     const struct shell_value *path)
{
    FOR_EACH (each, path->substitutions) {
        if ((*each)->kind != PART_READ_PIPE && (*each)->kind != PART_WRITE_PIPE)
            continue;
        if (path->text.length > 1)
            shell_value_doubt(&(*each)->stream->content, 0);
        return (*each)->stream;
    }

    struct shell_stream *stream =
        strchr(shell_value_text(path), '/') ? device_at(walker, setting, path) : NULL;
    if (!stream && walker->has_named_pipes)
        stream = *slot_of(walker, &named_pipe_key, placed_text_bytes(&path->text));
    return stream ? stream : shell_stream_saved_at(walker, path);
}

struct shell_value shell_stream_read(const struct shell_stream *stream, const struct shell_setting *setting)
{
    struct shell_value content = stream->content;

    if (content.text.length > 0 && (stream->readers > 1 || stream->overlaps != setting->overlaps))
        shell_value_doubt(&content, 0);
    return content;
}

void shell_stream_write(struct shell_walker *walker, const struct shell_call *call,
                        const struct shell_value *text)
{
    const struct shell_setting *setting = call->setting;
    struct shell_stream *stream = shell_descriptor(walker, setting, "1");
    struct data_flow *flow = stream->content.flow;

    data_flow_connect(walker->arena, call->step->output, flow);
    if (!stream->is_captured || call->is_alternative)
        return;

    struct shell_value more = text && shell_can_spare(walker->work, text->text.length)
                                  ? *text
                                  : shell_value_unknown(walker, call->step->span, NULL);
    more.flow = NULL;
    if (stream->writers++ > 0 || call->is_wrapped || stream->overlaps != setting->overlaps ||
        stream->conditions != setting->conditions || shell_descriptor(walker, setting, "2") == stream)
        shell_value_doubt(&more, 0);
    shell_value_append(walker, &stream->content, &more);
}

static struct shell_stream *open_file(struct shell_walker *walker, const struct shell_setting *setting,
                                      const struct shell_value *path)
{
    struct shell_stream *stream = shell_stream_at(walker, setting, path);
    struct bytes text = placed_text_bytes(&path->text);

    if (!stream) {
        struct shell_value *kept = ARENA_NEW(walker->arena, struct shell_value);

        *kept = *path;
        stream = new_unknown(walker, setting, path->span);
        stream->path = kept;
    }
    if (starts_with(text, "/dev/tcp/") || starts_with(text, "/dev/udp/"))
        *ARENA_APPEND(walker->arena, &walker->outline->sockets) = (struct shell_socket){
            starts_with(text, "/dev/tcp/") ? "/dev/tcp" : "/dev/udp", stream->content.flow};
    return stream;
}

/* The descriptor that <& or >& copies, or NULL if its target may be a file. */
static const char *copied_descriptor(struct shell_walker *walker, const struct shell_value *target)
{
    const char *text = shell_value_text(target);
    size_t digits = strspn(text, "0123456789");

    if (target->word && shell_value_is_only_gaps(target))
        FOR_EACH (part, target->word->parts)
            if (part->kind == PART_PARAMETER)
                return part->parameter->name;
    if (text[digits + (text[digits] == '-')])
        return NULL;
    return arena_copy(walker->arena, (struct bytes){text, digits}).data;
}

void shell_redirect(struct shell_walker *walker, struct shell_setting *setting,
                    const struct shell_redirection *redirection)
{
    const struct shell_value *target = &redirection->target;
    const char *name = redirection->syntax->descriptor;
    enum shell_redirect_kind kind = redirection->syntax->kind;
    const char *copied =
        kind == REDIRECT_COPY_IN || kind == REDIRECT_COPY_OUT ? copied_descriptor(walker, target) : NULL;
    struct shell_stream *stream;

    if (kind == REDIRECT_STRING || kind == REDIRECT_DOCUMENT)
        stream = shell_stream_of(walker, setting, target);
    else
        stream = copied ? shell_descriptor(walker, setting, copied) : open_file(walker, setting, target);
    /* A stream that is led to another descriptor may be read or written there. */
    if (copied || !string_is(name, "0"))
        shell_value_doubt(&stream->content, 0);
    if (copied && target->is_uncertain)
        shell_value_doubt(&shell_descriptor(walker, setting, name)->content, 0);
    /* Bash expands the name of such a file twice. */
    if (kind == REDIRECT_COPY_OUT && (target->may_be_text || strpbrk(shell_value_text(target), "$`(")))
        shell_note_unknown(walker, target->span);
    if (shell_name_length(name) > 0) {
        struct shell_value number = shell_value_unknown(walker, target->span, NULL);

        number.may_be_text = false;
        shell_variable_set(walker, shell_variable(walker, bytes_of(name)), number, NULL);
    }
    shell_descriptor_set(walker, setting, name, stream);
    if (kind == REDIRECT_WRITE_ALL || (kind == REDIRECT_COPY_OUT && !copied))
        shell_descriptor_set(walker, setting, "2", stream);
}

void shell_descriptors_keep(struct shell_walker *walker, const struct shell_setting *setting,
                            const struct shell_setting *changed, struct span span)
{
    for (const struct shell_descriptor *each = changed->descriptors;
         each != setting->descriptors && shell_spend(walker->work, 1); each = each->next) {
        struct shell_stream *replaced = shell_descriptor(walker, setting, each->name);
        struct shell_value *old = &replaced->content;
        const struct shell_value *new = &each->stream->content;

        data_flow_connect(walker->arena, new->flow, old->flow);
        data_flow_connect(walker->arena, old->flow, new->flow);
        if (old == new)
            continue;
        if (replaced->is_script)
            shell_note_unknown(walker, span);
        shell_value_doubt(old, 0);
        old->text = (struct placed_text){0};
        if (shell_spend(walker->work, new->text.length))
            placed_text_copy_all(walker->arena, &old->text, &new->text);
    }
}
