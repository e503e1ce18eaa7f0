#include "collector/journal/format.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sodium.h>
#include <zlib.h>

#include "collector/base/cursor.h"
#include "collector/base/files.h"

#define TRAILER_MAGIC "END\253"

enum {
    FILE_OF_NODE = 1,
    BLOCK_CLOSES = 1,
    BLOCK_PAUSED = 2,
    BLOCK_DESCRIBES = 4,
    CHECKSUM_SIZE = 4,
};

const char *const journal_level_names[] = {"none", "informational", "low", "medium",
                                           "high", "critical",      NULL};

bool session_id_is_valid(struct text id)
{
    unsigned digits = 0;

    if (id.length != SESSION_ID_LENGTH)
        return false;
    /* Without branches, which would guess wrong all through each of a folder's random ids. */
    for (size_t i = 0; i < SESSION_ID_LENGTH; i++)
        digits += ((uint8_t)(id.data[i] - '0') < 10) + ((uint8_t)(id.data[i] - 'a') < 6);
    return digits == SESSION_ID_LENGTH;
}

static uint8_t current_boot[JOURNAL_BOOT_SIZE];

static void read_current_boot(void)
{
    struct buffer id = {0};

    if (files_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &id) == 0)
        (void)sodium_hex2bin(current_boot, JOURNAL_BOOT_SIZE, id.data, id.length, "-\n", NULL,
                             NULL);
    buffer_free(&id);
}

void journal_current_boot(uint8_t boot[JOURNAL_BOOT_SIZE])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_current_boot);
    memcpy(boot, current_boot, sizeof(current_boot));
}

bool journal_is_of_other_boot(const struct journal_header *header)
{
    uint8_t boot[JOURNAL_BOOT_SIZE];

    journal_current_boot(boot);
    return !sodium_is_zero(boot, sizeof(boot)) && memcmp(header->boot, boot, sizeof(boot)) != 0;
}

void journal_hash(struct text bytes, uint8_t hash[JOURNAL_HASH_SIZE])
{
    crypto_generichash(hash, JOURNAL_HASH_SIZE, (const uint8_t *)bytes.data, bytes.length, NULL, 0);
}

void block_header_hash_hex(const char bytes[BLOCK_HEADER_SIZE], char hex[JOURNAL_HASH_HEX_SIZE])
{
    uint8_t hash[JOURNAL_HASH_SIZE];

    journal_hash((struct text){bytes, BLOCK_HEADER_SIZE}, hash);
    sodium_bin2hex(hex, JOURNAL_HASH_HEX_SIZE, hash, sizeof(hash));
}

void journal_totals_add(struct journal_totals *totals, const struct event *event)
{
    switch (event->type) {
    case EVENT_GAP:
        totals->gaps++;
        totals->lost += (uint64_t)event_int(event, FIELD_LOST);
        break;
    case EVENT_FINDING:
        totals->findings++;
        for (uint32_t level = totals->level + 1; journal_level_names[level]; level++) {
            if (text_is(event_text(event, FIELD_LEVEL), journal_level_names[level]))
                totals->level = level;
        }
        break;
    case EVENT_SESSION_PAUSE:
    case EVENT_SESSION_RESUME:
    case EVENT_SESSION_END:
        totals->paused = event->type == EVENT_SESSION_PAUSE;
        totals->closed |= event->type == EVENT_SESSION_END;
        break;
    default:
        break;
    }
}

static void put_bytes(char **at, const void *bytes, size_t size)
{
    *at = mempcpy(*at, bytes, size);
}

static void put_number(char **at, uint64_t number, size_t size)
{
    uint64_t stored = htole64(number);

    put_bytes(at, &stored, size);
}

static uint64_t take_number(struct cursor *cursor, size_t size)
{
    uint64_t stored = 0;

    cursor_copy(cursor, &stored, size);
    return le64toh(stored);
}

