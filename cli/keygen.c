/* lockgate keygen */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "config/curve_key.h"
#include "config/http_token.h"

int command_keygen(int argc, char **argv)
{
    bool show = false;
    bool token = false;
    const struct flag flags[] = {
        {"show", NULL, "print the public key of a file that exists", .on = &show},
        {"token", NULL, "make an HTTP token instead, and print its digest", .on = &token},
    };
    const struct usage usage = {
        "keygen", "FILE",
        "Writes a new CURVE key pair to FILE, readable only by you, and prints its public key.\n"
        "List a client's public key under its tenant's client_keys in the config file,\n"
        "and a token's digest under its http_tokens.",
        flags, COUNT_OF(flags)};
    struct key_pair keys;
    char digest[HTTP_TOKEN_DIGEST_SIZE];
    struct error err;
    int first = options_parse(&usage, argc, argv);

    if (argc - first != 1)
        return command_fail(EXIT_USAGE, "name one file for the key pair, as in: lockgate keygen agent.key");

    int result = token ? (show ? http_token_file_read : http_token_file_create)(argv[first], digest, &err)
                       : (show ? key_read_public : key_file_create)(argv[first], &keys, &err);
    if (result < 0)
        return command_fail(EXIT_FAILURE, "%s%s", err.message,
                            err.number == EEXIST ? " (a key is never replaced; --show prints its public half)"
                                                 : "");
    puts(token ? digest : keys.public);
    return EXIT_SUCCESS;
}
