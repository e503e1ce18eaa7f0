/* Each test plays a connection as the kernel would copy it, once for each of several segment sizes.
 */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "collector/base/files.h"
#include "collector/correlate/dialogue.h"

#define GET(path) "GET " path " HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define POST(headers) "POST /up HTTP/1.1\r\nHost: a.test\r\n" headers "\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
#define DNS_QUERY(letter) "\0\30id\1\0\0\1\0\0\0\0\0\0\1" letter "\4test\0\0\1\0\1"
#define DNS_REPLY(letter) "\0\30id\201\3\0\1\0\0\0\0\0\0\1" letter "\4test\0\0\1\0\1"

enum side {
    CLIENT,
    SERVER,
    NOBODY
};

static struct {
    struct dialogue *dialogue;
    struct arena arena;
    struct buffer seen; /* the events so far, a line each */
    size_t segment_size;
    uint32_t offsets[2];
    enum side speaker;
    bool is_dns;
} connection;

static void note(void *context, struct event *event)
{
    static const enum field shown[] = {FIELD_HOST, FIELD_METHOD, FIELD_URL, FIELD_NAME,
                                       FIELD_RCODE};
    struct buffer *seen = context;

    buffer_add_text(seen, event_schemas[event->type].name);
    for (size_t i = 0; i < ARRAY_LENGTH(shown); i++) {
        struct text text = text_head(event_text(event, shown[i]), 40);

        if (event_knows(event, shown[i]))
            buffer_printf(seen, " %.*s", (int)text.length, text.data);
    }
    if (event_has(event, FIELD_STATUS))
        buffer_printf(seen, " %d", (int)event_int(event, FIELD_STATUS));
    buffer_printf(seen, "%s%s\n", event_has(event, FIELD_CUT) ? " cut" : "",
                  event_has(event, FIELD_MALFORMED) ? " malformed" : "");
}

static const struct event_sink sink = {note, &connection.seen};

/* `side` sends `length` bytes that the kernel does not copy. */
static void miss(enum side side, uint64_t length)
{
    connection.offsets[side] += (uint32_t)length;
    connection.speaker = side;
}

static void say(enum side side, struct text bytes)
{
    while (bytes.length) {
        struct segment segment = {text_head(bytes, connection.segment_size),
                                  connection.offsets[side], side == SERVER,
                                  connection.speaker != side, connection.is_dns};

        dialogue_feed(&connection.dialogue, &segment, TEXT("10.0.0.1:80"), sink, &connection.arena);
        arena_reset(&connection.arena);
        miss(side, segment.bytes.length);
        bytes = text_skip(bytes, segment.bytes.length);
    }
}

static void expect(const char *events)
{
    assert_string_equal(buffer_string(&connection.seen), events);
    connection.seen.length = 0;
}

static void hang_up(void)
{
    dialogue_finish(connection.dialogue, TEXT("10.0.0.1:80"), sink, &connection.arena);
    dialogue_free(connection.dialogue);
    connection.dialogue = NULL;
    connection.speaker = NOBODY;
}

static void play(void **state)
{
    static const size_t sizes[] = {65536, 1, 2, 7, 100};
    void (*script)(void) = *state;

    for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
        hang_up();
        connection.seen.length = 0;
        connection.segment_size = sizes[i];
        connection.offsets[CLIENT] = connection.offsets[SERVER] = UINT32_MAX - 20;
        connection.is_dns = false;
        script();
        hang_up();
        expect("");
    }
}

/* A hello that OpenSSL made for the name Hello.Test, or for none, in records of `size` bytes. */
static struct text hello(const char *seed, size_t size)
{
    static struct buffer records;
    struct buffer file = {0};
    char path[PATH_MAX];

    files_path(path, "tests/fuzz/seeds/tls/%s", seed);
    assert_int_equal(files_read(AT_FDCWD, path, 4096, &file), 0);
    records.length = 0;
    for (struct text rest = text_skip(buffer_text(&file), 5); rest.length;
         rest = text_skip(rest, size)) {
        struct text part = text_head(rest, size);

        buffer_add(&records,
                   (uint8_t[]){22, 3, 1, (uint8_t)(part.length >> 8), (uint8_t)part.length}, 5);
        buffer_add_text(&records, part);
    }
    buffer_free(&file);
    return buffer_text(&records);
}

static void hellos_span_segments_and_records(void)
{
    for (size_t size = 1; size <= 4096; size *= 16) {
        say(CLIENT, hello("named", size));
        expect("tls.hello hello.test\n");
        hang_up();
    }
    say(CLIENT, hello("nameless", 64));
    expect("tls.hello\n");
}

static void a_hello_that_stops_short_is_still_reported(void)
{
    say(CLIENT, text_head(hello("named", 4096), 60));
    assert_true(dialogue_is_waiting(connection.dialogue));
    expect("");
    hang_up();
    expect("tls.hello malformed\n");
}

