#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "collector/event/codec.h"
#include "collector/event/json.h"

static uint64_t chance_state;
static struct arena arena;

static uint64_t chance(void)
{
    chance_state = chance_state * 6364136223846793005 + 1442695040888963407;
    return chance_state ^ chance_state >> 32;
}

/* Of any width, as MessagePack has a form for each. */
static int64_t any_number(void)
{
    return (int64_t)chance() >> chance() % 64;
}

static struct value any_text(void)
{
    size_t length = chance() % 100 ? chance() % 40 : chance() % 70000;
    char *bytes = arena_take(&arena, length);

    for (size_t i = 0; i < length; i++)
        bytes[i] = (char)chance();
    return value_text((struct text){bytes, length});
}

// NOLINTNEXTLINE(misc-no-recursion): no field type nests deeper than two
static struct value any_value(enum field_type type)
{
    static const enum field_type item_types[] = {
        [TYPE_TEXT_LIST] = TYPE_TEXT, [TYPE_INT_LIST] = TYPE_INT,     [TYPE_TEXT_MAP] = TYPE_TEXT,
        [TYPE_INT_MAP] = TYPE_INT,    [TYPE_ANSWERS] = TYPE_TEXT_MAP,
    };
    bool is_map = type == TYPE_TEXT_MAP || type == TYPE_INT_MAP;

    if (type == TYPE_BOOL)
        return (struct value){.kind = VALUE_BOOL, .integer = chance() % 2};
    if (type == TYPE_INT || type == TYPE_ID)
        return value_int(any_number());
    if (type == TYPE_TEXT)
        return any_text();
    size_t count = chance() % 2 ? chance() % 3 : chance() % 18;
    struct value *items = arena_take(&arena, 2 * count * sizeof(*items));

    for (size_t i = 0; i < count << is_map; i++)
        items[i] = any_value(is_map && i % 2 == 0 ? TYPE_TEXT : item_types[type]);
    return is_map ? value_map(items, count) : value_list(items, count);
}

/* Mostly a near miss of the one before, which is where leaving it out could go wrong. */
static void vary(struct process *process)
{
    switch (chance() % 9) {
    case 0:
        process->id = (uint64_t)any_number() | 1;
        break;
    case 1:
        process->parent_id = (uint64_t)any_number();
        break;
    case 2:
        process->pid = (uint32_t)any_number();
        break;
    case 3:
        process->ns_pid = (uint32_t)any_number();
        break;
    case 4:
        process->uid = (uint32_t)any_number();
        break;
    case 5:
        process->exe = arena_printf(&arena, "/bin/%c", 'a' + (int)(chance() % 26));
        break;
    default:
        break;
    }
}

static void make_event(struct event *event, struct process *process)
{
    event_init(event, 1 + chance() % (EVENT_TYPE_LIMIT - 1), any_number());
    vary(process);
    if (chance() % 5)
        event->process = *process;
    for (const struct field_use *use = event_schemas[event->type].fields; use->presence; use++) {
        if (chance() % 4)
            event_set(event, use->field,
                      chance() % 8 ? any_value(field_schemas[use->field].type) : value_null());
    }
}

static void assert_same(const struct event *got, const struct event *wanted)
{
    struct buffer a = {0}, b = {0};

    event_add_json(&a, "", got);
    event_add_json(&b, "", wanted);
    assert_string_equal(buffer_string(&a), buffer_string(&b));
    assert_memory_equal(got->present, wanted->present, sizeof(got->present));
    buffer_free(&a);
    buffer_free(&b);
}

static void any_run_of_events_comes_back(void **state)
{
    static struct event events[30];
    struct event_encoder encoder = {0};
    struct event_decoder decoder = {0};
    struct event decoded;

    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct process process = {.id = 1, .exe = TEXT("")};

        chance_state = seed;
        event_encoder_reset(&encoder);
        for (size_t i = 0; i < ARRAY_LENGTH(events); i++) {
            make_event(&events[i], &process);
            event_encode(&encoder, &events[i]);
        }
        event_decoder_start(&decoder, buffer_text(&encoder.bytes));
        for (size_t i = 0; i < ARRAY_LENGTH(events); i++) {
            assert_int_equal(event_decode(&decoder, &decoded), DECODE_FINE);
            assert_same(&decoded, &events[i]);
        }
        assert_int_equal(decoder.rest.length, 0);
        arena_free(&arena);
    }
    buffer_free(&encoder.bytes);
    event_decoder_free(&decoder);
}

