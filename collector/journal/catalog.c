#include "collector/journal/catalog.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/base/files.h"
#include "collector/event/packing.h"

/* Raise it when the tables change, or what indicators.c and bloom.c put in a filter. */
#define CATALOG_VERSION 1
#define STRING_OF(number) #number
#define SET_VERSION(number) "PRAGMA user_version = " STRING_OF(number)

enum {
    BUSY_MILLISECONDS = 1000
};

/* A table for each group of filters, so that a search reads no more than it needs. */
static const char schema[] =
    "BEGIN;"
    "CREATE TABLE sessions (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name, node,"
    "    runtime, image, sandbox, reason, labels, started, latest, events, bytes, gaps, lost,"
    "    findings, level, host_only, adopted);"
    "CREATE TABLE names (number INTEGER PRIMARY KEY, id, filter);"
    "CREATE TABLE paths (number INTEGER PRIMARY KEY, id, filter);"
    "CREATE TABLE commands (number INTEGER PRIMARY KEY, id, filter);"
    "CREATE TRIGGER forget AFTER DELETE ON sessions BEGIN"
    "    DELETE FROM names WHERE number = old.number;"
    "    DELETE FROM paths WHERE number = old.number;"
    "    DELETE FROM commands WHERE number = old.number;"
    "END;" SET_VERSION(CATALOG_VERSION) "; COMMIT";

/*
 * The rollback journal stays, as a reader that may not write the folder cannot always open a WAL
 * database. Without spills, readers are locked out only during a commit.
 */
static const char writer_settings[] =
    "PRAGMA synchronous = NORMAL; PRAGMA cache_spill = OFF; PRAGMA secure_delete = ON";

enum statement {
    READ_VERSION,
    CHECK,
    INSERT_SESSION,
    DELETE_SESSION,
    SELECT_SESSIONS,
    INSERT_FILTER,
    SELECT_FILTERS = INSERT_FILTER + FILTER_GROUP_COUNT,
    STATEMENT_COUNT = SELECT_FILTERS + FILTER_GROUP_COUNT
};

static const char *const statement_texts[STATEMENT_COUNT] = {
    [READ_VERSION] = "PRAGMA user_version",
    [CHECK] = "SELECT quick_check = 'ok' FROM pragma_quick_check LIMIT 1",
    [INSERT_SESSION] =
        "INSERT OR IGNORE INTO sessions VALUES (NULL,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
    [DELETE_SESSION] = "DELETE FROM sessions WHERE id = ?",
    [SELECT_SESSIONS] = "SELECT * FROM sessions",
    [INSERT_FILTER + FILTER_NAMES] = "INSERT INTO names VALUES (?,?,?)",
    [INSERT_FILTER + FILTER_PATHS] = "INSERT INTO paths VALUES (?,?,?)",
    [INSERT_FILTER + FILTER_COMMANDS] = "INSERT INTO commands VALUES (?,?,?)",
    [SELECT_FILTERS + FILTER_NAMES] = "SELECT id, filter FROM names",
    [SELECT_FILTERS + FILTER_PATHS] = "SELECT id, filter FROM paths",
    [SELECT_FILTERS + FILTER_COMMANDS] = "SELECT id, filter FROM commands",
};

struct catalog {
    sqlite3 *database;
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static int errno_of(int status)
{
    switch (status) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        return 0;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:      /* a table is not there */
    case SQLITE_CONSTRAINT: /* the tables disagree */
        return -EBADMSG;
    case SQLITE_BUSY:
        return -EBUSY;
    case SQLITE_FULL:
        return -ENOSPC;
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        return -EACCES;
    default:
        return -EIO;
    }
}

static int execute(struct catalog *catalog, const char *text)
{
    return errno_of(sqlite3_exec(catalog->database, text, NULL, NULL, NULL));
}

static int prepare(struct catalog *catalog, enum statement which, sqlite3_stmt **statement)
{
    int status = SQLITE_OK;

    if (!catalog->statements[which])
        status = sqlite3_prepare_v2(catalog->database, statement_texts[which], -1,
                                    &catalog->statements[which], NULL);
    *statement = catalog->statements[which];
    return errno_of(status);
}

static int prepare_change(struct catalog *catalog, enum statement which, sqlite3_stmt **statement)
{
    int result =
        sqlite3_get_autocommit(catalog->database) ? execute(catalog, "BEGIN IMMEDIATE") : 0;

    return result < 0 ? result : prepare(catalog, which, statement);
}

