/* The settings as structs. docs/configuration.md describes each key. Times are in seconds. */
#pragma once

#include "protocol/limits.h"

#define USUAL_PYTHON "/usr/bin/python3"

#define AUTO_SETTINGS CLEANUP(settings_release)
/* Declares `tenant`, and `endpoint` as a pointer to each of its endpoints in turn. */
#define FOR_EACH_ENDPOINT(tenant, endpoint, settings)           \
    FOR_EACH (tenant, (settings)->tenants)                      \
        for (size_t kind = 0; kind < SOCKET_KIND_COUNT; kind++) \
            FOR_EACH (endpoint, (tenant)->endpoints[kind])

enum backend_kind {
    BACKEND_NATIVE,
    BACKEND_BUBBLEWRAP,
    BACKEND_FIREJAIL,
    BACKEND_RUNC,
    BACKEND_GVISOR,
    BACKEND_DOCKER,
    BACKEND_MICROVM,
    BACKEND_FIRECRACKER
};

/* These boot the kernel in an image from `lockgate image build`, which also holds the interpreter. */
static inline bool backend_is_vm(enum backend_kind kind)
{
    return kind == BACKEND_MICROVM || kind == BACKEND_FIRECRACKER;
}

/* These show a sandbox nothing of the host's files: all that it needs of lockgate's comes over its stream. */
static inline bool backend_has_image(enum backend_kind kind)
{
    return kind == BACKEND_DOCKER || backend_is_vm(kind);
}

/* By value, and NULL-ended. */
extern const char *const backend_names[];

struct network_settings {
    struct texts allow;
    struct texts private_addresses;
    const char *ca_file; /* or NULL */
    int64_t connections;
    int64_t upload_mib;
    int64_t download_mib;
};

/* Who finds the addresses of a name that goes through the upstream proxy. */
enum upstream_resolve {
    RESOLVE_HERE, /* and the upstream proxy is asked for an address that was checked */
    RESOLVE_BOTH, /* they are checked here, and it is asked for the name */
    RESOLVE_UPSTREAM
};

/* By value, and NULL-ended. */
extern const char *const resolve_names[];

struct upstream_settings {
    const char *url;
    const char *credentials_file; /* or NULL */
    struct texts direct;
    enum upstream_resolve resolve;
    double timeout;
};

struct package_settings {
    struct texts allow;
    const char *constraints; /* or NULL */
    const char *index;       /* or NULL */
    struct texts file_hosts;
    struct texts private_addresses;
    const char *ca_file; /* or NULL */
    double timeout;
    int64_t size_mib;
    int64_t cache_mib;
};

struct profile {
    const char *name;
    const char *python;
    enum backend_kind backend;
    const char *image;   /* or NULL */
    const char *runtime; /* or NULL */
    bool emulate;
    bool snapshot;    /* where its back end has them */
    bool workspace;   /* its jobs may start programs */
    const char *root; /* an unpacked image that a workspace has in place of the host's programs; or NULL */
    struct texts preload;
    struct texts warm;
    bool workspace_imports;
    struct texts disable;
    struct limits limits;
    const char *rules;                 /* beside the tenant's; or NULL */
    struct network_settings *network;  /* NULL for no network */
    struct package_settings *packages; /* NULL for none */
};
struct profiles LIST_OF(struct profile);

/* Where a profile's packages come from. runner/find_package_source.py describes each field. */
struct package_source {
    const char *index;
    struct texts hosts;
    const char *ca_file;
    const char *pip_wheel;
    json_t *python;
    json_t *locked;
};

enum root_item_kind {
    ITEM_FOLDER,
    ITEM_LINK,  /* `content` is the target */
    ITEM_FILE,  /* `content` is the file */
    ITEM_IMAGE, /* `content` is a file or a folder of an image, to be reached by no link */
    ITEM_DEVICE,
    ITEM_HOST, /* what the host has at that path, if anything, with the links that lead to it */
};

/* Something that a sandbox's root has. The first item at a path wins. */
struct root_item {
    enum root_item_kind kind;
    const char *path;
    const char *content;
};
struct root_items LIST_OF(struct root_item);

/* What `serve` has found out on this host about one profile, so that no role need ask while jobs wait. */
struct survey {
    const char *name;   /* the profile's */
    const char *python; /* on the host, the interpreter itself and never a wrapper script */
    const char *loader; /* its ELF loader; "" if it is static, or in an image */
    struct texts trees; /* the host's paths that it needs; some may not exist */
    const char
        *image_python; /* with a `root`, the interpreter in it; natively, `python` is then the zygote's */
    struct root_items workspace; /* none unless the profile is one */
    struct root_items machine;   /* what every root has, where a workspace has nothing of its own */
    json_t *environment;         /* a list of NAME=value, which the runner starts with */
    json_t *installer_environment;
    const char *runtime;             /* the path of the back end's program; "" for the native one */
    int64_t runtime_release;         /* runsc's, as YYYYMMDD; 0 if it names none */
    int64_t runtime_changed_at;      /* the ctime of the file that said so */
    int64_t kvm_group;               /* that a virtual machine needs to open /dev/kvm; 0 for none */
    struct texts snapshot_sources;   /* the host's paths that outdate a snapshot when they change */
    struct package_source *packages; /* these two are NULL unless the profile offers packages */
    struct profile *installer;       /* of the sandbox in which pip runs */
};

