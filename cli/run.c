/* lockgate run */
#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "clients/c/run_program.h"

int command_run(int argc, char **argv)
{
    struct flag_values env = {0};
    struct flag_values files = {0};
    struct flag_values packages = {0};
    struct run_options run = {
        .client.pipeline.slots = "1", .env = env.items, .files = files.items, .packages = packages.items};
    const struct flag flags[] = {
        {"code", "CODE", "the program itself", .value = &run.code, .letter = 'c'},
        {"language", "NAME", "python, or in a workspace bash (the default for a FILE.sh)",
         .value = &run.language},
        {"cwd", "DIR", "the folder in the sandbox to run in", .value = &run.cwd},
        {"json", NULL, "print the whole reply as JSON", .on = &run.as_json},
        {"timeout", "SECONDS", "a wall-clock limit, within the profile's", .value = &run.timeout},
        {"memory-mib", "MIB", "a memory limit, within the profile's", .value = &run.memory_mib},
        {"stdin", "FILE", "the program's input; - is this command's", .value = &run.input},
        {"env", "NAME=VALUE", "an environment variable; repeatable", .values = &env},
        {"file", "PATH", "a file to put in the workspace; repeatable", .values = &files},
        {"package", "NAME==VERSION", "a package that the profile offers; repeatable", .values = &packages},
        {"output", "DIR", "where to save the files and figures that the program makes", .value = &run.output},
        {"profile", "NAME", "a profile of the config", .value = &run.client.profile},
        {"user", "NAME", "whose job it is, for quotas and the audit log", .value = &run.user},
        {"id", "ID", "the job's id; repeating a job with it gives the stored result", .value = &run.id},
        PIPELINE_FLAGS(&run.client.pipeline),
        CONNECTION_FLAGS(&run.client),
    };
    const struct usage usage = {
        "run", "FILE | - | -c CODE",
        "Gates, sandboxes and records one program, and passes its output on. It uses the service that is\n"
        "up in the state folder, or else starts one of its own for this job. Shell needs --workspace.\n\n"
        "Exit codes: 0 ok, 1 the program failed, 2 usage, 124 timeout, 126 rejected, 137 limit or killed,\n"
        "130 cancelled, 125 anything else.",
        flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    if (argc - first + (run.code != NULL) != 1)
        return command_fail(EXIT_USAGE,
                            "give one program: a FILE, - for stdin, or -c CODE (see lockgate run --help)");
    run.program = run.code ? NULL : argv[first];
    return run_program(&run);
}
