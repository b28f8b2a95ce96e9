/*
 * A microVM's image: one file, which is also the guest's disk. An erofs file system comes first, then the
 * pieces below. erofs leaves its first KiB unused, and a line of JSON there says where they are.
 */
#pragma once

#include "common/json.h"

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

/* That line of JSON; NULL if there is none. */
json_t *image_read_label(int fd);
/* Puts the piece after what is in `fd`, and says in `label` where. */
int image_append(int fd, json_t *label, enum image_piece piece, struct bytes content, struct error *err);
/* After the last piece: pads the file to whole blocks, and writes the label with that size. */
int image_write_label(int fd, json_t *label, struct error *err);
