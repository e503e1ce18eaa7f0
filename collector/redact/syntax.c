#include "collector/redact/syntax.h"

#include "collector/base/ascii.h"
#include "collector/redact/markers.h"
#include "collector/redact/values.h"

enum {
    LONGEST_USERINFO = 4096,
    GLANCE = 256
};

/* Short flags mean a secret only to some programs. */
enum habit {
    JOINED_P = 1,   /* -pSECRET */
    SEPARATE_P = 2, /* -p SECRET */
    SEPARATE_A = 4, /* -a SECRET */
    USER_FLAG = 8,  /* -u USER:SECRET */
    BARE_NAMES = 16 /* password SECRET */
};

#define HABIT(word, habits)              \
    {                                    \
        {word, sizeof(word) - 1}, habits \
    }

static const struct {
    struct text word;
    unsigned habits;
} habits[] = {
    HABIT("mysql", JOINED_P),
    HABIT("mysqldump", JOINED_P),
    HABIT("mysqladmin", JOINED_P),
    HABIT("mariadb", JOINED_P),
    HABIT("sshpass", JOINED_P | SEPARATE_P),
    HABIT("mongosh", SEPARATE_P),
    HABIT("login", SEPARATE_P | BARE_NAMES),
    HABIT("redis-cli", SEPARATE_A),
    HABIT("curl", USER_FLAG),
    HABIT("set", BARE_NAMES),
    HABIT("config", BARE_NAMES),
};

static const char schemes[] = "bearer basic token digest negotiate ntlm apikey oauth bot";

struct scanner {
    struct syntax *syntax;
    struct spans *found;
    struct text text;
    enum text_role role;
    size_t at;
    char open_quote;
    bool in_query;
};

static bool is_name_byte(char byte)
{
    return ascii_is_alphanumeric(byte) || byte == '_' || byte == '-' || byte == '.';
}

static char byte_at(const struct scanner *scanner, size_t at)
{
    return (char)(at < scanner->text.length ? scanner->text.data[at] : '\0');
}

static size_t skip_any(const struct scanner *scanner, size_t at, const char *set)
{
    while (ascii_is_any(byte_at(scanner, at), set))
        at++;
    return at;
}

static size_t end_of(const struct scanner *scanner, struct text part)
{
    return (size_t)(part.data - scanner->text.data) + part.length;
}

static struct text take_value(const struct scanner *scanner, size_t at, bool literal,
                              const char *ends)
{
    struct value_rules rules = {literal && scanner->role == ROLE_ARGUMENT, scanner->open_quote,
                                scanner->role == ROLE_PATH ? "/&" : ends};

    return value_take(text_skip(scanner->text, at), rules);
}

/* Only a shell's quotes matter, and only the outermost. Moves past what it reads. */
static void follow_quotes(struct scanner *scanner)
{
    char byte = scanner->text.data[scanner->at++];

    if (scanner->role != ROLE_SCRIPT)
        return;
    if (byte == '\\' && scanner->open_quote != '\'' &&
        ascii_is_any(byte_at(scanner, scanner->at), "\\'\"\n"))
        scanner->at++;
    else if (byte == scanner->open_quote)
        scanner->open_quote = 0;
    else if (!scanner->open_quote && (byte == '\'' || byte == '"'))
        scanner->open_quote = byte;
}

/* Going on after a value, never within it, is what keeps the scan linear. */
static void pass_over(struct scanner *scanner, struct text value)
{
    while (value.length && scanner->at < end_of(scanner, value))
        follow_quotes(scanner);
}

static void hide(struct scanner *scanner, struct text value)
{
    spans_add(scanner->found, value, false);
    pass_over(scanner, value);
}

/* As take_value, but only enough to judge it by: one that is kept will be scanned again. */
static struct text glance_at_value(const struct scanner *scanner, size_t at, bool literal,
                                   const char *ends)
{
    struct scanner nearby = *scanner;

    nearby.text = text_head(scanner->text, at + GLANCE);
    return take_value(&nearby, at, literal, ends);
}