/* It lets a reader that has no key tell a damaged length from a block that is still on its way. */
static uint32_t checksum_of(const char *header, size_t size)
{
    return (uint32_t)crc32(0, (const uint8_t *)header, (unsigned)(size - CHECKSUM_SIZE));
}

void journal_header_store(const struct journal_header *header, char bytes[JOURNAL_HEADER_SIZE])
{
    uint8_t session[SESSION_ID_LENGTH / 2] = {0};
    char node[sizeof(header->node)] = {0};
    char *at = bytes;

    (void)sodium_hex2bin(session, sizeof(session), header->session, SESSION_ID_LENGTH, NULL, NULL,
                         NULL);
    memcpy(node, header->node, strnlen(header->node, sizeof(node)));
    put_bytes(&at, JOURNAL_MAGIC, JOURNAL_MAGIC_SIZE);
    put_number(&at, JOURNAL_VERSION, 2);
    put_number(&at, header->of_node ? FILE_OF_NODE : 0, 2);
    put_bytes(&at, session, sizeof(session));
    put_bytes(&at, header->boot, sizeof(header->boot));
    put_number(&at, header->cgroup_id, 8);
    put_number(&at, (uint64_t)header->created, 8);
    put_bytes(&at, node, sizeof(node) - 1);
    put_number(&at, checksum_of(bytes, JOURNAL_HEADER_SIZE), CHECKSUM_SIZE);
}

int journal_header_load(struct journal_header *header, const char bytes[JOURNAL_HEADER_SIZE])
{
    struct cursor cursor = cursor_of((struct text){bytes, JOURNAL_HEADER_SIZE});
    bool has_magic = text_is(cursor_take(&cursor, JOURNAL_MAGIC_SIZE), JOURNAL_MAGIC);
    uint64_t version = take_number(&cursor, 2);
    uint8_t session[SESSION_ID_LENGTH / 2];

    *header = (struct journal_header){.of_node = take_number(&cursor, 2) & FILE_OF_NODE};
    cursor_copy(&cursor, session, sizeof(session));
    sodium_bin2hex(header->session, sizeof(header->session), session, sizeof(session));
    cursor_copy(&cursor, header->boot, sizeof(header->boot));
    header->cgroup_id = take_number(&cursor, 8);
    header->created = (int64_t)take_number(&cursor, 8);
    cursor_copy(&cursor, header->node, sizeof(header->node) - 1);
    if (!has_magic ||
        take_number(&cursor, CHECKSUM_SIZE) != checksum_of(bytes, JOURNAL_HEADER_SIZE))
        return -EBADMSG;
    return version == JOURNAL_VERSION ? 0 : -ENOTSUP;
}

void block_header_store(const struct block_header *header, char bytes[BLOCK_HEADER_SIZE])
{
    unsigned flags = (header->totals.closed ? BLOCK_CLOSES : 0) |
                     (header->totals.paused ? BLOCK_PAUSED : 0) |
                     (header->describes ? BLOCK_DESCRIBES : 0);
    char *at = bytes;

    put_bytes(&at, BLOCK_MAGIC, BLOCK_MAGIC_SIZE);
    put_number(&at, flags, 4);
    put_number(&at, header->number, 8);
    put_number(&at, header->first_seq, 8);
    put_number(&at, header->count, 4);
    put_number(&at, header->raw_length, 4);
    put_number(&at, header->payload_length, 4);
    put_number(&at, header->totals.level, 4);
    put_number(&at, (uint64_t)header->earliest, 8);
    put_number(&at, (uint64_t)header->latest, 8);
    put_number(&at, header->mark.ring, 8);
    put_number(&at, header->mark.position, 8);
    put_number(&at, header->synced, 8);
    put_number(&at, header->described, 8);
    put_number(&at, header->totals.gaps, 8);
    put_number(&at, header->totals.lost, 8);
    put_number(&at, header->totals.findings, 8);
    put_bytes(&at, header->key_id, sizeof(header->key_id));
    put_bytes(&at, header->payload_hash, sizeof(header->payload_hash));
    put_bytes(&at, header->previous, sizeof(header->previous));
    put_bytes(&at, header->signature, sizeof(header->signature));
    put_number(&at, checksum_of(bytes, BLOCK_HEADER_SIZE), CHECKSUM_SIZE);
}

