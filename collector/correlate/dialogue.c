#include "collector/correlate/dialogue.h"

#include <stdlib.h>

#include "collector/base/ascii.h"
#include "collector/base/cursor.h"
#include "collector/correlate/dns.h"
#include "collector/correlate/http.h"
#include "collector/correlate/tls.h"

enum {
    DNS_PREFIX_LENGTH = 2,
    DNS_HEADER_LENGTH = 12,
    /* Until it has seen this much, the kernel may yet find that a turn is DNS. */
    UNDECIDED_LENGTH = DNS_PREFIX_LENGTH + DNS_HEADER_LENGTH
};

enum protocol {
    PROTOCOL_UNDECIDED,
    PROTOCOL_DNS,
    PROTOCOL_WEB /* HTTP, TLS, or one after the other */
};

/* One direction. */
struct stream {
    bool received;
    bool in_step; /* it is known where the next line or message begins; else wait for a turn */
    uint32_t next_offset;
    uint32_t turn_offset;
    uint64_t skip;      /* bytes to pass over first, copied or not */
    struct buffer held; /* the start of a line or message: at most one DNS message, or one turn */
};

struct dialogue {
    enum protocol protocol;
    struct stream sent;
    struct stream received;
    struct http http;
};

static void report_dns(struct text message, bool is_reply, const struct http_output *output)
{
    struct event event;

    event_init(&event, EVENT_DNS_QUERY, 0);
    dns_decode(message, is_reply, &event, output->arena);
    output->sink.take(output->sink.context, &event);
}

/* Reports the hello if it is decided, or if `last`; says whether it did. */
static bool report_hello(struct text records, bool last, const struct http_output *output)
{
    struct event event;

    event_init(&event, EVENT_TLS_HELLO, 0);
    if (!tls_decode_hello(records, &event, output->arena) && !last)
        return false;
    output->sink.take(output->sink.context, &event);
    return true;
}

static bool is_hello(const struct dialogue *dialogue, struct text bytes)
{
    return dialogue->http.request.phase == HTTP_BETWEEN_MESSAGES &&
           bytes.length >= TLS_SIGNATURE_LENGTH && tls_may_be_hello(bytes);
}

/* The rest of what `stream` was in the middle of will not be seen: reports what there is. */
static void interrupt(struct dialogue *dialogue, struct stream *stream,
                      const struct http_output *output)
{
    struct text held = buffer_text(&stream->held);

    if (dialogue->protocol == PROTOCOL_DNS) {
        if (held.length > DNS_PREFIX_LENGTH)
            report_dns(text_skip(held, DNS_PREFIX_LENGTH), stream->received, output);
    } else if (stream->received) {
        http_break_received(&dialogue->http, held, output);
    } else if (is_hello(dialogue, held)) {
        report_hello(held, true, output);
    } else {
        http_break_sent(&dialogue->http, held, output);
    }
    buffer_free(&stream->held);
    stream->in_step = false;
    stream->skip = 0;
}

/*
 * Each take_ function returns how many of `bytes` it used, or 0 to wait for more, and may leave the
 * stream out of step.
 */
static size_t take_dns(struct stream *stream, struct text bytes, const struct http_output *output)
{
    struct cursor input = cursor_of(bytes);
    struct text message = cursor_counted(&input, DNS_PREFIX_LENGTH);

    if (input.failed)
        return 0;
    report_dns(message, stream->received, output);
    stream->in_step = message.length >= DNS_HEADER_LENGTH;
    return DNS_PREFIX_LENGTH + message.length;
}

static size_t take_line(struct dialogue *dialogue, struct stream *stream, struct text bytes,
                        const struct http_output *output)
{
    struct text rest = bytes;
    struct text line = text_split(&rest, '\n');

    if (line.length == bytes.length)
        return 0;
    int64_t body =
        (stream->received ? http_take_received : http_take_sent)(&dialogue->http, line, output);

    stream->in_step = body != HTTP_OUT_OF_STEP;
    stream->skip = stream->in_step ? (uint64_t)body : 0;
    return line.length + 1;
}

