/*
 * A microVM's image: one file, which is also the guest's disk. An erofs file system comes first, then the
 * pieces below. erofs leaves its first KiB unused, and a line of JSON there says where they are.
 */
#pragma once

#include "common/error.h"

enum {
    /* Raise it when the guest's init, runner/boot.py or guest/microvm/contract.h change what they expect. */
    IMAGE_FORMAT = 2,
    /* Its init can neither resume from a snapshot nor use vsock. */
    OLDEST_IMAGE_FORMAT = 1,
};

enum image_piece {
    IMAGE_KERNEL,
    IMAGE_RAM_DISK,
    IMAGE_VMLINUX, /* the kernel as Firecracker takes it; IMAGE_NO_VMLINUX says why an image has none */
    IMAGE_PIECE_COUNT,
};

#define IMAGE_NO_VMLINUX "no_vmlinux"

/* Their keys in that line. */
extern const char *const image_piece_names[IMAGE_PIECE_COUNT];

/* Fails unless it is a whole image in a format that this version can start. `name` is for the message. */
int image_check(int fd, const char *name, struct error *err);
/* A read-only descriptor, if the file passes that check. */
int image_open(const char *path, struct error *err);
/* 0 if it is no image. */
int64_t image_format(int fd);
/* Fails with the reason if it has none. */
int image_check_vmlinux(int fd, struct error *err);
/* Writes the piece to `target`. */
int image_copy(int fd, enum image_piece piece, int target, struct error *err);
/* A copy of the piece in a sealed memory file. */
int image_extract(int fd, enum image_piece piece, struct error *err);
/* The same, of its first bytes. */
int image_extract_start(int fd, enum image_piece piece, int64_t most_bytes, struct error *err);
