/*
 * msgpack-c's parser, instantiated with our own callbacks. Its ready-made one would allocate
 * whatever size an array claims, and build a second tree that we would have to convert.
 */
#include "collector/event/packing.h"

#define MSGPACK_EMBED_STACK_SIZE UNPACK_DEPTH_LIMIT
#include <msgpack/unpack.h>
#include <msgpack/unpack_define.h>

struct allowance {
    struct arena *arena;
    size_t values; /* how many more items the lists and maps may claim */
};

#define SCALAR_CALLBACK(name, type, result)                                              \
    static inline int on_##name(struct allowance *allowance, type in, struct value *out) \
    {                                                                                    \
        (void)allowance, (void)in;                                                       \
        *out = (result);                                                                 \
        return 0;                                                                        \
    }
#define CONSTANT_CALLBACK(name, its_kind, number)                               \
    static inline int on_##name(struct allowance *allowance, struct value *out) \
    {                                                                           \
        (void)allowance;                                                        \
        *out = (struct value){.kind = (its_kind), .integer = (number)};         \
        return 0;                                                               \
    }
#define BYTES_CALLBACK(name, result)                                                             \
    static inline int on_##name(struct allowance *allowance, const char *base, const char *data, \
                                unsigned length, struct value *out)                              \
    {                                                                                            \
        (void)allowance, (void)base, (void)data, (void)length;                                   \
        *out = (result);                                                                         \
        return 0;                                                                                \
    }

SCALAR_CALLBACK(uint8, uint8_t, value_int(in))
SCALAR_CALLBACK(uint16, uint16_t, value_int(in))
SCALAR_CALLBACK(uint32, uint32_t, value_int(in))
SCALAR_CALLBACK(uint64, uint64_t, value_int((int64_t)in))
SCALAR_CALLBACK(int8, int8_t, value_int(in))
SCALAR_CALLBACK(int16, int16_t, value_int(in))
SCALAR_CALLBACK(int32, int32_t, value_int(in))
SCALAR_CALLBACK(int64, int64_t, value_int(in))
SCALAR_CALLBACK(float, float, value_null())
SCALAR_CALLBACK(double, double, value_null())
CONSTANT_CALLBACK(nil, VALUE_NULL, 0)
CONSTANT_CALLBACK(true, VALUE_BOOL, 1)
CONSTANT_CALLBACK(false, VALUE_BOOL, 0)
BYTES_CALLBACK(str, value_text((struct text){length ? data : "", length}))
BYTES_CALLBACK(bin, value_text((struct text){length ? data : "", length}))
BYTES_CALLBACK(ext, value_null())

static inline struct value on_root(struct allowance *allowance)
{
    (void)allowance;
    return value_null();
}

/* The container starts empty, with room for `items`. */
static inline int open_container(struct allowance *allowance, enum value_kind kind, uint64_t items,
                                 struct value *out)
{
    if (items > allowance->values)
        return -1;
    allowance->values -= items;
    *out = (struct value){.kind = kind,
                          .items = arena_take(allowance->arena, items * sizeof(struct value))};
    return 0;
}

static inline int on_array(struct allowance *allowance, unsigned count, struct value *out)
{
    return open_container(allowance, VALUE_LIST, count, out);
}

static inline int on_map(struct allowance *allowance, unsigned count, struct value *out)
{
    return open_container(allowance, VALUE_MAP, 2 * (uint64_t)count, out);
}

static inline int on_array_item(struct allowance *allowance, struct value *list, struct value item)
{
    (void)allowance;
    ((struct value *)list->items)[list->length++] = item;
    return 0;
}

static inline int on_map_item(struct allowance *allowance, struct value *map, struct value key,
                              struct value item)
{
    struct value *pair = (struct value *)map->items + 2 * (size_t)map->length++;

    (void)allowance;
    pair[0] = key;
    pair[1] = item;
    return 0;
}

#define msgpack_unpack_struct(name) struct parser##name
#define msgpack_unpack_func(result, name) static inline result parser##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object struct value
#define msgpack_unpack_user struct allowance
#include <msgpack/unpack_template.h>

bool value_unpack(struct text *bytes, struct arena *arena, struct value *value)
{
    struct parser_context parser;
    size_t used = 0;

    /* Every item takes at least a byte, so a claim of more is false. */
    parser.user = (struct allowance){arena, text_head(*bytes, UNPACK_VALUE_LIMIT).length};
    parser_init(&parser);
    if (bytes->length == 0 || parser_execute(&parser, bytes->data, bytes->length, &used) <= 0)
        return false;
    *value = parser_data(&parser);
    *bytes = text_skip(*bytes, used);
    return true;
}
