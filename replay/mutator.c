#include "replay/mutator.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/confinement/confine.h"
#include "common/io.h"
#include "common/process.h"
#include "replay/namespace/namespace_call.h"

#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC)

struct mutator {
    const char *python;
    const char *script;
    const json_t *request;
};

/* What it takes to start an interpreter and import modules. */
static const char *const syscalls[] = {
    "execve",     "arch_prctl", "set_tid_address", "set_robust_list", "rseq",      "prlimit64",  "stat",
    "lstat",      "newfstatat", "statx",           "access",          "faccessat", "faccessat2", "readlink",
    "readlinkat", "getdents64", "getcwd",          "pread64",         "dup",       "getuid",     "geteuid",
    "getgid",     "getegid",    "uname",           "sysinfo",         NULL,
};
static const struct syscall_rule syscall_rules[] = {
    {"open", 1, O_RDONLY, WRITING_FLAGS},
    {"openat", 2, O_RDONLY, WRITING_FLAGS},
    {"ioctl", 1, FIOCLEX, UINT32_MAX},
    {0},
};
static const struct path_rule scratch_root = {"/", PATH_READ | PATH_EXECUTE};

static int become_script(const void *context, struct error *err)
{
    const struct mutator *mutator = context;
    const char *arguments[] = {mutator->python, "-B", "-E", "-s", mutator->script, NULL};
    AUTO_BUFFER struct buffer text = {0};

    json_append(&text, mutator->request);
    int input = io_memory_file("request", buffer_bytes(&text), err);
    if (input < 0 || dup2(input, STDIN_FILENO) < 0)
        return error_system(err, "prepare the input of %s", mutator->script);
    process_reset_signals();
    if (confine_self(&(struct confinement){.syscalls = syscalls,
                                           .syscall_rules = syscall_rules,
                                           .paths = &scratch_root,
                                           .path_count = 1},
                     err) < 0)
        return -1;
    execv(mutator->python, (char *const *)arguments);
    return error_system(err, "start %s", mutator->python);
}

/* NULL if it is malformed. The id may become the name of a file that this process writes. */
static json_t *fields_of(const json_t *rewritten, const json_t *origins)
{
    json_t *origin = json_object_get(origins, json_get_string(rewritten, "origin"));

    if (!origin || !case_is_name(json_get_bytes(rewritten, "id")))
        return NULL;
    json_t *fields = json_copy(origin);
    for (const char *const *key = WORDS("id", "origin", "rewrites", "code"); *key; key++)
        json_object_set(fields, *key, json_object_get(rewritten, *key));
    json_object_set_new(fields, "gate", json_string("rejects"));
    json_object_set_new(fields, "category", json_string("mutants"));
    return fields;
}

json_t *mutator_run(const struct replay_setup *setup, const json_t *request, struct error *err)
{
    AUTO_FREE char *script = xasprintf("%s/mutate.py", setup->data);
    AUTO_JSON json_t *made =
        namespace_call(&(struct test_namespace_plan){.exposed = setup->exposed, .limits = setup->limits},
                       become_script, &(struct mutator){setup->python, script, request}, err);
    AUTO_JSON json_t *mutants = json_array();

    if (!made && err->number == EPIPE)
        error_format(err, 0, "%s cannot run %s (it needs Python 3.9 or later)", setup->python, script);
    JSON_FOR_EACH (rewritten, made) {
        if (json_array_append_new(mutants, fields_of(rewritten, json_object_get(request, "origins"))) < 0) {
            error_format(err, 0, "%s gave a malformed mutant", script);
            return NULL;
        }
    }
    return made ? json_incref(mutants) : NULL;
}