static void the_longest_argv_comes_back(void **state)
{
    size_t count = 512 << 10;
    struct value *words = memory_zeroed(count, sizeof(*words));
    struct event_encoder encoder = {0};
    struct event_decoder decoder = {0};
    struct event event;

    (void)state;
    for (size_t i = 0; i < count; i++)
        words[i] = value_text(TEXT(""));
    event_init(&event, EVENT_PROCESS_EXEC, 0);
    event_set(&event, FIELD_ARGV, value_list(words, count));
    event_encode(&encoder, &event);
    event_decoder_start(&decoder, buffer_text(&encoder.bytes));
    assert_int_equal(event_decode(&decoder, &event), DECODE_FINE);
    assert_int_equal(event_get(&event, FIELD_ARGV).length, count);
    free(words);
    buffer_free(&encoder.bytes);
    event_decoder_free(&decoder);
}

static enum decode_result decode(struct text bytes, struct event *event)
{
    struct event_decoder decoder = {0};

    event_decoder_start(&decoder, bytes);
    enum decode_result result = event_decode(&decoder, event);

    event_decoder_free(&decoder);
    return result;
}

static void what_a_later_release_adds_is_skipped(void **state)
{
    struct event event;

    (void)state;
    /* [1000, 5, nil, {999: [1.0], 3: "p"}, "a fifth item"] */
    assert_int_equal(decode(TEXT("\x95\xcd\x03\xe8\x05\xc0\x82\xcd\x03\xe7\x91\xca\x3f\x80\x00\x00"
                                 "\x03\xa1p\xa1x"),
                            &event),
                     DECODE_FINE);
    assert_int_equal(event.type, EVENT_UNKNOWN);
    assert_int_equal(event.time, 5);
    assert_true(text_is(event_text(&event, FIELD_PATH), "p"));
}

static void a_field_of_the_wrong_type_is_left_out(void **state)
{
    struct event event;

    (void)state;
    /* argv is [7], and path is "p" */
    assert_int_equal(decode(TEXT("\x94\x0a\x00\xc0\x82\x0e\x91\x07\x03\xa1p"), &event),
                     DECODE_MISTYPED);
    assert_false(event_has(&event, FIELD_ARGV));
    assert_true(event_has(&event, FIELD_PATH));
}

static void false_claims_are_refused(void **state)
{
    const struct text claims[] = {
        TEXT(""),
        TEXT("\xdd\xff\xff\xff\xff"),                                   /* 4 billion items */
        TEXT("\x94\x0a\x00\xc0\xdf\x80\x00\x00\x00"),                   /* twice 2^31 of them */
        TEXT("\x94\x0a\x00\xc0\x81\x03\xc6\xff\xff\xff\xff"),           /* a text of 4 GiB */
        TEXT("\x94\x0a\x00\xc0\x81\x7f\x91\x91\x91\x91\x91\x91\x91\0"), /* 9 deep */
        TEXT("\x94\x0a\x00\xc3\x80"),     /* the same process as none */
        TEXT("\x94\x0a\x00\x91\x01\x80"), /* a process cut short */
        TEXT("\x93\x0a\x00\xc0"),
    };
    struct event event;

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(claims); i++)
        assert_int_equal(decode(claims[i], &event), DECODE_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_run_of_events_comes_back),
        cmocka_unit_test(the_longest_argv_comes_back),
        cmocka_unit_test(what_a_later_release_adds_is_skipped),
        cmocka_unit_test(a_field_of_the_wrong_type_is_left_out),
        cmocka_unit_test(false_claims_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
