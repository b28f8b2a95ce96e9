#include "broker/zap.h"

#include <stdlib.h>

#include "broker/frames.h"
#include "common/clock.h"
#include "common/log.h"

#define ZAP_ENDPOINT "inproc://zeromq.zap.01"

/* The frames of a request (ZeroMQ RFC 27), as a ROUTER sees them. */
enum {
    ZAP_ROUTE,
    ZAP_DELIMITER,
    ZAP_VERSION,
    ZAP_REQUEST_ID,
    ZAP_DOMAIN,
    ZAP_ADDRESS,
    ZAP_IDENTITY,
    ZAP_MECHANISM,
    ZAP_KEY,
    ZAP_FRAME_COUNT
};

struct zap {
    void *socket;
    struct watch *signalled;
    zap_decision *allows;
    void *context;
    int64_t quiet_until_us; /* refused clients retry, and must not fill the log */
};

static void log_refusal(struct zap *zap, const char *domain, const char *key)
{
    int64_t now_us = clock_monotonic_us();

    if (now_us < zap->quiet_until_us)
        return;
    zap->quiet_until_us = now_us + US_PER_SECOND;
    log_warning("refused the key %s for %s", key, domain);
}

static void answer(struct zap *zap, const struct frames *request)
{
    const struct bytes *frames = request->items;
    AUTO_FREE char *domain = xmemdup(frames[ZAP_DOMAIN]);
    char key[CURVE_KEY_SIZE] = "";
    bool allowed = request->count == ZAP_FRAME_COUNT &&
                   bytes_equal(frames[ZAP_MECHANISM], bytes_of("CURVE")) &&
                   frames[ZAP_KEY].length == CURVE_KEY_BYTES &&
                   zmq_z85_encode(key, (const uint8_t *)frames[ZAP_KEY].data, CURVE_KEY_BYTES) &&
                   zap->allows(zap->context, domain, key);
    const struct bytes verdict[] = {
        bytes_of(allowed ? "200" : "400"), bytes_of(allowed ? "OK" : "unknown key"),
        bytes_of(allowed ? key : ""), bytes_of(""), /* metadata */
    };

    if (!allowed)
        log_refusal(zap, domain, key);
    frames_send(zap->socket, frames, ZAP_REQUEST_ID + 1, verdict, COUNT_OF(verdict));
}

static void on_signal(void *context)
{
    struct zap *zap = context;

    while (socket_events(zap->socket) & ZMQ_POLLIN) {
        AUTO_FRAMES struct frames request = {0};

        if (frames_receive(zap->socket, ZAP_FRAME_COUNT, &request) && request.count > ZAP_MECHANISM)
            answer(zap, &request);
    }
}

struct zap *zap_new(struct event_base *loop, void *zmq, zap_decision *allows, void *context,
                    struct error *err)
{
    struct zap *zap = xmalloc(sizeof(*zap));

    *zap = (struct zap){.socket = zmq_socket(zmq, ZMQ_ROUTER), .allows = allows, .context = context};
    if (!zap->socket || zmq_bind(zap->socket, ZAP_ENDPOINT) < 0 ||
        !(zap->signalled = socket_watch(loop, zap->socket, on_signal, zap))) {
        error_format_system(err, "start the ZAP handler");
        zap_delete(zap);
        return NULL;
    }
    on_signal(zap);
    return zap;
}

void zap_delete(struct zap *zap)
{
    if (!zap)
        return;
    watch_free(zap->signalled);
    if (zap->socket)
        zmq_close(zap->socket);
    free(zap);
}
