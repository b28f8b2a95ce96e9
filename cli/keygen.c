/* lockgate keygen */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "config/curve_key.h"

int command_keygen(int argc, char **argv)
{
    bool show = false;
    const struct flag flags[] = {
        {"show", NULL, "print the public key of a file that exists", .on = &show},
    };
    const struct usage usage = {
        "keygen", "FILE",
        "Writes a new CURVE key pair to FILE, readable only by you, and prints its public key.\n"
        "List a client's public key under its tenant's client_keys in the config file.",
        flags, COUNT_OF(flags)};
    struct key_pair keys;
    struct error err;
    int first = options_parse(&usage, argc, argv);

    if (argc - first != 1)
        return command_fail(EXIT_USAGE, "name one file for the key pair, as in: lockgate keygen agent.key");
    if ((show ? key_read_public : key_file_create)(argv[first], &keys, &err) < 0)
        return command_fail(EXIT_FAILURE, "%s%s", err.message,
                            err.number == EEXIST ? " (a key is never replaced; --show prints its public half)"
                                                 : "");
    puts(keys.public);
    return EXIT_SUCCESS;
}