static size_t take_web(struct dialogue *dialogue, struct stream *stream, struct text bytes,
                       const struct http_output *output)
{
    const struct http_message *message =
        stream->received ? &dialogue->http.response : &dialogue->http.request;

    if (message->phase != HTTP_BETWEEN_MESSAGES)
        return take_line(dialogue, stream, bytes, output);
    if (bytes.data[0] == '\r' || bytes.data[0] == '\n')
        return 1;
    if ((stream->received ? http_may_be_response : http_may_be_request)(bytes))
        return take_line(dialogue, stream, bytes, output);
    if (!stream->received && is_hello(dialogue, bytes))
        stream->in_step = !report_hello(bytes, false, output);
    else
        stream->in_step = bytes.length < UNDECIDED_LENGTH;
    return 0;
}

/*
 * Port 53 is a favourite way out for other protocols. Read as the length of a DNS query, the start
 * of a hello or a method would be over 5,000 bytes, so the bytes decide and not the port.
 */
static void decide_protocol(struct dialogue *dialogue, struct text sent, bool is_dns)
{
    if (ascii_is_upper(sent.data[0]) || tls_may_be_hello(text_head(sent, 1)))
        dialogue->protocol = PROTOCOL_WEB;
    else if (is_dns)
        dialogue->protocol = PROTOCOL_DNS;
}

/* Returns what it could not use yet. */
static struct text take_all(struct dialogue *dialogue, struct stream *stream, struct text bytes,
                            const struct http_output *output)
{
    while (bytes.length && stream->in_step) {
        size_t used = stream->skip < bytes.length ? (size_t)stream->skip : bytes.length;

        stream->skip -= used;
        if (!used)
            used = dialogue->protocol == PROTOCOL_DNS ? take_dns(stream, bytes, output)
                                                      : take_web(dialogue, stream, bytes, output);
        if (!used)
            break;
        bytes = text_skip(bytes, used);
    }
    return stream->in_step ? bytes : TEXT("");
}

/* Accounts for `missing` bytes that were not copied. Those of a body cost nothing. */
static void pass_hole(struct dialogue *dialogue, struct stream *stream, uint32_t missing,
                      const struct http_output *output)
{
    struct cursor held = cursor_of(buffer_text(&stream->held));
    uint64_t skip = stream->skip;

    if (dialogue->protocol == PROTOCOL_DNS && held.rest.length >= DNS_PREFIX_LENGTH) {
        skip = cursor_big_endian(&held, DNS_PREFIX_LENGTH);
        skip -= held.rest.length;
        interrupt(dialogue, stream, output);
        stream->in_step = true;
    }
    if (missing > skip)
        interrupt(dialogue, stream, output);
    else /* Offsets wrap, so a body of over 4 GiB is taken to end when its low bits do. */
        stream->skip = (uint32_t)skip == missing ? 0 : skip - missing;
}

static void begin_sent_turn(struct dialogue *dialogue, bool follows_on,
                            const struct http_output *output)
{
    struct stream *sent = &dialogue->sent;
    bool body_refused = http_begin_turn(&dialogue->http) && follows_on;
    /* Such as the greeting to a SOCKS proxy: too short to tell, and now known to be nothing. */
    bool holds_noise = sent->held.length && !dialogue_is_waiting(dialogue) &&
                       dialogue->http.request.phase == HTTP_BETWEEN_MESSAGES;

    if (body_refused || holds_noise)
        interrupt(dialogue, sent, output);
}

