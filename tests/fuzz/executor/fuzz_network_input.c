/* The rest of what network and packages parse: pins, list entries, a proxy's journal, an installer's listing.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/pin.h"
#include "executor/egress/journal.h"
#include "executor/packages/bundle.h"
#include "executor/sandbox/denials.h"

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
    const struct network_settings network = {0};
    AUTO_RESULT struct result *result = result_new();
    AUTO_BUFFER struct buffer text = {0};
    struct error err;
    AUTO_CLOSE int fd = journal_create(&network, &err);

    if (write(fd, content.data, content.length) < 0)
        return;
    journal_report(fd, &network, result, &result->denials);
    result_encode(&text, result, bytes_of(""));
    denials_clear(&result->denials);
    AUTO_JSON json_t *again = json_parse(buffer_bytes(&text), &err);
    require(again != NULL);
}

static void read_listing(const char *files)
{
    AUTO_FREE char *text = xasprintf("{\"packages\":[],\"files\":[[\"%s\",1,true]]}", files);
    struct error err;
    CLEANUP(bundle_listing_release) struct bundle_listing listing = {0};

    if (bundle_read_listing(&(struct package_bundle){bytes_of(text), bytes_of("x")}, &listing, &err) < 0)
        return;
    FOR_EACH (file, listing.files) {
        AUTO_FREE char *path = xasprintf("/%s/", file->path);

        require(!strstr(path, "/../") && !strstr(path, "//"));
    }
    bundle_disk_bytes(&listing);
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
