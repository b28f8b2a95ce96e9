/*
 * libzmq, loaded when first called. It brings twenty libraries with it, which would double the time that each
 * role takes to start, and only the client and the roles that face the network use it.
 */
#pragma once

/* For a process that is about to lose its access to files. It ends the process if the library is missing. */
void libzmq_load(void);
