#include "collector/correlate/http.h"

#include "collector/base/ascii.h"

enum {
    METHOD_LIMIT = 24,
    STATUS_OFFSET = sizeof("HTTP/1.1 ") - 1,
    UNANSWERED_LIMIT = 64
};

struct request_line {
    struct text method;
    struct text target;
    bool has_version;
};

/* The number that `text` begins with; -1 if there is none, or it is absurd. */
static int64_t leading_number(struct text text, int base)
{
    int64_t number = -1;

    for (size_t i = 0; i < text.length; i++) {
        int digit = ascii_hex_value(text.data[i]);

        if (digit < 0 || digit >= base)
            break;
        if (number > INT64_MAX / 32)
            return -1;
        number = (i ? number : 0) * base + digit;
    }
    return number;
}

static size_t method_length(struct text bytes)
{
    size_t length = 0;

    while (
        length < bytes.length && length < METHOD_LIMIT &&
        (ascii_is_lower(ascii_lower(bytes.data[length])) || (length && bytes.data[length] == '-')))
        length++;
    return length;
}

bool http_may_be_request(struct text bytes)
{
    size_t length = method_length(bytes);

    return length == bytes.length || (length && bytes.data[length] == ' ');
}

bool http_may_be_response(struct text bytes)
{
    struct text start = text_head(bytes, strlen("HTTP/1."));

    return text_equal(start, text_head(TEXT("HTTP/1."), start.length));
}

/* What follows SCHEME://, or nothing if `target` is no absolute URL. */
static struct text after_scheme(struct text target)
{
    struct text rest = text_skip(target, method_length(target));

    return rest.length < target.length && text_starts_with(rest, "://") ? text_skip(rest, 3)
                                                                        : TEXT("");
}

/* Careless clients leave spaces in the target, so it runs up to the version. */
static struct request_line split_request_line(struct text line)
{
    struct request_line parts = {.method = text_split(&line, ' '), .target = text_trim(line)};
    const char *space = memrchr(parts.target.data, ' ', parts.target.length);
    size_t length = space ? (size_t)(space - parts.target.data) : 0;

    parts.has_version = space && http_may_be_response(text_skip(parts.target, length + 1));
    if (parts.has_version)
        parts.target = text_trim(text_head(parts.target, length));
    return parts;
}

bool http_is_surely_request(struct text bytes)
{
    struct request_line parts = split_request_line(bytes);

    return http_may_be_request(bytes) &&
           (text_starts_with(parts.target, "/") || after_scheme(parts.target).length ||
            (text_is(parts.method, "CONNECT") && text_contains(parts.target, ":")));
}

/* The host in [USER@]HOST[:PORT][/PATH]. */
static struct text host_of(struct text authority)
{
    for (const char *end = "/?#"; *end; end++) {
        struct text rest = authority;

        authority = text_split(&rest, *end);
    }
    while (text_contains(authority, "@"))
        text_split(&authority, '@');
    if (!text_starts_with(authority, "["))
        return text_split(&authority, ':');
    authority = text_skip(authority, 1);
    return text_split(&authority, ']');
}

static struct text make_url(struct text authority, struct text target, struct arena *arena)
{
    const struct text parts[] = {TEXT("http://"), authority,
                                 text_starts_with(target, "/") ? TEXT("") : TEXT("/"), target};
    char *url = arena_take(arena, sizeof("http:///") + authority.length + target.length);
    char *end = url;

    /* The target * stands for the server as a whole. */
    for (size_t i = 0; i < (text_is(target, "*") ? 2 : ARRAY_LENGTH(parts)); i++)
        end = mempcpy(end, parts[i].data, parts[i].length);
    return (struct text){url, (size_t)(end - url)};
}

static void await_response(struct http *http, struct text method, struct text host)
{
    /* Only the start of a turn is copied: earlier requests may have had answers that were not. */
    if (http->new_turn || !http->unanswered) {
        http->new_turn = false;
        http->heads = http->connects = http->unanswered = 0;
        http->host_length = (uint8_t)host.length;
        memcpy(http->host, host.data, host.length);
    } else if (!text_equal(host, (struct text){http->host, http->host_length})) {
        http->host_length = 0;
    }
    if (http->unanswered < UNANSWERED_LIMIT) {
        http->heads |= (uint64_t)text_is(method, "HEAD") << http->unanswered;
        http->connects |= (uint64_t)text_is(method, "CONNECT") << http->unanswered;
    }
    http->unanswered++;
}

/* `cut` tells that the end of the target was not seen. */
static void report_request(struct http *http, struct text line, bool cut,
                           const struct http_output *output)
{
    struct request_line parts = split_request_line(line);
    struct text named =
        text_is(parts.method, "CONNECT") ? parts.target : after_scheme(parts.target);
    struct text header = buffer_text(&http->host_header);
    struct text url = named.length ? arena_copy(output->arena, parts.target)
                                   : make_url(header.length ? header : output->authority,
                                              parts.target, output->arena);
    struct event event;

    event_init(&event, EVENT_HTTP_REQUEST, 0);
    /* A proxy goes where the target says, whatever the header claims. */
    hostname_set(&event, host_of(named.length ? named : header), output->arena);
    event_set_text(&event, FIELD_METHOD, arena_copy(output->arena, parts.method));
    event_set_text(&event, FIELD_URL, url);
    if (cut && !parts.has_version)
        event_mark_cut(&event, FIELD_URL, url.length, output->arena);
    await_response(http, parts.method, event_text(&event, FIELD_HOST));
    http_free(http);
    output->sink.take(output->sink.context, &event);
}

