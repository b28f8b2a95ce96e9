/* Finding and asking the host's programs, for `serve`'s survey and for `image build`. */
#pragma once

#include "executor/backends/host_python.h"
#include "executor/launcher/subprocess.h"

/* The path of `name`, a path or a command, for the caller to free. The error names any package. */
char *program_find(const char *name, const char *package, struct error *err);
/* As host_python_find, but a wrapper script, such as pyenv's, is asked what it starts. */
int program_find_python(const char *path, struct host_python *out, struct error *err);
/* Runs one of lockgate's scripts, by its place in the data folder, and appends what it prints. */
int program_ask_python(const char *python, const char *flags, const char *script, struct bytes input,
                       struct buffer *answer, struct error *err);
/* Runs the plan to its end. Its stdout and stderr are appended to `output`. A negative `timeout_us` is none.
 */
int program_run(const struct subprocess_plan *plan, int64_t timeout_us, struct buffer *output,
                struct error *err);
/* The same, for a NULL-ended command that runs as this process does. */
int program_ask(const char *const *command, int64_t timeout_us, struct buffer *output, struct error *err);
/* Gives -1, and an error that says that `program` ended, with the end of its log. */
int program_explain(const char *program, const struct buffer *log, struct error *err);
