/* lockgate doctor */
#include "cli/commands.h"
#include "cli/shared_flags.h"
#include "doctor/diagnosis.h"

int command_doctor(int argc, char **argv)
{
    struct pipeline_options options = {0};
    const char *name = NULL;
    bool as_json = false;
    const struct flag flags[] = {
        SANDBOX_FLAGS(&options),
        {"profile", "NAME", "the profile to probe (default: default, else the first)", .value = &name},
        {"json", NULL, "print the findings as JSON", .on = &as_json},
    };
    const struct usage usage = {"doctor", NULL,
                                "Runs probe jobs, and lists each protection as on or off, with the fix. Run "
                                "it as the service's user.\n"
                                "Exits 0 when all are on, 1 when one is off or no job can run.",
                                flags, COUNT_OF(flags)};

    options_parse(&usage, argc, argv);
    return doctor_run(&options, name, as_json);
}
