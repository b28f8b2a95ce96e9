/* The subcommands. See struct command. */
#pragma once

#include "cli/options.h"

int command_audit(int argc, char **argv);
int command_check(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_image(int argc, char **argv);
int command_keygen(int argc, char **argv);
int command_replay(int argc, char **argv);
int command_rules(int argc, char **argv);
int command_run(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_session(int argc, char **argv);
int command_status(int argc, char **argv);
int command_worker(int argc, char **argv);
