/*
 * Starts a program without the C library, whose start-up asks the processor about its caches. A hypervisor
 * traps each such question, and init would spend most of its life there. Elsewhere than x86-64 the library
 * is used.
 */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SYSCALL_ARGUMENTS = 6
};

/* A system call; the arguments that are left out are 0. A failure is its errno, negated. */
#define bare_call(number, ...) bare_syscall(number, (const long[SYSCALL_ARGUMENTS]){__VA_ARGS__})

#ifdef __x86_64__
#define BARE_MAIN __attribute__((force_align_arg_pointer, noreturn)) void bare_main(void)

static inline long bare_syscall(long number, const long arguments[SYSCALL_ARGUMENTS])
{
    register long in_r10 __asm__("r10") = arguments[3];
    register long in_r8 __asm__("r8") = arguments[4];
    register long in_r9 __asm__("r9") = arguments[5];

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(in_r10), "r"(in_r8),
                       "r"(in_r9)
                     : "rcx", "r11", "memory");
    return number;
}
#else
#define BARE_MAIN int main(void)

static inline long bare_syscall(long number, const long arguments[SYSCALL_ARGUMENTS])
{
    long result =
        syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);

    return result < 0 ? -errno : result;
}
#endif

BARE_MAIN;
