#include "config/schema.h"

#include <string.h>

#define INSTANT 0.001
#define DAY 86400.0
#define YEAR (365 * DAY)
#define MILLION 1e6

static const char *const backends[] = {"native", "bubblewrap", "firejail", "runc",
                                       "gvisor", "docker",     "microvm",  NULL};

static const char *const protections[] = {"seccomp", "landlock", "cgroups", "network",
                                          "pid",     "root",     "uid",     NULL};

/* The largest code, files and output together must fit one message between the roles. */
const struct setting config_limits_schema[] = {
    {"timeout", SETTING_NUMBER, "30", .min = INSTANT, .max = DAY, .ceiling = "max_timeout"},
    {"max_timeout", SETTING_NUMBER, "300", .min = INSTANT, .max = DAY},
    {"memory_mib", SETTING_INTEGER, "512", .min = 8, .max = MILLION},
    {"cpus", SETTING_NUMBER, "1", .min = 0.01, .max = 1024},
    {"cpu_seconds", SETTING_NUMBER, "0", .max = YEAR},
    {"processes", SETTING_INTEGER, "64", .min = 1, .max = 32768},
    {"disk_mib", SETTING_INTEGER, "256", .min = 1, .max = MILLION},
    {"output_kib", SETTING_INTEGER, "4096", .min = 1, .max = 65536},
    {"code_kib", SETTING_INTEGER, "1024", .min = 1, .max = 16384},
    {"files_mib", SETTING_INTEGER, "64", .max = 512},
    {0},
};

static const struct setting network[] = {
    {"allow", SETTING_DESTINATION, "[]", .list = true},
    {"private_addresses", SETTING_SUBNET, "[]", .list = true},
    {"ca_file", SETTING_PATH, .fallback = "null"},
    {"connections", SETTING_INTEGER, "256", .min = 1, .max = 10000},
    {"upload_mib", SETTING_INTEGER, "16", .min = 1, .max = MILLION},
    {"download_mib", SETTING_INTEGER, "256", .min = 1, .max = MILLION},
    {0},
};

/* The operator names the index, and a company's own is seldom public. */
#define INDEX_ADDRESSES "[\"10.0.0.0/8\", \"172.16.0.0/12\", \"192.168.0.0/16\", \"127.0.0.0/8\", \"::1\"]"

static const struct setting packages[] = {
    {"allow", SETTING_PIN, "[]", .list = true},
    {"constraints", SETTING_PATH, .fallback = "null"},
    {"index", SETTING_TEXT, .fallback = "null"},
    {"file_hosts", SETTING_DESTINATION, "[]", .list = true},
    {"private_addresses", SETTING_SUBNET, INDEX_ADDRESSES, .list = true},
    {"ca_file", SETTING_PATH, .fallback = "null"},
    {"timeout", SETTING_NUMBER, "300", .min = INSTANT, .max = DAY},
    {"size_mib", SETTING_INTEGER, "512", .min = 1, .max = 1024},
    {"cache_mib", SETTING_INTEGER, "4096", .min = 1, .max = MILLION},
    {0},
};

const struct setting config_profile_schema[] = {
    {"python", SETTING_TEXT, .fallback = "\"/usr/bin/python3\""},
    {"backend", SETTING_CHOICE, "\"native\"", .choices = backends},
    {"image", SETTING_TEXT, .fallback = "null"},
    {"runtime", SETTING_TEXT, .fallback = "null"},
    {"emulate", SETTING_BOOL, .fallback = "false"},
    {"preload", SETTING_MODULE, "[]", .list = true},
    {"warm", SETTING_MODULE, "[\"numpy\", \"pandas\", \"scipy\", \"matplotlib\", \"sklearn\", \"sympy\"]",
     .list = true},
    {"workspace_imports", SETTING_BOOL, .fallback = "true"},
    {"disable", SETTING_CHOICE, "[]", .list = true, .choices = protections},
    {"limits", SETTING_SECTION, .members = config_limits_schema},
    {"rules", SETTING_RULES, .fallback = "null"},
    {"network", SETTING_SECTION, "null", .members = network},
    {"packages", SETTING_SECTION, "null", .members = packages},
    {0},
};

