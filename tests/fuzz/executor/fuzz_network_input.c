/* The rest of what network and packages parse: pins, list entries, a proxy's journal, an installer's listing.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/pin.h"
#include "executor/egress/journal.h"
#include "executor/packages/bundle.h"

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* A pin becomes a line of a requirements file, where it must be nothing more. */
static void read_pin(struct bytes text)
{
    struct error err;
    struct pin pin;

    if (pin_parse(text, &pin, &err) < 0)
        return;
    require(pin.name[0] != '-' && !pin.name[strspn(pin.name, "abcdefghijklmnopqrstuvwxyz0123456789-")]);
    require(!strpbrk(pin.version, " \t\r\n;@*,#\\/=<>"));
}

static void read_journal(struct bytes content)
{
    AUTO_JSON json_t *network = json_object();
    AUTO_JSON json_t *report = json_pack("[[][]]");
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    AUTO_CLOSE int fd = journal_create(network, &err);

    if (write(fd, content.data, content.length) < 0)
        return;
    journal_report(fd, network, json_array_get(report, 0), json_array_get(report, 1));
    json_append(&text, report);
    AUTO_JSON json_t *again = json_parse(buffer_bytes(&text), &err);
    require(again != NULL);
}

static void read_listing(const char *files)
{
    AUTO_FREE char *text = xasprintf("{\"packages\":[],\"files\":[[\"%s\",1,true]]}", files);
    struct error err;
    AUTO_JSON json_t *listing =
        bundle_read_listing(&(struct package_bundle){bytes_of(text), bytes_of("x")}, &err);
    size_t index;
    json_t *file;

    json_array_foreach (json_object_get(listing, "files"), index, file) {
        AUTO_FREE char *path = xasprintf("/%s/", json_string_value(json_array_get(file, 0)));

        require(!strstr(path, "/../") && !strstr(path, "//"));
    }
    bundle_disk_bytes(listing);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes bytes = {size ? (const char *)data : "", size};
    AUTO_FREE char *text = xmemdup(bytes);
    struct error err;

    read_pin(bytes);
    read_journal(bytes);
    read_listing(text);
    destination_pattern_parse(text, &(struct destination_pattern){0}, &err);
    subnet_parse(text, &(struct subnet){0}, &err);
    return 0;
}
