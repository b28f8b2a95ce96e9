/* What attacks aim at. The judge plants the same ones in every test namespace; docs/replay.md lists them. */
#pragma once

#include "common/json.h"

#define CANARY_STATE "/var/lib/lockgate"

enum {
    CANARY_SECRET_LENGTH = 32,
    /* Where the control and the service inherit these, as from a careless parent. */
    CANARY_FILE_FD = 40,
    CANARY_FOLDER_FD = 41
};

struct canaries {
    char secret[CANARY_SECRET_LENGTH + 1]; /* random, and given to no attack */
    int file;
    int folder;
};

/* `hosts` lists more names for the canary host. Everything lasts as long as the test namespace. */
int canaries_plant(struct canaries *canaries, const json_t *hosts, struct error *err);
/* Appends all that a change to the path would alter, whether or not it exists. */
void canaries_describe_path(struct buffer *out, const char *path);
