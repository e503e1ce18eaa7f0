#include "collector/event/codec.h"

#include "collector/event/packing.h"

enum {
    PART_TYPE,
    PART_TIME,
    PART_PROCESS,
    PART_FIELDS,
    PART_COUNT,
    PROCESS_NUMBERS = 5, /* the exe follows them */
};

static bool is_list_of(struct value list, enum value_kind kind)
{
    if (list.kind != VALUE_LIST)
        return false;
    for (size_t i = 0; i < list.length; i++) {
        if (list.items[i].kind != kind)
            return false;
    }
    return true;
}

/* `kinds` has a bit for each kind that the map's values may be of. */
static bool is_map_of(struct value map, unsigned kinds)
{
    if (map.kind != VALUE_MAP)
        return false;
    for (size_t i = 0; i < map.length; i++) {
        if (map.items[2 * i].kind != VALUE_TEXT || !(kinds >> map.items[2 * i + 1].kind & 1))
            return false;
    }
    return true;
}

static bool is_answers(struct value list)
{
    if (list.kind != VALUE_LIST)
        return false;
    for (size_t i = 0; i < list.length; i++) {
        if (!is_map_of(list.items[i], 1U << VALUE_TEXT | 1U << VALUE_INT | 1U << VALUE_NULL))
            return false;
    }
    return true;
}

static bool is_of_type(struct value value, enum field_type type)
{
    switch (type) {
    case TYPE_BOOL:
        return value.kind == VALUE_BOOL;
    case TYPE_INT:
    case TYPE_ID:
        return value.kind == VALUE_INT;
    case TYPE_TEXT:
        return value.kind == VALUE_TEXT;
    case TYPE_TEXT_LIST:
        return is_list_of(value, VALUE_TEXT);
    case TYPE_INT_LIST:
        return is_list_of(value, VALUE_INT);
    case TYPE_TEXT_MAP:
        return is_map_of(value, 1U << VALUE_TEXT);
    case TYPE_INT_MAP:
        return is_map_of(value, 1U << VALUE_INT);
    case TYPE_ANSWERS:
        return is_answers(value);
    }
    return false;
}

static bool take_process(struct event_decoder *decoder, struct value stored, struct event *event)
{
    if (stored.kind == VALUE_NULL)
        return true;
    if (stored.kind == VALUE_LIST) {
        if (stored.length <= PROCESS_NUMBERS || stored.items[PROCESS_NUMBERS].kind != VALUE_TEXT ||
            !is_list_of(value_list(stored.items, PROCESS_NUMBERS), VALUE_INT))
            return false;
        decoder->process = (struct process){
            .id = (uint64_t)stored.items[0].integer,
            .parent_id = (uint64_t)stored.items[1].integer,
            .pid = (uint32_t)stored.items[2].integer,
            .ns_pid = (uint32_t)stored.items[3].integer,
            .uid = (uint32_t)stored.items[4].integer,
            .exe = value_as_text(stored.items[PROCESS_NUMBERS]),
        };
    } else if (stored.kind != VALUE_BOOL || !stored.integer) {
        return false;
    }
    event->process = decoder->process;
    return event->process.id != 0;
}

static enum decode_result take_fields(struct value fields, struct event *event)
{
    enum decode_result result = DECODE_FINE;

    for (size_t i = 0; i < fields.length; i++) {
        struct value key = fields.items[2 * i];
        struct value value = fields.items[2 * i + 1];

        if (key.kind != VALUE_INT)
            return DECODE_MALFORMED;
        if (key.integer < 0 || key.integer >= FIELD_LIMIT_ID)
            continue;
        if (value.kind == VALUE_NULL || is_of_type(value, field_schemas[key.integer].type))
            event_set(event, (enum field)key.integer, value);
        else
            result = DECODE_MISTYPED;
    }
    return result;
}

void event_decoder_start(struct event_decoder *decoder, struct text bytes)
{
    *decoder = (struct event_decoder){.rest = bytes, .lists = decoder->lists};
}

enum decode_result event_decode(struct event_decoder *decoder, struct event *event)
{
    struct value stored;

    arena_reset(&decoder->lists);
    if (!value_unpack(&decoder->rest, &decoder->lists, &stored) || stored.kind != VALUE_LIST ||
        stored.length < PART_COUNT)
        return DECODE_MALFORMED;
    const struct value *parts = stored.items;

    if (parts[PART_TYPE].kind != VALUE_INT || parts[PART_TIME].kind != VALUE_INT ||
        parts[PART_FIELDS].kind != VALUE_MAP)
        return DECODE_MALFORMED;
    int64_t type = parts[PART_TYPE].integer;

    decoder->time = (int64_t)((uint64_t)decoder->time + (uint64_t)parts[PART_TIME].integer);
    event_init(event, type > 0 && type < EVENT_TYPE_LIMIT ? (enum event_type)type : EVENT_UNKNOWN,
               decoder->time);
    if (!take_process(decoder, parts[PART_PROCESS], event))
        return DECODE_MALFORMED;
    return take_fields(parts[PART_FIELDS], event);
}

void event_decoder_free(struct event_decoder *decoder)
{
    arena_free(&decoder->lists);
    *decoder = (struct event_decoder){0};
}
