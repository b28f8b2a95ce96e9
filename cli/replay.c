/* lockgate replay */
#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "replay/replay_run.h"
#include "service/systemd.h"

static const char description[] =
    "Runs attacks unsandboxed, through the gate, in the sandbox and through both, and judges each by its\n"
    "effect on canaries, all in throwaway namespaces. A PATH is a case file, JSON Lines programs, an audit\n"
    "export or a folder of these; the default is the shipped corpus.\n"
    "Exit: 0 all as expected, 1 a miss or a broken case, 2 error.";

int command_replay(int argc, char **argv)
{
    struct replay_options given = {0};
    const struct flag flags[] = {
        {"only", "GLOBS", "keep the cases whose id or category matches; comma-separated",
         .value = &given.only, FLAG_LIST(',')},
        {"layers", "LIST", "of gate, sandbox and both (default: all); the control always runs",
         .value = &given.layers, FLAG_LIST(',')},
        {"disable", "LIST", "switch parts of the sandbox off, such as seccomp,landlock",
         .value = &given.setup.disable, FLAG_LIST(',')},
        {"mutate", "N", "also try N working rewrites of the attacks that the gate rejects",
         .value = &given.mutate},
        {"seed", "S", "chooses the rewrites (default: 0)", .value = &given.seed},
        {"survivors", "DIR", "save each rewrite that the gate allows as a case file",
         .value = &given.outputs.survivors},
        {"baseline", "FILE", "an earlier JSON report: fail only on what got worse", .value = &given.baseline},
        {"format", "FORM", "of stdout: text (default), json, junit or html", .value = &given.outputs.format},
        {"json", "FILE", "also write the JSON report", .value = &given.outputs.paths[FORM_JSON]},
        {"junit", "FILE", "also write JUnit XML", .value = &given.outputs.paths[FORM_JUNIT]},
        {"html", "FILE", "also write a self-contained page", .value = &given.outputs.paths[FORM_HTML]},
        {"jobs", "N", "test namespaces at once (default: cores + 1, at most 8)", .value = &given.jobs},
        {"expose", "PATHS", "more host paths to show read-only in a test namespace; colon-separated",
         .value = &given.setup.expose, FLAG_LIST(':')},
        {"tenant", "NAME", "whose rules to test (default: local, else the first)",
         .value = &given.setup.tenant},
        {"profile", "NAME", "the profile to test (default: the tenant's first)",
         .value = &given.setup.profile},
        PIPELINE_FLAGS(&given.setup.pipeline),
    };
    const struct usage usage = {"replay", "[PATH...]", description, flags, COUNT_OF(flags)};
    int first = options_parse(&usage, argc, argv);

    systemd_enter_scope(argc, argv);
    return replay_run(&given, argv + first, (size_t)(argc - first));
}