/* Brings `stream` to the first byte of `segment`. */
static void seek(struct dialogue *dialogue, struct stream *stream, const struct segment *segment,
                 const struct http_output *output)
{
    uint32_t missing = segment->offset - stream->next_offset;
    bool is_web = dialogue->protocol != PROTOCOL_DNS;

    if (stream->in_step && missing)
        pass_hole(dialogue, stream, missing, output);
    if (is_web && segment->begins_turn && !segment->received)
        begin_sent_turn(dialogue, !missing, output);
    /* A server that answers half a request has taken it for a whole one. */
    if (is_web && segment->received && dialogue_is_waiting(dialogue) &&
        http_may_be_response(segment->bytes))
        interrupt(dialogue, &dialogue->sent, output);
    if (segment->begins_turn) {
        stream->turn_offset = segment->offset;
        stream->in_step = true;
    }
    stream->next_offset = segment->offset + (uint32_t)segment->bytes.length;
}

static void feed(struct dialogue *dialogue, const struct segment *segment,
                 const struct http_output *output)
{
    struct stream *stream = segment->received ? &dialogue->received : &dialogue->sent;
    struct buffer *held = &stream->held;
    struct text bytes = segment->bytes;

    seek(dialogue, stream, segment, output);
    if (!stream->in_step)
        return;
    if (held->length) {
        buffer_add_text(held, bytes);
        bytes = buffer_text(held);
    }
    if (dialogue->protocol == PROTOCOL_UNDECIDED && !segment->received)
        decide_protocol(dialogue, bytes, segment->is_dns);
    else if (dialogue->protocol == PROTOCOL_UNDECIDED && segment->is_dns)
        dialogue->protocol = PROTOCOL_DNS;
    struct text rest = take_all(dialogue, stream, bytes, output);

    if (rest.length != held->length || rest.data != held->data) {
        struct buffer kept = {0};

        buffer_add_text(&kept, rest);
        buffer_free(held);
        *held = kept;
    }
    size_t limit = segment->received ? RECEIVED_TURN_LIMIT : SENT_TURN_LIMIT;
    bool copy_ends = !segment->received && dialogue_is_waiting(dialogue) &&
                     stream->next_offset - stream->turn_offset >= limit;

    if (!stream->in_step ||
        (dialogue->protocol != PROTOCOL_DNS && (copy_ends || held->length >= limit)))
        interrupt(dialogue, stream, output);
}

void dialogue_feed(struct dialogue **dialogue, const struct segment *segment, struct text authority,
                   struct event_sink sink, struct arena *arena)
{
    struct http_output output = {sink, arena, authority};
    struct dialogue fresh;

    if (!segment->bytes.length)
        return;
    if (*dialogue) {
        feed(*dialogue, segment, &output);
        return;
    }
    /* Most connections are one whole hello, after which there is nothing to remember. */
    fresh = (struct dialogue){.received.received = true};
    feed(&fresh, segment, &output);
    if (fresh.sent.in_step || fresh.received.in_step)
        *dialogue = memcpy(memory_resize(NULL, 1, sizeof(fresh)), &fresh, sizeof(fresh));
}

bool dialogue_is_waiting(const struct dialogue *dialogue)
{
    if (!dialogue)
        return false;
    struct text held = buffer_text(&dialogue->sent.held);
    enum http_phase phase = dialogue->http.request.phase;

    if (dialogue->protocol == PROTOCOL_DNS)
        return held.length > DNS_PREFIX_LENGTH ||
               dialogue->received.held.length > DNS_PREFIX_LENGTH;
    return phase == HTTP_HEADERS || is_hello(dialogue, held) ||
           (phase == HTTP_BETWEEN_MESSAGES && http_is_surely_request(held));
}

void dialogue_finish(struct dialogue *dialogue, struct text authority, struct event_sink sink,
                     struct arena *arena)
{
    struct http_output output = {sink, arena, authority};

    if (dialogue) {
        interrupt(dialogue, &dialogue->sent, &output);
        interrupt(dialogue, &dialogue->received, &output);
    }
}

void dialogue_free(struct dialogue *dialogue)
{
    if (dialogue) {
        buffer_free(&dialogue->sent.held);
        buffer_free(&dialogue->received.held);
        http_free(&dialogue->http);
    }
    free(dialogue);
}
