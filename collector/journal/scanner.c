#include "collector/journal/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "collector/base/files.h"

enum {
    SECTOR_SIZE = 512,
    WINDOW_SIZE = 4096,
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* What cannot be read is zeroes. A failure is kept in the scanner, to be checked once. */
static void read_at(struct scanner *scanner, uint64_t offset, char *to, size_t length)
{
    size_t done = 0;

    while (done < length) {
        ssize_t got = pread(scanner->descriptor, to + done, length - done, (off_t)(offset + done));

        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            scanner->failure = -errno;
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    memset(to + done, 0, length - done);
}

static void look_at_size(struct scanner *scanner)
{
    struct stat status;

    if (fstat(scanner->descriptor, &status) == 0)
        scanner->size = (uint64_t)status.st_size;
    else
        scanner->failure = -errno;
}

/* Where the zeroes at the end of [start, end) begin. */
static uint64_t trim_zeroes(struct scanner *scanner, uint64_t start, uint64_t end)
{
    char window[WINDOW_SIZE];

    while (end > start && !scanner->failure) {
        size_t length = smaller(end - start, sizeof(window));

        read_at(scanner, end - length, window, length);
        for (; length > 0; length--, end--) {
            if (window[length - 1])
                return end;
        }
    }
    return end;
}

/* Where the zeroes at the end of the file begin. They are measured once, however often asked. */
static uint64_t content_end(struct scanner *scanner)
{
    if (scanner->size == 0 ||
        trim_zeroes(scanner, scanner->size - 1, scanner->size) == scanner->size)
        return scanner->size;
    if (scanner->zeroes_end != scanner->size) {
        scanner->zeroes_end = scanner->size;
        scanner->zeroes_start = trim_zeroes(scanner, 0, scanner->size);
    }
    return scanner->zeroes_start;
}

/* Whether the rest of the file is the beginning of a header, and then at most zeroes. */
static bool ends_within_header(struct scanner *scanner, uint64_t offset, const char *bytes,
                               struct text magic, size_t header_size)
{
    uint64_t end = content_end(scanner), length = end - smaller(offset, end);

    return length < header_size && memcmp(bytes, magic.data, smaller(length, magic.length)) == 0;
}

static bool load_header(struct scanner *scanner, uint64_t offset, struct piece *piece)
{
    read_at(scanner, offset, piece->header_bytes, BLOCK_HEADER_SIZE);
    piece->offset = offset;
    piece->has_header = offset + BLOCK_HEADER_SIZE <= scanner->size &&
                        block_header_load(&piece->header, piece->header_bytes);
    return piece->has_header;
}

/* The offset of the first block header at or after `offset`, or the file's size. */
static uint64_t find_header(struct scanner *scanner, uint64_t offset)
{
    char window[WINDOW_SIZE + BLOCK_HEADER_SIZE];
    struct block_header header;

    for (; offset + BLOCK_HEADER_SIZE <= scanner->size && !scanner->failure;
         offset += WINDOW_SIZE) {
        size_t starts = smaller(scanner->size - offset - BLOCK_HEADER_SIZE + 1, WINDOW_SIZE);

        read_at(scanner, offset, window, sizeof(window));
        for (size_t i = 0; i < starts; i++) {
            if (window[i] == BLOCK_MAGIC[0] && block_header_load(&header, window + i))
                return offset + i;
        }
    }
    return scanner->size;
}

static uint32_t trailer_before(struct scanner *scanner, uint64_t end)
{
    char trailer[BLOCK_TRAILER_SIZE];

    read_at(scanner, end - sizeof(trailer), trailer, sizeof(trailer));
    return block_trailer_load(trailer);
}

bool scanner_last_block(struct scanner *scanner, struct piece *piece)
{
    if (scanner->size < JOURNAL_HEADER_SIZE + block_size(1))
        return false;
    uint32_t payload_length = trailer_before(scanner, scanner->size);

    piece->length = block_size(payload_length);
    return payload_length && piece->length <= scanner->size - JOURNAL_HEADER_SIZE &&
           load_header(scanner, scanner->size - piece->length, piece) &&
           piece->header.payload_length == payload_length;
}

static void mark_damage(struct piece *piece, uint64_t end, const char *what)
{
    piece->kind = PIECE_DAMAGE;
    piece->length = end - piece->offset;
    piece->what = what;
}

static void check_payload(struct scanner *scanner, struct piece *piece)
{
    char *bytes = buffer_reserve(&scanner->stored, piece->length);

    memcpy(bytes, piece->header_bytes, BLOCK_HEADER_SIZE);
    read_at(scanner, piece->offset + BLOCK_HEADER_SIZE, bytes + BLOCK_HEADER_SIZE,
            piece->length - BLOCK_HEADER_SIZE);
    piece->kind = PIECE_BLOCK;
    piece->bytes = (struct text){bytes, piece->length};
    if (!block_load(&piece->header, piece->bytes))
        mark_damage(piece, piece->offset + piece->length,
                    "a block's contents do not match its hash");
}

/* A write that stopped short leaves no trailer at the file's end; bytes taken from inside do. */
static bool ends_within_block(struct scanner *scanner, const struct piece *piece)
{
    return trailer_before(scanner, scanner->size) == 0 &&
           content_end(scanner) < piece->offset + piece->length;
}

static void examine(struct scanner *scanner, struct piece *piece)
{
    uint64_t offset = scanner->offset;

    *piece = (struct piece){.kind = PIECE_END, .offset = offset};
    if (offset >= scanner->size)
        return;
    if (load_header(scanner, offset, piece)) {
        piece->length = block_size(piece->header.payload_length);
        if (piece->length <= scanner->size - offset &&
            trailer_before(scanner, offset + piece->length) == piece->header.payload_length) {
            check_payload(scanner, piece);
            return;
        }
        if (!ends_within_block(scanner, piece)) {
            mark_damage(piece, find_header(scanner, offset + 1),
                        "a block does not end where its header says");
            return;
        }
    } else if (!ends_within_header(scanner, offset, piece->header_bytes, TEXT(BLOCK_MAGIC),
                                   BLOCK_HEADER_SIZE)) {
        mark_damage(piece, find_header(scanner, offset + 1), "no valid block header");
        return;
    }
    piece->length = scanner->size - offset;
}

int scanner_next(struct scanner *scanner, struct piece *piece)
{
    scanner->failure = 0;
    examine(scanner, piece);
    /* The file may have grown, or its writer may have taken back a failed write while we read. */
    if (piece->kind != PIECE_BLOCK) {
        look_at_size(scanner);
        examine(scanner, piece);
    }
    if (piece->kind != PIECE_END && !scanner->failure)
        scanner->offset += piece->length;
    return scanner->failure;
}

static pthread_key_t inflater_key;

static void free_inflater(void *inflater)
{
    ZSTD_freeDCtx(inflater);
}

static void make_inflater_key(void)
{
    pthread_key_create(&inflater_key, free_inflater);
}

/* One for each thread: it is 100 KiB, and an exporter has a scanner for each running session. */
static ZSTD_DCtx *thread_inflater(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_inflater_key);
    if (!pthread_getspecific(inflater_key))
        pthread_setspecific(inflater_key, ZSTD_createDCtx());
    return pthread_getspecific(inflater_key);
}

bool scanner_inflate(struct scanner *scanner, const struct piece *block, struct text *events)
{
    size_t length = block->header.raw_length;
    char *room = buffer_reserve(&scanner->inflated, length);
    ZSTD_DCtx *inflater = thread_inflater();

    *events = (struct text){room, length};
    return inflater &&
           ZSTD_decompressDCtx(inflater, room, length, block->bytes.data + BLOCK_HEADER_SIZE,
                               block->header.payload_length) == length;
}

bool scanner_has_hole(struct scanner *scanner, const struct piece *piece)
{
    uint64_t end = piece->offset + piece->length;

    for (uint64_t start = piece->offset, next; start < end; start = next) {
        next = smaller(start - start % SECTOR_SIZE + SECTOR_SIZE, end);
        if (trim_zeroes(scanner, start, next) == start)
            return true;
    }
    return false;
}

static int read_file_header(struct scanner *scanner, const char *path, struct error *error)
{
    struct piece piece;

    read_at(scanner, 0, scanner->header_bytes, JOURNAL_HEADER_SIZE);
    if (scanner->failure)
        return error_set(error, -scanner->failure, "cannot read %s: %s", path,
                         strerror(-scanner->failure));
    int result = journal_header_load(&scanner->header, scanner->header_bytes);

    if (result == -ENOTSUP)
        return error_set(error, ENOTSUP, "%s is in a later format; use a newer atrace", path);
    if (result == 0 && scanner->size >= JOURNAL_HEADER_SIZE)
        return 0;
    if (ends_within_header(scanner, 0, scanner->header_bytes, TEXT(JOURNAL_MAGIC),
                           JOURNAL_HEADER_SIZE))
        return error_set(error, ENODATA, "%s holds no events: it ends within its header", path);
    if (memcmp(scanner->header_bytes, JOURNAL_MAGIC, JOURNAL_MAGIC_SIZE) != 0 &&
        trim_zeroes(scanner, 0, SECTOR_SIZE) > 0 &&
        !load_header(scanner, JOURNAL_HEADER_SIZE, &piece) && !scanner_last_block(scanner, &piece))
        return error_set(error, EBADMSG, "%s is not an atrace session file", path);
    struct text name = text_head(text_basename(text_of(path)), SESSION_ID_LENGTH);

    scanner->header_damaged = true;
    if (session_id_is_valid(name))
        text_copy(scanner->header.session, SESSION_ID_SIZE, name);
    return 0;
}

int scanner_open(struct scanner *scanner, const char *path, struct error *error)
{
    struct stat status;

    /* O_NONBLOCK, so that a FIFO is refused and not waited for. */
    *scanner = (struct scanner){
        .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK),
        .offset = JOURNAL_HEADER_SIZE,
    };
    if (scanner->descriptor < 0 || fstat(scanner->descriptor, &status) < 0)
        return error_from_errno(error, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file", path);
    scanner->size = (uint64_t)status.st_size;
    return read_file_header(scanner, path, error);
}

void scanner_close(struct scanner *scanner)
{
    files_close(&scanner->descriptor);
    buffer_free(&scanner->stored);
    buffer_free(&scanner->inflated);
}