/* Moves `*at` past a scheme, such as Bearer, and the blanks after it. */
static bool skip_scheme(const struct scanner *scanner, size_t *at)
{
    size_t start = skip_any(scanner, *at, "\\'\""), end = start;

    while (is_name_byte(byte_at(scanner, end)))
        end++;
    if (byte_at(scanner, end) != ' ' ||
        !ascii_is_listed((struct text){scanner->text.data + start, end - start}, schemes))
        return false;
    *at = skip_any(scanner, end, " ");
    return true;
}

/* `a=1; b=2`. In a script, what follows a semicolon outside quotes is a command instead. */
static void hide_cookies(struct scanner *scanner, size_t at)
{
    for (bool first = true;; first = false) {
        size_t end = at = skip_any(scanner, at, first ? "\\'\"" : " ");

        while (is_name_byte(byte_at(scanner, end)))
            end++;
        char next = byte_at(scanner, end + 1);
        bool named = byte_at(scanner, end) == '=' && next && next != '=' && !value_breaks_at(next);

        at = named ? end + 1 : at;
        struct text value = glance_at_value(scanner, at, false, "");

        if (!value.length || !(named || (first && name_hides_value(SECRECY_POSSIBLE, value))))
            return;
        hide(scanner, take_value(scanner, at, false, ""));
        at = scanner->at + 1;
        if (byte_at(scanner, scanner->at) != ';' ||
            (scanner->role == ROLE_SCRIPT && !scanner->open_quote))
            return;
    }
}

static void hide_value(struct scanner *scanner, size_t at, enum secrecy secrecy, bool literal,
                       const char *ends)
{
    struct text rest = text_skip(scanner->text, skip_any(scanner, at, "\\'\""));

    if (secrecy == SECRECY_NONE || text_starts_with(rest, "-----BEGIN"))
        return;
    if (secrecy == SECRECY_COOKIE) {
        hide_cookies(scanner, at);
        return;
    }
    if (skip_scheme(scanner, &at))
        literal = false;
    /* A doubtful name is not worth the risk of taking more than a word. */
    literal &= secrecy != SECRECY_POSSIBLE;
    if (name_hides_value(secrecy, glance_at_value(scanner, at, literal, ends)))
        hide(scanner, take_value(scanner, at, literal, ends));
}

/* The part before the @ of a URL, or of `curl -u`. A token often stands in the user's place. */
static void hide_login(struct scanner *scanner, struct text login)
{
    size_t marker = marker_length(login);
    struct text password = text_skip(login, marker);
    struct text user = text_head(login, marker + text_split(&password, ':').length);
    bool has_password = password.length && !text_is(password, "x-oauth-basic");

    if (!text_starts_with(user, "$") &&
        (has_password ? user.length >= 32 : name_hides_value(SECRECY_POSSIBLE, user)))
        hide(scanner, user);
    if (has_password && !(scanner->role == ROLE_SCRIPT && password.data[0] == '$'))
        hide(scanner, password);
}

/* At the first byte after `://`. Passwords are often pasted in without their escapes. */
static void scan_authority(struct scanner *scanner)
{
    struct text rest = text_head(text_skip(scanner->text, scanner->at), LONGEST_USERINFO);
    bool quoted = scanner->role != ROLE_SCRIPT || scanner->open_quote;
    size_t length = 0, colon = 0;
    bool could_be_port = true;

    for (size_t i = 0; i < rest.length; i++) {
        char byte = rest.data[i];

        if (byte == '@') {
            length = i;
        } else if (byte == ':') {
            if (text_starts_with(text_skip(rest, i), "://"))
                break;
            colon = i + 1;
        } else if (byte == '/' || byte == '?' || byte == '#') {
            if (length || !colon || could_be_port || rest.data[0] == '[')
                break;
        } else if (value_breaks_at(byte) && !(quoted && (byte == '&' || byte == ';'))) {
            break;
        } else if (colon && !ascii_is_digit(byte)) {
            could_be_port &= byte == '$' || rest.data[colon] == '$';
        }
    }
    if (length)
        hide_login(scanner, text_head(rest, length));
}

static void scan_query_value(struct scanner *scanner, struct text name, size_t at)
{
    if (name_hides_query_value(name, glance_at_value(scanner, at, false, "#")))
        hide(scanner, take_value(scanner, at, false, "#"));
}