/* Notes the headers that say where the message ends. */
static void note_framing(struct http_message *message, struct text name, struct text value)
{
    if (ascii_is_listed(name, "content-length") && leading_number(value, 10) >= 0) {
        message->has_length = true;
        message->length = (uint64_t)leading_number(value, 10);
    } else if (ascii_is_listed(name, "transfer-encoding")) {
        while (value.length)
            message->chunked = ascii_is_listed(text_trim(text_split(&value, ',')), "chunked");
    }
}

static int64_t begin_body(struct http_message *message)
{
    bool chunked = message->chunked && !message->bodiless;

    message->phase = chunked ? HTTP_CHUNK_SIZE : HTTP_BETWEEN_MESSAGES;
    return chunked || message->bodiless ? 0 : (int64_t)message->length;
}

static int64_t take_chunk_line(struct http_message *message, struct text line)
{
    int64_t size;

    switch (message->phase) {
    case HTTP_CHUNK_SIZE:
        size = leading_number(line, 16);
        message->phase = size ? HTTP_CHUNK_END : HTTP_TRAILERS;
        return size < 0 ? HTTP_OUT_OF_STEP : size;
    case HTTP_CHUNK_END:
        message->phase = HTTP_CHUNK_SIZE;
        return line.length ? HTTP_OUT_OF_STEP : 0;
    default:
        message->phase = line.length ? HTTP_TRAILERS : HTTP_BETWEEN_MESSAGES;
        return 0;
    }
}

static int64_t take_request_line(struct http *http, struct text line,
                                 const struct http_output *output)
{
    struct request_line parts = split_request_line(line);

    if (parts.has_version) {
        http->request = (struct http_message){.phase = HTTP_HEADERS,
                                              .bodiless = text_is(parts.method, "CONNECT")};
        http->expects_continue = false;
        buffer_add_text(&http->request_line, line);
        return 0;
    }
    /* Many servers still answer a bare GET /path. */
    if (text_is(parts.method, "GET") && text_starts_with(parts.target, "/") &&
        !text_contains(parts.target, " "))
        report_request(http, line, false, output);
    return HTTP_OUT_OF_STEP;
}

int64_t http_take_sent(struct http *http, struct text line, const struct http_output *output)
{
    struct http_message *request = &http->request;

    line = text_trim(line);
    if (request->phase == HTTP_BETWEEN_MESSAGES)
        return take_request_line(http, line, output);
    if (request->phase != HTTP_HEADERS)
        return take_chunk_line(request, line);
    if (!line.length) {
        report_request(http, buffer_text(&http->request_line), false, output);
        return begin_body(request);
    }
    struct text name = text_split(&line, ':');

    if (ascii_is_listed(name, "host") && !http->host_header.length)
        buffer_add_text(&http->host_header, text_trim(line));
    http->expects_continue |= ascii_is_listed(name, "expect");
    note_framing(request, name, text_trim(line));
    return 0;
}

/* A response is reported at its first line, as the end of its headers is seldom copied. */
static int64_t take_status_line(struct http *http, struct text line,
                                const struct http_output *output)
{
    int64_t status = leading_number(text_skip(line, STATUS_OFFSET), 10);
    bool is_interim = status < 200 && status != 101;
    struct event event;

    if (status < 100 || status > 999)
        return HTTP_OUT_OF_STEP;
    http->response = (struct http_message){
        .phase = HTTP_HEADERS,
        .bodiless = status < 200 || status == 204 || status == 304 || http->heads & 1 ||
                    (http->connects & 1 && status < 300),
    };
    http->body_refused = http->expects_continue && !is_interim;
    http->expects_continue &= is_interim && status != 100;
    if (is_interim)
        return 0;
    event_init(&event, EVENT_HTTP_RESPONSE, 0);
    hostname_set(&event, (struct text){http->host, http->unanswered ? http->host_length : 0},
                 output->arena);
    event_set_int(&event, FIELD_STATUS, status);
    http->unanswered -= http->unanswered > 0;
    http->heads >>= 1;
    http->connects >>= 1;
    output->sink.take(output->sink.context, &event);
    return 0;
}

int64_t http_take_received(struct http *http, struct text line, const struct http_output *output)
{
    struct http_message *response = &http->response;

    line = text_trim(line);
    if (response->phase == HTTP_BETWEEN_MESSAGES)
        return take_status_line(http, line, output);
    if (response->phase != HTTP_HEADERS)
        return take_chunk_line(response, line);
    if (line.length) {
        struct text name = text_split(&line, ':');

        note_framing(response, name, text_trim(line));
        return 0;
    }
    bool ends_with_connection = !response->bodiless && !response->chunked && !response->has_length;

    return ends_with_connection ? HTTP_OUT_OF_STEP : begin_body(response);
}

void http_break_sent(struct http *http, struct text partial, const struct http_output *output)
{
    if (http->request.phase == HTTP_HEADERS)
        report_request(http, buffer_text(&http->request_line), false, output);
    else if (http->request.phase == HTTP_BETWEEN_MESSAGES && http_is_surely_request(partial))
        report_request(http, partial, true, output);
    http->request.phase = HTTP_BETWEEN_MESSAGES;
}

void http_break_received(struct http *http, struct text partial, const struct http_output *output)
{
    if (http->response.phase == HTTP_BETWEEN_MESSAGES && http_may_be_response(partial))
        take_status_line(http, partial, output);
    http->response.phase = HTTP_BETWEEN_MESSAGES;
}

bool http_begin_turn(struct http *http)
{
    bool refused = http->body_refused;

    http->new_turn = true;
    http->body_refused = http->expects_continue = false;
    return refused;
}

void http_free(struct http *http)
{
    buffer_free(&http->request_line);
    buffer_free(&http->host_header);
}