/* A limit of 0 is none. */
struct quota {
    double rate; /* jobs a second */
    int64_t burst;
    int64_t concurrency;
    double cpu_seconds; /* comes back evenly over `cpu_window` */
    double cpu_window;
    double audit_mib; /* likewise, over `audit_window` */
    double audit_window;
    double fetch_mib; /* a second */
    int64_t sessions;
};

enum socket_kind {
    SOCKET_JOBS,
    SOCKET_PUSH,
    SOCKET_RESULTS,
    SOCKET_KIND_COUNT
};

/* In PEM. */
struct tls_files {
    const char *certificate;
    const char *key;
};

/* What a tenant's `tls` files hold. */
struct tls_identity {
    const char *name; /* the tenant's */
    const char *certificate;
    const char *key;
};

struct tenant_settings {
    const char *name;
    union {
        struct {
            struct texts jobs, push, results;
        };
        struct texts endpoints[SOCKET_KIND_COUNT];
    };
    const char *socket_group; /* or NULL */
    struct texts client_keys;
    struct texts http;        /* IP:PORT */
    struct texts http_tokens; /* their digests: see http_token.h */
    struct tls_files *tls;    /* or NULL */
    bool behind_tls_proxy;
    const char *rules;
    const char *workspace_rules; /* in place of `rules` in its workspaces, if nobody named those; or NULL */
    struct texts profiles;
    struct quota quota;
    struct quota user_quota;
};

/* For each tenant. */
struct queue_settings {
    int64_t jobs;
    int64_t mib;
    int64_t connections; /* to each of its sockets */
    double wait;
};

struct worker_settings {
    struct texts listen;
    struct texts keys;
    double timeout;
};

struct audit_settings {
    double retention_days;
    const char *heads_file; /* these three may be NULL */
    const char *postgres;
    const char *writer;
    double head_interval;
};

/* CURVE keys, in Z85. */
struct curve_keys {
    const char *public;
    const char *secret;
};

/* How a worker reaches its service. */
struct uplink_settings {
    const char *connect;
    const char *name;
    const char *public; /* its own key pair, then the service's public key */
    const char *secret;
    const char *server;
};

/* Every default is filled in and every path is absolute. A role's copy has only its share; the rest is 0. */
struct settings {
    /* The keys of the config file. */
    int64_t version;
    int64_t slots;
    int64_t max_running;
    double drain_timeout;
    double role_timeout;
    struct limits limits;
    const char *rules;
    struct queue_settings queue;
    struct session_limits sessions;
    struct profiles profiles;
    struct LIST_OF(struct tenant_settings) tenants;
    struct worker_settings workers;
    const char *server_key; /* the file's path */
    struct audit_settings audit;
    const char *metrics;                      /* or NULL */
    struct upstream_settings *upstream_proxy; /* or NULL */

    /* From the flags. */
    const char *state;
    bool gate;

    /* Added by the service. */
    int64_t generation;                    /* counts the times that the config has been read */
    struct LIST_OF(struct survey) surveys; /* none on a host without slots */
    const char *instance;                  /* names this pipeline among those that share the state folder */
    const char *scratch;
    const char *status_folder;
    bool private;              /* a pipeline for one command */
    struct texts tenant_names; /* for a role that may not see more of them */
    struct curve_keys curve;   /* the server's; "" unless a socket needs them */
    struct LIST_OF(struct tls_identity) tls_identities;
    const char *upstream_credentials; /* USER:PASSWORD in base64, or "" */
    int64_t upstream_generation;      /* the one in which those or `upstream_proxy` last changed */
    struct uplink_settings *uplink;   /* NULL except on a worker */
    json_t *rule_sets;                /* by a tenant's or profile's `rules`: what rule_set_load returned */
    json_t *rule_digests;             /* by the same names */

    struct arena memory;
    json_t *source;
    json_t *survey_source; /* in `serve`, what `surveys` borrow from */
    size_t references;
};

/* New settings with one reference, which keep one to `object`. NULL if that is malformed. */
struct settings *settings_read(json_t *object, struct error *err);
/* Adds the members that the NULL-ended list names to `object`, and returns it. */
json_t *settings_write(const struct settings *settings, const char *const *keys, json_t *object);
/* Takes one more reference. Accepts NULL. */
struct settings *settings_hold(struct settings *settings);
/* Drops one, and sets the pointer to NULL. Accepts NULL there. */
void settings_release(struct settings **settings);
/* Of the rule set with this name; NULL if there is none, or the gate is off. */
const char *settings_rules_digest(const struct settings *settings, const char *rules);
/* Takes over `set`, which is what rule_set_load returned for `rules`. For settings from config_load. */
void settings_add_rule_set(struct settings *settings, const char *rules, json_t *set);
/* Also holds the sets that only `previous` names, for the jobs that were admitted under it. */
void settings_keep_rule_sets(struct settings *settings, const struct settings *previous);
enum {
    MAX_JOB_RULE_SETS = 2
};
/* The names of the rule sets that a job meets: the tenant's, then any of the profile's. Returns how many. */
size_t settings_job_rules(const struct tenant_settings *tenant, const struct profile *profile,
                          const char *names[MAX_JOB_RULE_SETS]);
/* Each `rules` that a tenant or a profile has, once. */
struct texts settings_rule_names(const struct settings *settings, struct arena *arena);
/* Whether they have the same settings. `second` may be NULL. */
bool profile_equals(const struct profile *first, const struct profile *second);
