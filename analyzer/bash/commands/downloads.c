#include "analyzer/bash/commands/downloads.h"

#include "analyzer/bash/commands/options.h"
#include "analyzer/bash/commands/streams.h"

static const struct downloader {
    const char *const *names;
    struct option_syntax syntax;
    char file_letter;   /* the value names the file */
    char folder_letter; /* the value names its folder */
    char remote_letter; /* the file is named after the URL. Without such a letter, that is the default. */
} downloaders[] = {
    {WORDS("curl"),
     {"AbcCdDeEFHKmoPQrtTuUwxXyYz",
      .long_options = WORDS("o=output", "P=output-dir", "O:remote-name", "O:remote-name-all")},
     'o',
     'P',
     'O'},
    {WORDS("wget", "wget2"),
     {"aABDeiIlnoOPQRtTUwX", .long_options = WORDS("O=output-document", "P=directory-prefix", "O:spider")},
     .file_letter = 'O',
     .folder_letter = 'P'},
    {WORDS("aria2c"), {"dijlosx", .long_options = WORDS("o=out", "d=dir")}, 'o', .folder_letter = 'd'},
};

/* The last part of a path, or of a URL without its query. */
static struct shell_value last_part(struct shell_walker *walker, const struct shell_value *path)
{
    const char *text = shell_value_text(path);
    size_t end = strcspn(text, "?#");
    const char *slash = memrchr(text, '/', end);

    return shell_value_slice(walker, path, span_between(slash ? (size_t)(slash + 1 - text) : 0, end));
}

/* `folder` may be empty. */
static void save_in(struct shell_walker *walker, const struct shell_call *call, struct shell_value folder,
                    struct shell_value name, struct data_flow *data)
{
    struct shell_value parts[] = {folder, name};

    if (folder.text.length > 0)
        name = shell_values_join(walker, (struct shell_values){parts, COUNT_OF(parts)}, "/");
    shell_stream_save(walker, call->setting, &name, data);
}

static void follow_downloader(struct shell_walker *walker, const struct shell_call *call,
                              const struct downloader *downloader)
{
    struct option_reader reader = {walker, &downloader->syntax, .rest = shell_values_after(call->argv, 1)};
    struct shell_values files = {0};
    struct shell_values urls = {0};
    struct shell_value folder = {0};
    bool uses_remote_name = !downloader->remote_letter;

    while (reader.rest.count > 0 && shell_spend(walker->work, 2 * sizeof(struct shell_value))) {
        struct shell_option option;

        if (!shell_next_option(&reader, &option)) {
            if (reader.rest.count > 0 && strchr(shell_value_text(reader.rest.items), '/'))
                *ARENA_APPEND(walker->arena, &urls) = *reader.rest.items;
            reader.rest = shell_values_after(reader.rest, 1);
        } else if (option.letter == downloader->file_letter) {
            *ARENA_APPEND(walker->arena, &files) = option.value;
            uses_remote_name = uses_remote_name && downloader->remote_letter;
        } else if (option.letter == downloader->folder_letter) {
            folder = option.value;
        } else if (option.letter == downloader->remote_letter) {
            uses_remote_name = true;
        }
    }
    FOR_EACH (file, files)
        save_in(walker, call, folder, *file, call->step->output);
    FOR_EACH (url, urls)
        if (uses_remote_name)
            save_in(walker, call, folder, last_part(walker, url), call->step->output);
}

/* `cp FILE TARGET` and its like, where the target may be a folder. */
static void follow_copy(struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_value *target = &call->argv.items[call->argv.count - 1];
    const struct shell_stream *source = shell_stream_saved_at(walker, target - 1);

    if (!source)
        return;
    shell_stream_save(walker, call->setting, target, source->content.flow);
    save_in(walker, call, *target, last_part(walker, target - 1), source->content.flow);
}

/* Text that only quotes a response, as a here-document with a token in it does, is no download. */
static bool passes_input_on(struct shell_walker *walker, const struct shell_call *call)
{
    const struct shell_stream *input = shell_descriptor(walker, call->setting, "0");

    return string_in(call->invocation->name, WORDS("cat", "tee", "gunzip", "zcat", "base64", "tr")) &&
           input->is_captured && shell_value_is_only_gaps(&input->content);
}

void shell_follow_download(struct shell_walker *walker, const struct shell_call *call)
{
    const char *name = call->invocation->name;
    const struct downloader *downloader = NULL;

    for (const struct downloader *each = downloaders; each < downloaders + COUNT_OF(downloaders); each++)
        downloader = string_in(name, each->names) ? each : downloader;
    if (string_in(name, WORDS("cp", "mv", "install")) && call->argv.count > 2)
        follow_copy(walker, call);
    if (!downloader && !passes_input_on(walker, call))
        return;

    const struct shell_value *redirected = shell_descriptor(walker, call->setting, "1")->path;
    if (redirected)
        shell_stream_save(walker, call->setting, redirected, call->step->output);
    if (downloader)
        follow_downloader(walker, call, downloader);
    for (size_t i = 1; string_is(name, "tee") && i < call->argv.count; i++)
        shell_stream_save(walker, call->setting, &call->argv.items[i], call->step->output);
}
