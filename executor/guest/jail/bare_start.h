/*
 * Starts a program without the C library, whose start-up asks the processor about its caches. A hypervisor
 * traps each such question, and init would spend most of its life there. Elsewhere than x86-64 the library
 * is used.
 */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define BARE_MAIN __attribute__((force_align_arg_pointer, noreturn)) void bare_main(void)

/* A failure is a negative number. */
static inline long bare_call(long number, long first, long second, long third, long fourth)
{
    register long in_r10 __asm__("r10") = fourth;
    register long in_r8 __asm__("r8") = 0;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(in_r10), "r"(in_r8)
                     : "rcx", "r11", "memory");
    return number;
}
#else
#define BARE_MAIN int main(void)

static inline long bare_call(long number, long first, long second, long third, long fourth)
{
    return syscall(number, first, second, third, fourth, 0L);
}
#endif

BARE_MAIN;
