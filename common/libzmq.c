#include "common/libzmq.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <zmq.h>

/* As the dynamic loader's. */
enum {
    EXIT_MISSING_LIBRARY = 127
};

/* clang-format off */
#define FUNCTIONS(X) \
    X(int, bind, (void *s_, const char *addr_), (s_, addr_)) \
    X(int, close, (void *s_), (s_)) \
    X(int, connect, (void *s_, const char *addr_), (s_, addr_)) \
    X(void *, ctx_new, (void), ()) \
    X(int, ctx_set, (void *context_, int option_, int optval_), (context_, option_, optval_)) \
    X(int, ctx_term, (void *context_), (context_)) \
    X(int, curve_keypair, (char *z85_public_key_, char *z85_secret_key_), (z85_public_key_, z85_secret_key_)) \
    X(int, curve_public, (char *z85_public_key_, const char *z85_secret_key_), (z85_public_key_, z85_secret_key_)) \
    X(int, getsockopt, (void *s_, int option_, void *optval_, size_t *optvallen_), (s_, option_, optval_, optvallen_)) \
    X(int, msg_close, (zmq_msg_t *msg_), (msg_)) \
    X(void *, msg_data, (zmq_msg_t *msg_), (msg_)) \
    X(int, msg_get, (const zmq_msg_t *msg_, int property_), (msg_, property_)) \
    X(const char *, msg_gets, (const zmq_msg_t *msg_, const char *property_), (msg_, property_)) \
    X(int, msg_init, (zmq_msg_t *msg_), (msg_)) \
    X(int, msg_init_data, (zmq_msg_t *msg_, void *data_, size_t size_, zmq_free_fn *ffn_, void *hint_), (msg_, data_, size_, ffn_, hint_)) \
    X(int, msg_more, (const zmq_msg_t *msg_), (msg_)) \
    X(int, msg_move, (zmq_msg_t *dest_, zmq_msg_t *src_), (dest_, src_)) \
    X(int, msg_recv, (zmq_msg_t *msg_, void *s_, int flags_), (msg_, s_, flags_)) \
    X(int, msg_send, (zmq_msg_t *msg_, void *s_, int flags_), (msg_, s_, flags_)) \
    X(size_t, msg_size, (const zmq_msg_t *msg_), (msg_)) \
    X(int, poll, (zmq_pollitem_t *items_, int nitems_, long timeout_), (items_, nitems_, timeout_)) \
    X(int, send, (void *s_, const void *buf_, size_t len_, int flags_), (s_, buf_, len_, flags_)) \
    X(int, setsockopt, (void *s_, int option_, const void *optval_, size_t optvallen_), (s_, option_, optval_, optvallen_)) \
    X(void *, socket, (void *context_, int type_), (context_, type_)) \
    X(int, socket_monitor, (void *s_, const char *addr_, int events_), (s_, addr_, events_)) \
    X(uint8_t *, z85_decode, (uint8_t *dest_, const char *string_), (dest_, string_)) \
    X(char *, z85_encode, (char *dest_, const uint8_t *data_, size_t size_), (dest_, data_, size_))
/* clang-format on */

/* Written once, as the dynamic loader's own table would be. */
static struct {
#define MEMBER(type, name, parameters, arguments) __typeof__(zmq_##name) *(name);
    FUNCTIONS(MEMBER)
} loaded;

static void *find(void *library, const char *name)
{
    void *function = library ? dlsym(library, name) : NULL;

    if (!function) {
        fprintf(stderr, "lockgate: cannot load ZeroMQ (the package libzmq5): %s\n", dlerror());
        _exit(EXIT_MISSING_LIBRARY);
    }
    return function;
}

static void load(void)
{
    void *library = dlopen("libzmq.so.5", RTLD_NOW | RTLD_LOCAL);

#define FIND(type, name, parameters, arguments) \
    loaded.name = (__typeof__(loaded.name))find(library, "zmq_" #name);
    FUNCTIONS(FIND)
}

void libzmq_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are lists and types, not expressions */
#define FORWARD(type, name, parameters, arguments) \
    type zmq_##name parameters                     \
    {                                              \
        libzmq_load();                             \
        return loaded.name arguments;              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
FUNCTIONS(FORWARD)