static const struct setting quota[] = {
    {"rate", SETTING_NUMBER, "0", .max = MILLION},
    {"burst", SETTING_INTEGER, "0", .max = MILLION},
    {"concurrency", SETTING_INTEGER, "0", .max = MILLION},
    {"cpu_seconds", SETTING_NUMBER, "0", .max = YEAR},
    {"cpu_window", SETTING_NUMBER, "3600", .min = INSTANT, .max = YEAR},
    {0},
};

static const struct setting tenant[] = {
    {"jobs", SETTING_ENDPOINT, .list = true},
    {"push", SETTING_ENDPOINT, .list = true},
    {"results", SETTING_ENDPOINT, .list = true},
    {"socket_group", SETTING_GROUP, .fallback = "null"},
    {"client_keys", SETTING_PUBLIC_KEY, "[]", .list = true},
    {"rules", SETTING_RULES, .fallback = NULL},
    {"profiles", SETTING_NAME, .list = true},
    {"quota", SETTING_SECTION, .members = quota},
    {"user_quota", SETTING_SECTION, .members = quota},
    {0},
};

static const struct setting queue[] = {
    {"jobs", SETTING_INTEGER, "10000", .min = 1, .max = 10 * MILLION},
    {"mib", SETTING_INTEGER, "512", .min = 1, .max = MILLION},
    {"wait", SETTING_NUMBER, "600", .min = INSTANT, .max = YEAR},
    {0},
};

static const struct setting sessions[] = {
    {"max", SETTING_INTEGER, "256", .max = MILLION},
    {"idle_timeout", SETTING_NUMBER, "300", .min = INSTANT, .max = YEAR, .ceiling = "max_idle_timeout"},
    {"max_idle_timeout", SETTING_NUMBER, "3600", .min = INSTANT, .max = YEAR},
    {"lifetime", SETTING_NUMBER, "3600", .min = INSTANT, .max = YEAR, .ceiling = "max_lifetime"},
    {"max_lifetime", SETTING_NUMBER, "86400", .min = INSTANT, .max = YEAR},
    {0},
};

static const struct setting audit[] = {
    {"retention_days", SETTING_NUMBER, "0", .max = 36500},
    {"heads_file", SETTING_PATH, .fallback = "null"},
    {"head_interval", SETTING_NUMBER, "60", .min = INSTANT, .max = YEAR},
    {"postgres", SETTING_TEXT, .fallback = "null"},
    {"writer", SETTING_TEXT, .fallback = "null"},
    {0},
};

static const struct setting workers[] = {
    {"listen", SETTING_ENDPOINT, "[]", .list = true},
    {"keys", SETTING_PUBLIC_KEY, "[]", .list = true},
    {"timeout", SETTING_NUMBER, "15", .min = 0.5, .max = 3600},
    {0},
};

const struct setting config_schema[] = {
    {"version", SETTING_INTEGER, "1", .min = 1, .max = 1},
    {"slots", SETTING_INTEGER, .max = 1024},
    {"drain_timeout", SETTING_NUMBER, "10", .max = DAY},
    {"role_timeout", SETTING_NUMBER, "20", .min = 0.5, .max = DAY},
    {"limits", SETTING_SECTION, .members = config_limits_schema},
    {"rules", SETTING_RULES, .fallback = "\"default\""},
    {"queue", SETTING_SECTION, .members = queue},
    {"sessions", SETTING_SECTION, .members = sessions},
    {"profiles", SETTING_NAMED_SECTIONS, "{\"default\": {}}", .members = config_profile_schema},
    {"tenants", SETTING_NAMED_SECTIONS, "{\"local\": {}}", .members = tenant},
    {"workers", SETTING_SECTION, .members = workers},
    {"server_key", SETTING_PATH, .fallback = NULL},
    {"audit", SETTING_SECTION, .members = audit},
    {"metrics", SETTING_ADDRESS, .fallback = "null"},
    {0},
};

const struct setting *setting_find(const struct setting *table, const char *key)
{
    for (; table->key; table++)
        if (strcmp(table->key, key) == 0)
            return table;
    return NULL;
}