static void a_hello_may_follow_another_protocol(void)
{
    say(CLIENT, TEXT("\5\1\0"));
    miss(SERVER, 2);
    say(CLIENT, TEXT("\5\1\0\1\177\0\0\1\1\273"));
    miss(SERVER, 10);
    say(CLIENT, hello("named", 4096));
    expect("tls.hello hello.test\n");
    hang_up();
    say(CLIENT, TEXT("STARTTLS\r\n"));
    miss(SERVER, 20);
    say(CLIENT, hello("named", 4096));
    expect("tls.hello hello.test\n");
}

static void requests_get_whole_urls(void)
{
    say(CLIENT, TEXT("GET /a?b=c HTTP/1.1\r\nAccept: */*\r\nhOST:  A.Test.:8080 \r\n\r\n"
                     "PROPFIND /a b HTTP/1.0\n\n"
                     "\r\nOPTIONS * HTTP/1.1\r\nHost: [::1]:81\r\n\r\n"
                     "GET http://me:x@Real.test:81/a@b HTTP/1.1\r\nHost: decoy.test\r\n\r\n"
                     "GET /bare\r\n"));
    expect("http.request a.test GET http://A.Test.:8080/a?b=c\n"
           "http.request PROPFIND http://10.0.0.1:80/a b\n"
           "http.request ::1 OPTIONS http://[::1]:81\n"
           "http.request real.test GET http://me:x@Real.test:81/a@b\n"
           "http.request GET http://10.0.0.1:80/bare\n");
}

