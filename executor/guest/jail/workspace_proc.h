/*
 * A workspace's /proc. Programs such as ps need every process there by number, and also files such as
 * /proc/stat, which a mount with subset=pid lacks. So this mounts a whole one, and covers each entry that is
 * not a process: with the made-up entry of the same name in the root's own /proc, or else with an empty one.
 */
#pragma once

#include "common/error.h"

/* `root` is the folder that is, or will be, the root; "" for the present one. */
int workspace_proc_mount(const char *root, struct error *err);
