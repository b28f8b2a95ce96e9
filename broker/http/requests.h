/* From an HTTP request to the wire's frames. They are then checked as those of any other client are. */
#pragma once

#include "broker/http/call.h"

/* The route's op, the parameters and the members of a JSON body are all fields. Files are in base64. */
int request_from_json(struct call *call, struct wire_request *out, struct error *err);
/* The body is one file, and the parameters `path` and `mode` are that file's. */
int request_from_file(struct call *call, struct wire_request *out, struct error *err);

/* Appends `,"NAME":VALUE`, with the value of the type that the request's field of that name has. */
int request_append_parameter(struct buffer *text, const struct parameter *parameter, struct error *err);
/* Decodes a scanned JSON string from base64, and adds it to the frames. */
int request_add_file(struct wire_request *request, struct bytes string, struct error *err);
void wire_request_release(struct wire_request *request);
