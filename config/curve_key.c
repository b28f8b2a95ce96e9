#include "config/curve_key.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zmq.h>

#include "common/buffer.h"
#include "common/io.h"

#define Z85_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

enum {
    KEY_SIZE = 32,
    MAX_FILE_SIZE = 16 * 1024
};

bool key_is_valid(const char *text)
{
    uint8_t key[KEY_SIZE];

    return strlen(text) == KEY_LENGTH && strspn(text, Z85_CHARACTERS) == KEY_LENGTH &&
           zmq_z85_decode(key, text);
}

int key_file_write(const char *path, struct bytes secret, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

    if (fd < 0)
        return error_system(err, "create %s", path);
    if (io_write_all(fd, secret, err) < 0 || (fsync(fd) < 0 && error_system(err, "sync") < 0)) {
        unlink(path);
        return error_prefix(err, "%s", path);
    }
    return 0;
}

int key_file_create(const char *path, struct key_pair *keys, struct error *err)
{
    if (zmq_curve_keypair(keys->public, keys->secret) < 0)
        return error_system(err, "make a key pair (was libzmq built with CURVE?)");

    AUTO_FREE char *text =
        xasprintf("#   A ZeroMQ CURVE key pair. Keep this file secret.\n\nmetadata\ncurve\n"
                  "    public-key = \"%s\"\n    secret-key = \"%s\"\n",
                  keys->public, keys->secret);
    return key_file_write(path, bytes_of(text), err);
}

/* Copies the key that starts `text`, or leaves "". */
static void copy_key(const char *text, char key[KEY_LENGTH + 1])
{
    snprintf(key, KEY_LENGTH + 1, "%.*s", KEY_LENGTH, text);
    if (strspn(text, Z85_CHARACTERS) != KEY_LENGTH || !key_is_valid(key))
        key[0] = '\0';
}

static void find_key(const char *text, const char *label, char key[KEY_LENGTH + 1])
{
    const char *found = strstr(text, label);
    const char *quote = found ? strpbrk(found, "\"'\n") : NULL;

    copy_key(quote && *quote != '\n' ? quote + 1 : "", key);
}

static int read_keys(const char *path, struct key_pair *keys, struct error *err)
{
    AUTO_BUFFER struct buffer file = {.cap = MAX_FILE_SIZE};

    if (buffer_read_file(&file, AT_FDCWD, path, err) < 0)
        return -1;
    const char *text = buffer_bytes(&file).data;
    find_key(text, "public-key", keys->public);
    find_key(text, "secret-key", keys->secret);
    if (!keys->public[0])
        copy_key(text, keys->public);
    if (!keys->public[0])
        return error_set(err, "%s holds no CURVE key (make one with `lockgate keygen FILE`)", path);
    return 0;
}

int key_file_read(const char *path, struct key_pair *keys, struct error *err)
{
    char derived[KEY_LENGTH + 1];

    if (read_keys(path, keys, err) < 0)
        return -1;
    if (!keys->secret[0])
        return error_set(err, "%s holds only a public key, and the secret one is needed", path);
    if (zmq_curve_public(derived, keys->secret) < 0 || strcmp(derived, keys->public) != 0)
        return error_set(err, "the two keys in %s do not belong together", path);
    return 0;
}

int key_read_public(const char *key_or_path, struct key_pair *keys, struct error *err)
{
    *keys = (struct key_pair){0};
    /* Z85 has "/" and ".", so a path of the right length looks like a key. */
    if (key_is_valid(key_or_path) && access(key_or_path, F_OK) < 0) {
        copy_key(key_or_path, keys->public);
        return 0;
    }
    return read_keys(key_or_path, keys, err);
}
