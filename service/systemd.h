/* Working with systemd, where there is one. Neither call does anything elsewhere. */
#pragma once

/*
 * On cgroup v2, jobs can be limited only beneath a cgroup that the service has to itself, and a login shell's
 * is shared. In that case this runs the command again, with the same pid, in a scope that systemd delegates
 * to it. `argv` starts with the subcommand.
 */
void systemd_enter_scope(int argc, char **argv);
/* For a unit of Type=notify. */
void systemd_notify_ready(void);
