/*
 * Follows the HTTP/1 messages of one connection, a line at a time, from hostile bytes. Of a message
 * it keeps the first line and the Host header until its event is made, and no other header.
 */
#pragma once

#include "collector/correlate/hostname.h"

enum http_phase {
    HTTP_BETWEEN_MESSAGES,
    HTTP_HEADERS,
    HTTP_CHUNK_SIZE,
    HTTP_CHUNK_END,
    HTTP_TRAILERS
};

struct http_message {
    enum http_phase phase;
    bool chunked;
    bool bodiless; /* whatever its headers say */
    bool has_length;
    uint64_t length;
};

/* All zeroes is a new connection. */
struct http {
    struct http_message request;
    struct http_message response;
    struct buffer request_line; /* empty unless an http.request is owed */
    struct buffer host_header;
    bool expects_continue;
    bool body_refused;

    /* The requests that wait for a response, the oldest in the lowest bit. */
    bool new_turn;
    unsigned unanswered;
    uint64_t heads;
    uint64_t connects;
    uint8_t host_length; /* 0 if they name no host, or different ones */
    char host[HOSTNAME_LIMIT];
};

struct http_output {
    struct event_sink sink;
    struct arena *arena;
    struct text authority; /* for the URL of a request that names no host */
};

enum {
    HTTP_OUT_OF_STEP = -1
};

/* True if `bytes` begins as a request or a response does, as far as it goes. */
bool http_may_be_request(struct text bytes);
bool http_may_be_response(struct text bytes);

/* True if `bytes`, the first part of a line, is enough of a request to report. */
bool http_is_surely_request(struct text bytes);

/*
 * Each takes a line without its \n, and returns how many bytes of body come before the next line,
 * or HTTP_OUT_OF_STEP if it is not known where the next message begins.
 */
int64_t http_take_sent(struct http *http, struct text line, const struct http_output *output);
int64_t http_take_received(struct http *http, struct text line, const struct http_output *output);

/*
 * No more of the message will be seen than `partial`, the start of a line. Each reports what is
 * known of it, and leaves its direction between messages.
 */
void http_break_sent(struct http *http, struct text partial, const struct http_output *output);
void http_break_received(struct http *http, struct text partial, const struct http_output *output);

/*
 * The client speaks again after the server. True if the server refused a body that the client had
 * offered with Expect: 100-continue, so that a request may come in its place.
 */
bool http_begin_turn(struct http *http);

void http_free(struct http *http);
