/* Messages over one stream socket, driven by a libevent loop. Nothing here blocks except link_flush. */
#pragma once

#include <event2/event.h>

#include "protocol/message.h"

#define LINK_MAX_MESSAGE_SIZE (2047 * MIB)

struct link;

/* Who is at the other end. There is no default: link_new aborts without one. */
enum link_trust {
    /*
     * A sandbox, or a process with fewer rights than this one. Its messages are held to the sizes below, and
     * their JSON must be cheap to parse. A bad one closes the link, and this process carries on.
     */
    LINK_UNTRUSTED = 1,
    /*
     * `serve`, or another role, which has applied the operator's size limits. A bad message is a bug or a
     * break-in, and only a restart brings a new link, so it also ends this process's loop.
     */
    LINK_TRUSTED,
};

struct link_options {
    enum link_trust trust;
    /* For an untrusted peer. A larger message closes the link before any of it is stored. */
    size_t max_message_size;
    size_t max_header_size; /* 0 for no limit but the message's */
    bool accept_fds;        /* never from a peer that has run a job's code */
    /* Owns the message. */
    void (*on_message)(void *context, struct message *message);
    /* At most once, and nothing follows. `why` is NULL when the peer simply closed. */
    void (*on_close)(void *context, const struct error *why);
    /* Optional: every message that one read brought has been delivered. */
    void (*on_idle)(void *context);
    /* Optional: all that had to be queued has been written. It may send more, but not delete the link. */
    void (*on_drained)(void *context);
    void *context;
};

/* Takes over `fd`. Callbacks come only from the loop, never from inside a link_ call. */
struct link *link_new(struct event_base *loop, int fd, const struct link_options *options);
/* The same, with LINK_TRUSTED, to another role of this service. */
struct link *link_to_role(struct event_base *loop, int fd, void (*on_message)(void *, struct message *),
                          void (*on_close)(void *, const struct error *), void *context);
/* Drops what is unsent. Accepts NULL, and is safe inside the link's own callbacks. */
void link_delete(struct link *link);
/* The same for on_close: logs `why` if there is one, and sets the pointer to NULL. */
void link_drop(struct link **link, const char *peer, const struct error *why);

/*
 * Consumes the reference to `header`, so json_pack(...) can be the argument; the parts stay the caller's.
 * What cannot be written now is copied and queued. A failure shows as on_close. With a NULL link the message
 * is dropped, as it would be if the peer died just after this call.
 */
void link_send(struct link *link, json_t *header, const struct bytes *parts, size_t part_count);
/*
 * The same, to a trusted peer, for messages of any size. Those of one lane keep their order, and lanes take
 * turns, so that a large message holds up no other lane. A tenant's name is its lane. Parts that lie in
 * `owner`, which may be NULL, are not copied: it is kept until they are sent.
 */
void link_send_in_lane(struct link *link, const char *lane, json_t *header, const struct bytes *parts,
                       size_t part_count, struct message *owner);
/* As link_send, to any peer, with one part. It lies in `owner`, which is kept until it is sent, and is not
 * copied. */
void link_send_borrowed(struct link *link, json_t *header, struct bytes part, struct message *owner);
/* As link_send, with descriptors, which it takes over. */
void link_send_fds(struct link *link, json_t *header, struct fd_list *fds);

/* Bytes queued for a slow peer. The sender bounds this. */
size_t link_backlog(const struct link *link);
/* The part of that which waits in this lane. */
size_t link_lane_backlog(const struct link *link, const char *lane);
/* Until this lane is empty, it shares at most 32 MB a second with the other slow ones. */
void link_slow_lane(struct link *link, const char *lane);
/* Waits until the queue is written, for a process about to exit. False if time ran out. */
bool link_flush(struct link *link, int timeout_ms);
/* Stops accepting descriptors, when the peer is about to become untrusted. */
void link_refuse_fds(struct link *link);
