/* The one binary: picks a subcommand, or with `role NAME` becomes one of the service's processes. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/role.h"
#include "audit/role.h"
#include "broker/role.h"
#include "cli/commands.h"
#include "executor/egress/proxy.h"
#include "executor/launcher/role.h"
#include "executor/role.h"
#include "protocol/role.h"
#include "service/monitor/role.h"

static const struct command commands[] = {
    {"run", command_run, "gate, sandbox and record one program"},
    {"session", command_session, "run blocks, start processes and move files in a session"},
    {"check", command_check, "apply the rules to files without running them"},
    {"serve", command_serve, "run the service"},
    {"status", command_status, "show what a running service is doing"},
    {"audit", command_audit, "read and verify the audit log"},
    {"rules", command_rules, "test, explain and compare rule sets"},
    {"replay", command_replay, "replay a corpus and see which layer stops what"},
    {"doctor", command_doctor, "show which protections this host gives"},
    {"keygen", command_keygen, "make a CURVE key pair or an HTTP token"},
    {"worker", command_worker, "offer this host's sandboxes to a service elsewhere"},
    {"image", command_image, "build the image for the microvm and firecracker back ends"},
};

static const struct role_type *const roles[] = {
    &analyzer_role, &audit_role,   &broker_role, &executor_role,  &gateway_role, &http_role,
    &launcher_role, &monitor_role, &proxy_role,  &scheduler_role, &uplink_role,
};

int main(int argc, char **argv)
{
    const struct command_group group = {
        "", "Runs model-written Python behind a rule gate, in a one-use sandbox, with an audit log.",
        commands, COUNT_OF(commands)};

    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (argc == 3 && strcmp(argv[1], "role") == 0 && strcmp(argv[2], roles[i]->name) == 0)
            return role_main(roles[i]);
    return group_answer_help(&group, argc, argv) ? EXIT_SUCCESS : group_run(&group, argc, argv);
}
