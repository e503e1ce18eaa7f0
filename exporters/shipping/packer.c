#include "exporters/shipping/packer.h"

#include <stdlib.h>

#include "exporters/formats/fragment.h"

/* A parcel is closed once it is this large. */
enum {
    PARCEL_TARGET = 256 << 10
};

struct packer {
    struct backlog *backlog;
    const struct sink *sink;

    /* The block that is being read. It stays open while the sink has no room. */
    struct pending *pending; /* or NULL */
    struct journal_reader *reader;
    struct journal_block block;

    /* The parcel that is being filled. */
    struct buffer bytes;
    uint32_t *lengths;
    size_t capacity;
    struct parcel *draft;
};

struct packer *packer_new(struct backlog *backlog, const struct sink *sink)
{
    struct packer *packer = memory_zeroed(1, sizeof(*packer));

    packer->backlog = backlog;
    packer->sink = sink;
    packer->draft = memory_zeroed(1, sizeof(*packer->draft));
    return packer;
}

static void close_block(struct packer *packer)
{
    if (!packer->pending)
        return;
    journal_reader_free(packer->reader);
    backlog_return(packer->backlog, packer->pending);
    packer->pending = NULL;
}

void packer_free(struct packer *packer)
{
    if (!packer)
        return;
    close_block(packer);
    buffer_free(&packer->bytes);
    free(packer->lengths);
    free(packer->draft);
    free(packer);
}

void packer_rewind(struct packer *packer)
{
    close_block(packer);
    backlog_rewind(packer->backlog);
}

static void end_message(struct packer *packer, size_t start)
{
    size_t index = packer->draft->count++;

    packer->lengths =
        memory_grow(packer->lengths, &packer->capacity, index, sizeof(*packer->lengths));
    packer->lengths[index] = (uint32_t)(packer->bytes.length - start);
    buffer_add_char(&packer->bytes, '\n');
}

/* One allocation of the exact size holds it all, so the window's memory is what it counts. */
static struct parcel *seal(struct packer *packer, uint64_t seq, uint64_t offset, int64_t time)
{
    size_t count = packer->draft->count;
    size_t lengths = count * sizeof(*packer->lengths);
    struct parcel *parcel =
        memory_resize(NULL, 1, sizeof(*parcel) + lengths + packer->bytes.length);
    struct buffer room = {(char *)parcel->lengths, 0, lengths + packer->bytes.length};

    *parcel = *packer->draft;
    buffer_add(&room, packer->lengths, lengths);
    buffer_add_text(&room, buffer_text(&packer->bytes));
    memcpy(parcel->session, packer->pending->session, sizeof(parcel->session));
    parcel->bytes = (struct text){room.data + lengths, packer->bytes.length};
    parcel->seq = seq;
    parcel->offset = offset;
    parcel->time = time;
    parcel->message_limit = packer->sink->message_limit;
    *packer->draft = (struct parcel){0};
    packer->bytes.length = 0;
    return parcel;
}

static uint64_t block_end(const struct journal_block *block)
{
    return block->offset + block->bytes.length;
}

static bool has_labels(const struct event *event, const struct pair_list *wanted)
{
    if (event->type != EVENT_SESSION_START && event->type != EVENT_SESSION_UPDATE)
        return false;
    for (size_t i = 0; i < wanted->count; i++) {
        struct value value =
            value_lookup(event_get(event, FIELD_LABELS), text_of(wanted->items[i].name));

        if (value.kind != VALUE_TEXT || !text_is(value_as_text(value), wanted->items[i].value))
            return false;
    }
    return true;
}

/* A runtime may tell the labels late. A session that then matches is sent from its start. */
static void screen_block(struct packer *packer)
{
    struct pending *pending = packer->pending;
    const struct journal_block *block = &packer->block;
    struct event event;

    while (block->header->describes && journal_reader_next_in_block(packer->reader, &event)) {
        if (has_labels(&event, &packer->sink->config->labels)) {
            pending->read_offset = 0;
            backlog_advance(packer->backlog, pending->session, 0, 0, SHIPPED_SELECTED, event.time);
            return;
        }
    }
    pending->read_offset = block_end(block);
    backlog_advance(packer->backlog, pending->session, block_last_seq(block->header),
                    block_end(block), block->closes ? SHIPPED_FINISHED : 0, block->latest);
}

