/* The subcommands of `lockgate audit`. Each gets its own name as argv[0] and returns the exit code. */
#pragma once

enum {
    AUDIT_EXIT_NEGATIVE = 1, /* no such job, or a broken chain */
    AUDIT_EXIT_ERROR = 2
};

int audit_export(int argc, char **argv);
int audit_head(int argc, char **argv);
int audit_list(int argc, char **argv);
int audit_report(int argc, char **argv);
int audit_show(int argc, char **argv);
int audit_verify(int argc, char **argv);

/* `exit_code`, unless standard output failed: an export cut short by a full disk must not look complete. */
int audit_check_output(int exit_code);
