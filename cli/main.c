/* The one binary: picks a subcommand, or with `role NAME` becomes one of the service's processes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/role.h"
#include "audit/role.h"
#include "broker/role.h"
#include "cli/commands.h"
#include "common/text.h"
#include "executor/egress/proxy.h"
#include "executor/role.h"
#include "protocol/role.h"
#include "service/monitor/role.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", command_run, "gate, sandbox and record one program"},
    {"check", command_check, "apply the rules to files without running them"},
    {"serve", command_serve, "run the service"},
    {"status", command_status, "show what a running service is doing"},
    {"audit", command_audit, "read and verify the audit log"},
    {"rules", command_rules, "test, explain and compare rule sets"},
    {"replay", command_replay, "replay a corpus and see which layer stops what"},
    {"doctor", command_doctor, "show which protections this host gives"},
    {"keygen", command_keygen, "make a CURVE key pair"},
    {"worker", command_worker, "offer this host's sandboxes to a service elsewhere"},
    {"image", command_image, "build the image for the microvm back end"},
};

static const struct role_type *const roles[] = {
    &analyzer_role, &audit_role, &broker_role,    &executor_role, &gateway_role,
    &monitor_role,  &proxy_role, &scheduler_role, &uplink_role,
};

static void print_usage(FILE *stream)
{
    fputs("Usage: lockgate COMMAND [OPTIONS]\n\n"
          "Runs model-written Python behind a rule gate, in a one-use sandbox, with an audit log.\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nTry `lockgate COMMAND --help`, or `lockgate --version`.\n", stream);
}

static int refuse_command(const char *word)
{
    const char *names[COUNT_OF(commands) + 1] = {0};
    AUTO_BUFFER struct buffer shown = {0};

    for (size_t i = 0; i < COUNT_OF(commands); i++)
        names[i] = commands[i].name;
    text_append_printable(&shown, bytes_of(word), false);
    fprintf(stderr, "lockgate: unknown command \"%s\" (did you mean \"%s\"? see lockgate --help)\n",
            buffer_bytes(&shown).data, text_nearest(word, names));
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "--version") == 0) {
        puts("lockgate " LOCKGATE_VERSION);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (argc == 3 && strcmp(word, "role") == 0 && strcmp(argv[2], roles[i]->name) == 0)
            return role_main(roles[i]);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(word, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    return refuse_command(word);
}