/* NAME=VALUE. Alone in an argument, the value is all the rest, but for a form: a=1&b=2. */
static void scan_assignment(struct scanner *scanner, struct text name, size_t sign)
{
    size_t start = (size_t)(name.data - scanner->text.data);
    char before = (char)(start ? name.data[-1] : '\0');
    bool spaced = ascii_is_space(byte_at(scanner, sign - 1));
    size_t at = spaced ? skip_any(scanner, sign + 1, " \t") : sign + 1;

    if (byte_at(scanner, sign + 1) == '=')
        return;
    if (before == '?' || (before == '&' && scanner->in_query)) {
        scanner->in_query = true;
        scan_query_value(scanner, name, at);
        return;
    }
    enum secrecy secrecy = name_secrecy(name);

    if (secrecy == SECRECY_NONE)
        return;
    struct text ahead = text_head(text_skip(scanner->text, at), GLANCE);
    const char *ampersand = memchr(ahead.data, '&', ahead.length);
    bool is_form = name.data[0] != '-' && ampersand &&
                   memchr(ampersand, '=', (size_t)(ahead.data + ahead.length - ampersand));

    hide_value(scanner, at, secrecy, (start == 0 || before == '=') && !is_form,
               before == '/' ? "/" : "");
}

/* NAME: VALUE, in a header, JSON or YAML; but also in prose, host:path and image:tag. */
static void scan_header(struct scanner *scanner, struct text name, size_t colon)
{
    size_t at = skip_any(scanner, colon + 1, " \t");
    bool quoted_name = colon > end_of(scanner, name);
    bool in_path = name.data > scanner->text.data && name.data[-1] == '/';
    enum secrecy secrecy = in_path ? SECRECY_NONE : name_secrecy(name);

    if (secrecy == SECRECY_NONE || ascii_is_any(byte_at(scanner, at), ":{") ||
        (quoted_name && byte_at(scanner, at) == '['))
        return;
    bool is_ordinary_word = ascii_is_listed(name, "token secret") || text_is(name, "PASS");

    if (is_ordinary_word && !quoted_name)
        secrecy = SECRECY_POSSIBLE;
    hide_value(scanner, at, secrecy, false, quoted_name ? ",}" : "");
}

static void note_habits(struct syntax *syntax, struct text word)
{
    for (size_t i = 0; i < ARRAY_LENGTH(habits); i++) {
        if (text_equal(word, habits[i].word))
            syntax->habits |= habits[i].habits;
    }
}

/* A word with a blank or the end of the argument after it: what does it say of the next? */
static void scan_word(struct scanner *scanner, struct text word)
{
    struct syntax *syntax = scanner->syntax;

    if (word.data[0] != '-') {
        note_habits(syntax, word);
        if (ascii_equal(word, TEXT("bearer")) ||
            (syntax->habits & BARE_NAMES && name_secrecy(word)))
            syntax->expected = SECRECY_POSSIBLE;
    } else if ((syntax->habits & SEPARATE_P && text_is(word, "-p")) ||
               (syntax->habits & SEPARATE_A && text_is(word, "-a"))) {
        syntax->expected = SECRECY_CERTAIN;
        syntax->habits = 0; /* the -p of `sshpass -p X ssh -p 22` is a port */
    } else if (syntax->habits & USER_FLAG &&
               (ascii_is_listed(word, "--user --proxy-user") ||
                (word.data[word.length - 1] == 'u' && word.length <= 6) || text_is(word, "-U"))) {
        syntax->expects_login = true;
    } else if (syntax->habits & USER_FLAG && text_is(word, "-b")) {
        syntax->expected = SECRECY_COOKIE;
    } else if (word.length > 3) {
        syntax->expected = name_secrecy(word);
    }
}

static bool is_flag(struct text rest)
{
    return text_starts_with(rest, "--") ||
           (text_starts_with(rest, "-") && (rest.length <= 2 || ascii_is_space(rest.data[2])));
}