static void pack_block(struct packer *packer)
{
    struct text rest = packer->block.bytes;
    struct fragment fragment =
        fragment_of_block(journal_reader_header_bytes(packer->reader), packer->block.number, rest);
    size_t room = packer->sink->message_limit - FRAGMENT_OVERHEAD - fragment.header.length;

    while (rest.length) {
        size_t start = packer->bytes.length;

        fragment.piece = text_head(rest, room);
        fragment_add(&packer->bytes, &fragment);
        end_message(packer, start);
        fragment.start += (uint32_t)fragment.piece.length;
        rest = text_skip(rest, fragment.piece.length);
    }
    packer->draft->events = packer->block.count;
}

/* Returns a parcel if one fills up before the block ends. */
static struct parcel *pack_events(struct packer *packer)
{
    const struct sink *sink = packer->sink;
    struct pending *pending = packer->pending;
    struct event event;

    if (!pending->formatter) {
        struct journal_header header = *journal_reader_header(packer->reader);

        /* Ids and keys must agree with the cursor, even if the header is damaged. */
        memcpy(header.session, pending->session, sizeof(header.session));
        pending->formatter = formatter_new(sink->config->format, &header);
    }
    while (journal_reader_next_in_block(packer->reader, &event)) {
        size_t start = packer->bytes.length;

        formatter_follow(pending->formatter, &event);
        if (event.seq <= pending->cursor->seq || !sink->config->types[event.type])
            continue;
        packer->draft->events++;
        packer->draft->shortened +=
            !formatter_add(pending->formatter, &packer->bytes, &event, sink->message_limit);
        end_message(packer, start);
        if (packer->bytes.length >= PARCEL_TARGET)
            return seal(packer, event.seq, packer->block.offset, event.time);
    }
    return NULL;
}

static bool is_selected(const struct packer *packer)
{
    return !packer->sink->config->labels.count ||
           (packer->pending->cursor->flags & SHIPPED_SELECTED);
}

/* False if the session has no block where one was seen before. */
static bool open_block(struct packer *packer)
{
    struct pending *pending = packer->pending;
    enum export_format format = packer->sink->config->format;
    bool needs_past = (format == FORMAT_OCSF || format == FORMAT_ECS) && is_selected(packer);

    if (!needs_past && pending->read_offset < pending->cursor->offset)
        journal_reader_seek(packer->reader, pending->cursor->offset);
    if (journal_reader_next_block(packer->reader, &packer->block) > 0)
        return true;
    backlog_recheck(packer->backlog, pending);
    return false;
}

static struct parcel *finish_block(struct packer *packer)
{
    const struct journal_block *block = &packer->block;
    struct pending *pending = packer->pending;
    struct parcel *parcel = NULL;

    pending->read_offset = block_end(block);
    if (pending->read_offset > pending->cursor->offset || packer->draft->count) {
        parcel = seal(packer, block_last_seq(block->header), block_end(block), block->latest);
        parcel->finishes = block->closes;
    }
    return parcel;
}

bool packer_next(struct packer *packer, struct parcel **parcel)
{
    bool readable = true;

    *parcel = NULL;
    if (packer->pending) {
        readable = !packer->pending->dropped;
    } else {
        packer->pending = backlog_take(packer->backlog, &packer->reader);
        if (!packer->pending)
            return false;
        readable = open_block(packer);
    }
    if (readable && !is_selected(packer)) {
        screen_block(packer);
    } else if (readable) {
        if (packer->sink->config->format == FORMAT_JOURNAL)
            pack_block(packer);
        else if ((*parcel = pack_events(packer)))
            return true;
        *parcel = finish_block(packer);
    }
    close_block(packer);
    return true;
}