static int run(sqlite3_stmt *statement)
{
    (void)sqlite3_step(statement); /* the reset repeats its error */
    return errno_of(sqlite3_reset(statement));
}

static int ask_number(struct catalog *catalog, enum statement which, int *number)
{
    sqlite3_stmt *statement;
    int result = prepare(catalog, which, &statement);

    if (result < 0)
        return result;
    *number = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int(statement, 0) : 0;
    return errno_of(sqlite3_reset(statement));
}

int catalog_path(char path[PATH_MAX], const char *dir)
{
    /* The ./ keeps SQLite from taking a folder called file:... for a URI. */
    return files_path(path, "%s%s/catalog.db", *dir == '/' ? "" : "./", dir);
}

static int connect_to(struct catalog *catalog, const char *path, bool to_change)
{
    int flags = SQLITE_OPEN_NOMUTEX | (to_change ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    int result = errno_of(sqlite3_open_v2(path, &catalog->database, flags, NULL));
    int version = 0;

    if (result == 0) {
        sqlite3_busy_timeout(catalog->database, BUSY_MILLISECONDS);
        result = ask_number(catalog, READ_VERSION, &version);
    }
    if (result == 0 && to_change)
        result = execute(catalog, writer_settings);
    if (result < 0 || version == CATALOG_VERSION)
        return result;
    return to_change && version == 0 ? execute(catalog, schema) : -EBADMSG;
}

int catalog_open(const char *dir, bool to_change, struct catalog **catalog)
{
    char path[PATH_MAX];
    int result = catalog_path(path, dir);

    *catalog = NULL;
    /* SQLite would make it readable by all. */
    if (result == 0 && to_change && mknod(path, S_IFREG | 0640, 0) < 0 && errno != EEXIST)
        result = -errno;
    if (result < 0)
        return result;
    struct catalog *opened = memory_zeroed(1, sizeof(*opened));

    result = connect_to(opened, path, to_change);
    if (result < 0)
        catalog_close(opened);
    else
        *catalog = opened;
    return result;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        sqlite3_finalize(catalog->statements[i]);
    sqlite3_close(catalog->database);
    free(catalog);
}

void catalog_discard(const char *dir)
{
    char path[PATH_MAX], journal[PATH_MAX];

    if (catalog_path(path, dir) == 0 && files_path(journal, "%s-journal", path) == 0) {
        unlink(path);
        unlink(journal);
    }
}

int catalog_check(struct catalog *catalog)
{
    int sound = 0;
    int result = ask_number(catalog, CHECK, &sound);

    return result == 0 && !sound ? -EBADMSG : result;
}

/* The next parameter or column of a statement. */
struct row {
    sqlite3_stmt *statement;
    int index;
};

static void bind_id(struct row *row, const char *id)
{
    sqlite3_bind_text(row->statement, ++row->index, id, -1, SQLITE_STATIC);
}

static void bind_bytes(struct row *row, struct text bytes)
{
    sqlite3_bind_blob64(row->statement, ++row->index, bytes.data, bytes.length, SQLITE_STATIC);
}

static void bind_number(struct row *row, uint64_t number)
{
    sqlite3_bind_int64(row->statement, ++row->index, (int64_t)number);
}

static struct text take_bytes(struct row *row)
{
    const char *data = sqlite3_column_blob(row->statement, row->index);
    size_t length = (size_t)sqlite3_column_bytes(row->statement, row->index++);

    return data ? (struct text){data, length} : TEXT("");
}

static int64_t take_number(struct row *row)
{
    return sqlite3_column_int64(row->statement, row->index++);
}

static void bind_synopsis(struct row *row, const struct synopsis *synopsis, struct text labels)
{
    bind_id(row, synopsis->id);
    bind_bytes(row, synopsis->name);
    bind_bytes(row, synopsis->node);
    bind_bytes(row, synopsis->runtime);
    bind_bytes(row, synopsis->image);
    bind_bytes(row, synopsis->sandbox);
    bind_bytes(row, synopsis->reason);
    bind_bytes(row, labels);
    bind_number(row, (uint64_t)synopsis->started);
    bind_number(row, (uint64_t)synopsis->latest);
    bind_number(row, synopsis->events);
    bind_number(row, synopsis->bytes);
    bind_number(row, synopsis->totals.gaps);
    bind_number(row, synopsis->totals.lost);
    bind_number(row, synopsis->totals.findings);
    bind_number(row, synopsis->totals.level);
    bind_number(row, synopsis->host_only);
    bind_number(row, synopsis->adopted);
}

/* False if the row makes no sense. */
static bool take_synopsis(struct row *row, struct arena *arena, struct synopsis *synopsis)
{
    *synopsis = (struct synopsis){.totals.closed = true};
    text_copy(synopsis->id, sizeof(synopsis->id), take_bytes(row));
    synopsis->name = arena_copy(arena, take_bytes(row));
    synopsis->node = arena_copy(arena, take_bytes(row));
    synopsis->runtime = arena_copy(arena, take_bytes(row));
    synopsis->image = arena_copy(arena, take_bytes(row));
    synopsis->sandbox = arena_copy(arena, take_bytes(row));
    synopsis->reason = arena_copy(arena, take_bytes(row));
    struct text labels = arena_copy(arena, take_bytes(row));

    synopsis->started = take_number(row);
    synopsis->latest = take_number(row);
    synopsis->events = (uint64_t)take_number(row);
    synopsis->bytes = (uint64_t)take_number(row);
    synopsis->totals.gaps = (uint64_t)take_number(row);
    synopsis->totals.lost = (uint64_t)take_number(row);
    synopsis->totals.findings = (uint64_t)take_number(row);
    synopsis->totals.level = (uint32_t)take_number(row);
    synopsis->host_only = take_number(row);
    synopsis->adopted = take_number(row);
    return synopsis->totals.level < JOURNAL_LEVEL_COUNT &&
           value_unpack(&labels, arena, &synopsis->labels) &&
           (synopsis->labels.kind == VALUE_MAP || synopsis->labels.kind == VALUE_NULL);
}

int catalog_insert(struct catalog *catalog, const struct synopsis *synopsis,
                   const struct text filters[FILTER_GROUP_COUNT])
{
    struct buffer labels = {0};
    struct row row = {0};
    int result = prepare_change(catalog, INSERT_SESSION, &row.statement);

    if (result < 0)
        return result;
    value_pack(&labels, &synopsis->labels);
    bind_synopsis(&row, synopsis, buffer_text(&labels));
    result = run(row.statement);
    buffer_free(&labels);
    if (result < 0 || sqlite3_changes(catalog->database) == 0)
        return result;
    int64_t number = sqlite3_last_insert_rowid(catalog->database);

    for (size_t group = 0; group < FILTER_GROUP_COUNT && result == 0; group++) {
        row.index = 0;
        result = prepare(catalog, INSERT_FILTER + group, &row.statement);
        if (result < 0)
            break;
        bind_number(&row, (uint64_t)number);
        bind_id(&row, synopsis->id);
        bind_bytes(&row, filters[group]);
        result = run(row.statement);
    }
    return result;
}

int catalog_remove(struct catalog *catalog, const char *session)
{
    struct row row = {0};
    int result = prepare_change(catalog, DELETE_SESSION, &row.statement);

    if (result < 0)
        return result;
    bind_id(&row, session);
    return run(row.statement);
}

int catalog_commit(struct catalog *catalog)
{
    return sqlite3_get_autocommit(catalog->database) ? 0 : execute(catalog, "COMMIT");
}

int catalog_for_each(struct catalog *catalog, struct arena *arena,
                     void (*visit)(void *context, const struct synopsis *synopsis), void *context)
{
    sqlite3_stmt *statement;
    struct synopsis synopsis;
    int result = prepare(catalog, SELECT_SESSIONS, &statement);

    if (result < 0)
        return result;
    while (sqlite3_step(statement) == SQLITE_ROW) {
        if (take_synopsis(&(struct row){statement, 1}, arena, &synopsis))
            visit(context, &synopsis);
    }
    return errno_of(sqlite3_reset(statement));
}

int catalog_for_each_filter(struct catalog *catalog, enum filter_group group,
                            void (*visit)(void *context, struct text session, struct text filter),
                            void *context)
{
    sqlite3_stmt *statement;
    int result = prepare(catalog, SELECT_FILTERS + group, &statement);

    if (result < 0)
        return result;
    while (sqlite3_step(statement) == SQLITE_ROW) {
        struct row row = {statement, 0};
        struct text session = take_bytes(&row);

        visit(context, session, take_bytes(&row));
    }
    return errno_of(sqlite3_reset(statement));
}
