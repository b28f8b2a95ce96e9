/* A role's own folder in the state folder, which is root's and closed to every role when the service is root.
 */
#pragma once

#include <sys/types.h>

#include "common/error.h"

struct role_folder {
    const char *path;
    uid_t user;        /* as for privileges_become */
    mode_t open_modes; /* added to the mode of each folder that changes hands */
};

/*
 * Makes the folder if need be, and returns an O_PATH descriptor. Under root, it first gives the user what is
 * not the user's yet, such as the files of an earlier release or of a backup. If that is cut short, the next
 * call finishes it.
 */
int role_folder_open(const struct role_folder *folder, struct error *err);
/* The same, then gives up all privileges and makes it the working folder: its path is out of reach then. */
int role_folder_enter(const struct role_folder *folder, struct error *err);
