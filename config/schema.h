/* Every key of the config file, as tables. A new key is one line in schema.c, and one in the manual. */
#pragma once

#include "common/base.h"

enum setting_kind {
    SETTING_INTEGER,
    SETTING_NUMBER,
    SETTING_BOOL,
    SETTING_TEXT,
    SETTING_CHOICE,
    SETTING_NAME,        /* of a tenant or a profile */
    SETTING_MODULE,      /* a dotted Python name */
    SETTING_PATH,        /* made absolute, from the file's folder */
    SETTING_RULES,       /* a path, or the name of a shipped pack */
    SETTING_ENDPOINT,    /* where ZeroMQ listens */
    SETTING_ADDRESS,     /* IP:PORT */
    SETTING_DESTINATION, /* HOST:PORT, or *.HOST:PORT */
    SETTING_SUBNET,
    SETTING_PIN, /* name==version, or a bare name */
    SETTING_PUBLIC_KEY,
    SETTING_GROUP,          /* of users on this host */
    SETTING_SECTION,        /* a map with the keys in `members` */
    SETTING_NAMED_SECTIONS, /* a map from names to such maps */
};

struct setting {
    const char *key; /* NULL ends a table */
    enum setting_kind kind;
    const char *fallback; /* as JSON; NULL when config.c works it out, or the members have their own */
    double min;
    double max;
    bool list;
    const char *ceiling; /* the key beside it that it may not exceed */
    const char *const *choices;
    const struct setting *members;
};

extern const struct setting config_schema[];
extern const struct setting config_limits_schema[];
extern const struct setting config_profile_schema[];

/* The entry for `key`, or NULL. */
const struct setting *setting_find(const struct setting *table, const char *key);