static void other_protocols_are_not_http(void)
{
    static const char *const openers[] = {
        "SSH-2.0-OpenSSH_9.2\r\n", "GET key\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "OPTIONS rtsp://a.test RTSP/1.0\r\n\r\n", "EHLO a.test\r\n"};

    for (size_t i = 0; i < ARRAY_LENGTH(openers); i++) {
        say(CLIENT, text_of(openers[i]));
        say(SERVER, TEXT("250 OK\r\n"));
        hang_up();
    }
}

static void bodies_are_not_requests(void)
{
    say(CLIENT, TEXT(POST("Content-Length: 34") GET("/no") /* exactly the body */
                     POST("Transfer-Encoding: gzip, Chunked\r\nContent-Length: 1") "22;x=y\r\n" GET(
                         "/no") "\r\n0\r\nTrailer: 1\r\n\r\n" GET("/yes")));
    expect("http.request a.test POST http://a.test/up\n"
           "http.request a.test POST http://a.test/up\n"
           "http.request a.test GET http://a.test/yes\n");
}

static void a_body_that_begins_a_turn_is_not_a_request(void)
{
    say(CLIENT, TEXT(POST("Expect: 100-continue\r\nContent-Length: 34")));
    say(SERVER, TEXT("HTTP/1.1 100 Continue\r\n\r\n"));
    say(CLIENT, TEXT(GET("/no")));
    say(SERVER, TEXT(OK));
    say(CLIENT, TEXT(GET("/yes")));
    expect("http.request a.test POST http://a.test/up\nhttp.response a.test 200\n"
           "http.request a.test GET http://a.test/yes\n");
}

static void a_refused_body_hides_nothing(void)
{
    say(CLIENT, TEXT(POST("Expect: 100-continue\r\nContent-Length: 999999")));
    say(SERVER, TEXT("HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n"));
    say(CLIENT, TEXT(GET("/yes")));
    expect("http.request a.test POST http://a.test/up\nhttp.response a.test 417\n"
           "http.request a.test GET http://a.test/yes\n");
}

static void keep_alive_survives_what_is_not_copied(void)
{
    const struct {
        struct text head;
        uint64_t body;
    } uploads[] = {{TEXT(POST("Content-Length: 100000")), 100000},
                   {TEXT(POST("Content-Length: 5000000000")), 5000000000},
                   {TEXT(POST("Transfer-Encoding: chunked") "10\r\n"), 100000}};

    for (size_t i = 0; i < ARRAY_LENGTH(uploads); i++) {
        say(CLIENT, uploads[i].head);
        miss(CLIENT, uploads[i].body);
        say(SERVER, TEXT("HTTP/1.1 201 Created\r\nSet-Coo"));
        miss(SERVER, 5000);
        expect("http.request a.test POST http://a.test/up\nhttp.response a.test 201\n");
    }
}

static void pipelined_responses_follow_their_requests(void)
{
    say(CLIENT, TEXT("HEAD /1 HTTP/1.1\r\nHost: a.test\r\n\r\n" GET("/2") GET("/3") GET("/4")));
    connection.seen.length = 0;
    say(SERVER, TEXT("HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n"
                     "HTTP/1.1 404 No\r\nContent-Length: 17\r\n\r\nHTTP/1.1 500 No\r\n"
                     "HTTP/1.1 202\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
                     "HTTP/1.0 203 Until close\r\n\r\nHTTP/1.1 500 No\r\n"));
    expect("http.response a.test 200\nhttp.response a.test 404\nhttp.response a.test 202\n"
           "http.response a.test 203\n");
}

static void connect_names_the_real_destination(void)
{
    say(CLIENT, TEXT("CONNECT Real.test:443 HTTP/1.1\r\nHost: proxy.test\r\n\r\n"));
    say(SERVER, TEXT("HTTP/1.1 200 Connection established\r\n\r\n"));
    say(CLIENT, hello("named", 4096));
    expect("http.request real.test CONNECT Real.test:443\nhttp.response real.test 200\n"
           "tls.hello hello.test\n");
    hang_up();
    say(CLIENT, TEXT("CONNECT [::1]:443 HTTP/1.0\r\n\r\n"));
    say(CLIENT, hello("named", 4096));
    expect("http.request ::1 CONNECT [::1]:443\ntls.hello hello.test\n");
}

static void fill_turn(struct text start)
{
    static char turn[SENT_TURN_LIMIT];

    memset(turn, 'x', sizeof(turn));
    memcpy(turn, start.data, start.length);
    say(CLIENT, (struct text){turn, sizeof(turn)});
    assert_false(dialogue_is_waiting(connection.dialogue));
    miss(CLIENT, 1000);
}

static void heads_longer_than_the_copy_are_reported_at_once(void)
{
    fill_turn(TEXT("GET /"));
    expect("http.request GET http://10.0.0.1:80/xxxxxxxxxxxxxxxxxxxxx cut\n");
    miss(SERVER, 10);
    fill_turn(TEXT("GET /a HTTP/1.1\r\nHost: a.test\r\nCookie: "));
    expect("http.request a.test GET http://a.test/a\n");
}

static void half_a_request_is_reported_before_its_answer(void)
{
    say(CLIENT, TEXT("GET /a HTTP/1.1\r\nHost: a.test\r\n"));
    assert_true(dialogue_is_waiting(connection.dialogue));
    say(SERVER, TEXT(OK));
    say(CLIENT, TEXT("GET /unfini"));
    hang_up();
    expect("http.request a.test GET http://a.test/a\nhttp.response a.test 200\n"
           "http.request GET http://10.0.0.1:80/unfini cut\n");
}

static void dns_is_pipelined(void)
{
    connection.is_dns = true;
    say(CLIENT, TEXT(DNS_QUERY("a") DNS_QUERY("b") "\0"));
    say(SERVER, TEXT(DNS_REPLY("b") DNS_REPLY("a")));
    say(CLIENT, text_skip(TEXT(DNS_QUERY("c")), 1));
    expect("dns.query a.test\ndns.query b.test\ndns.answer b.test NXDOMAIN\n"
           "dns.answer a.test NXDOMAIN\ndns.query c.test\n");
}

static void dns_goes_on_after_a_lost_piece(void)
{
    connection.is_dns = true;
    say(CLIENT, text_head(TEXT(DNS_QUERY("a")), 16));
    miss(CLIENT, 8);
    say(CLIENT, TEXT("\0\1" DNS_QUERY("b")));
    miss(CLIENT, 3);
    say(CLIENT, TEXT("out of step, so not a message"));
    miss(SERVER, 26);
    say(CLIENT, TEXT(DNS_QUERY("c")));
    expect("dns.query a malformed\ndns.query b.test\ndns.query c.test\n");
}

static void the_bytes_decide_and_not_the_port(void)
{
    say(CLIENT, TEXT("\0\30"));
    connection.is_dns = true;
    say(CLIENT, text_skip(TEXT(DNS_QUERY("a")), 2));
    hang_up();
    say(CLIENT, TEXT(GET("/53")));
    say(SERVER, TEXT(OK));
    hang_up();
    say(CLIENT, hello("named", 4096));
    expect("dns.query a.test\nhttp.request a.test GET http://a.test/53\nhttp.response a.test 200\n"
           "tls.hello hello.test\n");
}

#define SCRIPT(script)                    \
    {                                     \
#script, play, NULL, NULL, script \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT(hellos_span_segments_and_records),
        SCRIPT(a_hello_that_stops_short_is_still_reported),
        SCRIPT(a_hello_may_follow_another_protocol),
        SCRIPT(requests_get_whole_urls),
        SCRIPT(other_protocols_are_not_http),
        SCRIPT(bodies_are_not_requests),
        SCRIPT(a_body_that_begins_a_turn_is_not_a_request),
        SCRIPT(a_refused_body_hides_nothing),
        SCRIPT(keep_alive_survives_what_is_not_copied),
        SCRIPT(pipelined_responses_follow_their_requests),
        SCRIPT(connect_names_the_real_destination),
        SCRIPT(heads_longer_than_the_copy_are_reported_at_once),
        SCRIPT(half_a_request_is_reported_before_its_answer),
        SCRIPT(dns_is_pipelined),
        SCRIPT(dns_goes_on_after_a_lost_piece),
        SCRIPT(the_bytes_decide_and_not_the_port),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
