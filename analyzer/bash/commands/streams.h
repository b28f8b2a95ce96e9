/* Pipes, here-documents and files, and the descriptors that lead to them. */
#pragma once

#include "analyzer/bash/commands/walker.h"

struct shell_stream {
    struct shell_value content;     /* its flow is never NULL */
    const struct shell_value *path; /* of a file that a redirection opened, or NULL */
    bool is_captured;               /* something in the block reads what is written to it */
    bool is_script;                 /* a shell may be reading its commands from it */
    size_t writers;
    size_t readers;
    unsigned overlaps; /* these two are those of the setting where it was made */
    unsigned conditions;
};

struct shell_stream *shell_stream_of(struct shell_walker *walker, const struct shell_setting *setting,
                                     const struct shell_value *content);
/* An empty one, which takes what commands write. */
struct shell_stream *shell_stream_new_pipe(struct shell_walker *walker, const struct shell_setting *setting);
/* Gives the setting an input that its commands share with a shell. */
void shell_share_script_input(struct shell_walker *walker, struct shell_setting *setting, struct span span);
/* The stream that a path leads to, or NULL for a file of which nothing is known. */
struct shell_stream *shell_stream_at(struct shell_walker *walker, const struct shell_setting *setting,
                                     const struct shell_value *path);
void shell_stream_add_named_pipe(struct shell_walker *walker, const struct shell_setting *setting,
                                 const struct shell_value *path);
/* From here on, the file at that path may hold the data. Paths are compared as the block spells them. */
void shell_stream_save(struct shell_walker *walker, const struct shell_setting *setting,
                       const struct shell_value *path, struct data_flow *data);
/* NULL unless shell_stream_save has had that path. */
struct shell_stream *shell_stream_saved_at(struct shell_walker *walker, const struct shell_value *path);
/* Its content for the latest reader. That is a guess if another reader may have taken a part. */
struct shell_value shell_stream_read(const struct shell_stream *stream, const struct shell_setting *setting);
/* `text` is NULL if the call's output is not known. */
void shell_stream_write(struct shell_walker *walker, const struct shell_call *call,
                        const struct shell_value *text);

struct shell_stream *shell_descriptor(struct shell_walker *walker, const struct shell_setting *setting,
                                      const char *name);
void shell_descriptor_set(struct shell_walker *walker, struct shell_setting *setting, const char *name,
                          struct shell_stream *stream);
void shell_redirect(struct shell_walker *walker, struct shell_setting *setting,
                    const struct shell_redirection *redirection);
/* For `exec` without a command: what `changed` has beyond `setting` holds for later commands too. */
void shell_descriptors_keep(struct shell_walker *walker, const struct shell_setting *setting,
                            const struct shell_setting *changed, struct span span);