/* At the first byte of the word that an earlier one announced. */
static void scan_expected(struct scanner *scanner, size_t at)
{
    struct syntax *syntax = scanner->syntax;

    if (syntax->expects_login) {
        struct text login = take_value(scanner, at, at == 0, "");

        if (login.length && memchr(login.data, ':', login.length))
            hide_login(scanner, login);
        pass_over(scanner, login);
    } else if (!is_flag(text_skip(scanner->text, at))) {
        hide_value(scanner, at, syntax->expected, at == 0, "");
    }
    syntax->expected = SECRECY_NONE;
    syntax->expects_login = false;
}

/* Blanks, and line continuations. */
static size_t skip_blanks(const struct scanner *scanner, size_t at)
{
    at = skip_any(scanner, at, " \t");
    while (byte_at(scanner, at) == '\\' && byte_at(scanner, at + 1) == '\n')
        at = skip_any(scanner, at + 2, " \t");
    return at;
}

/* What follows `name` in a list of quoted words, as in ["--token", "X"]; or 0. */
static size_t next_in_list(const struct scanner *scanner, size_t end)
{
    size_t comma = skip_any(scanner, end, "\\'\"");

    if (comma == end || !ascii_is_any(byte_at(scanner, comma), ", "))
        return 0;
    return skip_any(scanner, comma + 1, " ");
}

static bool scan_joined_flag(struct scanner *scanner, struct text name)
{
    struct syntax *syntax = scanner->syntax;
    size_t start = scanner->at - name.length;

    if (syntax->habits & JOINED_P && text_starts_with(name, "-p") &&
        !ascii_is_any(byte_at(scanner, start + 2), " \t\n") && start + 2 < scanner->text.length) {
        syntax->habits = 0;
        hide_value(scanner, start + 2, SECRECY_CERTAIN, start == 0, "");
        return true;
    }
    char next = byte_at(scanner, scanner->at);

    if (syntax->habits & USER_FLAG && ((text_starts_with(name, "-u") && next == ':') ||
                                       (text_is(name, "--user") && next == '='))) {
        syntax->expects_login = true;
        scan_expected(scanner, next == ':' ? start + 2 : scanner->at + 1);
        return true;
    }
    return false;
}

/* Just past a run of name bytes. */
static void scan_after_name(struct scanner *scanner, struct text name)
{
    size_t end = scanner->at;
    size_t sign = skip_any(scanner, skip_any(scanner, end, "\\'\"]"), " \t");

    if (name.data[0] == '-' && scan_joined_flag(scanner, name))
        return;
    if (text_starts_with(text_skip(scanner->text, end), "://")) {
        scanner->at += strlen("://");
        scan_authority(scanner);
    } else if (byte_at(scanner, sign) == '=') {
        scan_assignment(scanner, name, sign);
    } else if (byte_at(scanner, sign) == ':') {
        scan_header(scanner, name, sign);
    } else if (end == scanner->text.length) {
        if (scanner->role == ROLE_ARGUMENT &&
            (name.data == scanner->text.data || *name.data != '-'))
            scan_word(scanner, name);
    } else {
        size_t next = skip_blanks(scanner, end);

        if (next == end && name.data[0] == '-')
            next = next_in_list(scanner, end);
        if (next > end) {
            scan_word(scanner, name);
            while (scanner->at < next)
                follow_quotes(scanner);
            if (scanner->syntax->expected || scanner->syntax->expects_login)
                scan_expected(scanner, next);
        }
    }
}

void syntax_find(struct syntax *syntax, struct text text, enum text_role role, struct spans *found)
{
    struct scanner scanner = {syntax, found, text, role, 0, 0, false};

    if (syntax->expected || syntax->expects_login)
        scan_expected(&scanner, 0);
    while (scanner.at < text.length) {
        size_t start = scanner.at;
        char byte = text.data[start];

        if (is_name_byte(byte)) {
            while (scanner.at < text.length && is_name_byte(text.data[scanner.at]))
                scanner.at++;
            if (byte_at(&scanner, scanner.at) != '/')
                scan_after_name(&scanner, (struct text){text.data + start, scanner.at - start});
            continue;
        }
        if (ascii_is_space(byte) || byte == '?')
            scanner.in_query = byte == '?';
        if (role == ROLE_SCRIPT && !scanner.open_quote && ascii_is_any(byte, ";|&\n"))
            syntax->habits = 0;
        follow_quotes(&scanner);
    }
}