static bool is_within_limits(const struct block_header *header)
{
    return header->count > 0 && header->count <= header->raw_length &&
           header->raw_length <= BLOCK_LENGTH_LIMIT && header->payload_length > 0 &&
           header->payload_length <= BLOCK_LENGTH_LIMIT && header->first_seq > 0 &&
           header->first_seq <= (uint64_t)INT64_MAX - header->count &&
           header->totals.level < JOURNAL_LEVEL_COUNT;
}

bool block_header_load(struct block_header *header, const char bytes[BLOCK_HEADER_SIZE])
{
    struct cursor cursor = cursor_of((struct text){bytes, BLOCK_HEADER_SIZE});

    if (!text_is(cursor_take(&cursor, BLOCK_MAGIC_SIZE), BLOCK_MAGIC))
        return false;
    uint64_t flags = take_number(&cursor, 4);

    header->totals.closed = flags & BLOCK_CLOSES;
    header->totals.paused = flags & BLOCK_PAUSED;
    header->describes = flags & BLOCK_DESCRIBES;
    header->number = take_number(&cursor, 8);
    header->first_seq = take_number(&cursor, 8);
    header->count = (uint32_t)take_number(&cursor, 4);
    header->raw_length = (uint32_t)take_number(&cursor, 4);
    header->payload_length = (uint32_t)take_number(&cursor, 4);
    header->totals.level = (uint32_t)take_number(&cursor, 4);
    header->earliest = (int64_t)take_number(&cursor, 8);
    header->latest = (int64_t)take_number(&cursor, 8);
    header->mark.ring = take_number(&cursor, 8);
    header->mark.position = take_number(&cursor, 8);
    header->synced = take_number(&cursor, 8);
    header->described = take_number(&cursor, 8);
    header->totals.gaps = take_number(&cursor, 8);
    header->totals.lost = take_number(&cursor, 8);
    header->totals.findings = take_number(&cursor, 8);
    cursor_copy(&cursor, header->key_id, sizeof(header->key_id));
    cursor_copy(&cursor, header->payload_hash, sizeof(header->payload_hash));
    cursor_copy(&cursor, header->previous, sizeof(header->previous));
    cursor_copy(&cursor, header->signature, sizeof(header->signature));
    return is_within_limits(header) &&
           take_number(&cursor, CHECKSUM_SIZE) == checksum_of(bytes, BLOCK_HEADER_SIZE);
}

void block_trailer_store(uint32_t payload_length, char bytes[BLOCK_TRAILER_SIZE])
{
    put_number(&bytes, payload_length, 4);
    put_bytes(&bytes, TRAILER_MAGIC, BLOCK_MAGIC_SIZE);
}

uint32_t block_trailer_load(const char bytes[BLOCK_TRAILER_SIZE])
{
    struct cursor cursor = cursor_of((struct text){bytes, BLOCK_TRAILER_SIZE});
    uint64_t payload_length = take_number(&cursor, 4);

    return text_is(cursor.rest, TRAILER_MAGIC) ? (uint32_t)payload_length : 0;
}

bool block_load(struct block_header *header, struct text bytes)
{
    uint8_t hash[JOURNAL_HASH_SIZE];

    if (bytes.length < BLOCK_HEADER_SIZE || !block_header_load(header, bytes.data) ||
        bytes.length != block_size(header->payload_length))
        return false;
    struct text payload = {bytes.data + BLOCK_HEADER_SIZE, header->payload_length};

    journal_hash(payload, hash);
    return memcmp(hash, header->payload_hash, sizeof(hash)) == 0 &&
           block_trailer_load(payload.data + payload.length) == payload.length;
}
