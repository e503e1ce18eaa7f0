#include "collector/redact/values.h"

#include "collector/base/ascii.h"

enum {
    PHRASE_BYTES = 160, /* a value with spaces or operators in it is no longer than this */
    PHRASE_WORDS = 24,
};

static bool is_operator(char byte)
{
    return ascii_is_any(byte, ";|&<>()");
}

static bool is_quote(char byte)
{
    return byte == '\'' || byte == '"';
}

bool value_breaks_at(char byte)
{
    return !ascii_is_alphanumeric(byte) &&
           (ascii_is_space(byte) || is_operator(byte) || is_quote(byte) || byte == '`');
}

/* What begins a command even within double quotes, or within a string that holds a script. */
static bool begins_command(struct text rest)
{
    return rest.data[0] == '`' || rest.data[0] == '\n' || text_starts_with(rest, "$(") ||
           text_starts_with(rest, "${");
}

static bool is_ending_escape(struct text rest)
{
    return rest.data[0] == '\\' && rest.length > 1 &&
           (rest.data[1] == 'n' || rest.data[1] == '\\' || value_breaks_at(rest.data[1]));
}

static struct text first_word(struct text rest, const char *ends)
{
    size_t length = 0;

    for (; length < rest.length; length++) {
        struct text here = text_skip(rest, length);

        if (!ascii_is_alphanumeric(here.data[0]) &&
            (value_breaks_at(here.data[0]) || ascii_is_any(here.data[0], ends) ||
             begins_command(here) || is_ending_escape(here)))
            break;
    }
    return text_head(rest, length);
}

/* A passphrase has spaces, and a password punctuation; a command has both, or paths and flags. */
static bool could_hold_command(struct text tail)
{
    size_t spaces = 0;
    bool operators = false, arguments = false;

    for (size_t i = 0; i < tail.length; i++) {
        if (begins_command(text_skip(tail, i)))
            return true;
        spaces += ascii_is_space(tail.data[i]);
        operators |= is_operator(tail.data[i]);
        arguments |= tail.data[i] == '/' || text_starts_with(text_skip(tail, i), " -");
    }
    return arguments || (spaces && operators) || spaces >= PHRASE_WORDS;
}

/* All up to `quote`, or to the end without one, if that is harmless; else the first word. */
static struct text phrase(struct text rest, char quote)
{
    struct text word = first_word(rest, "");
    struct text tail = text_head(text_skip(rest, word.length), PHRASE_BYTES);

    if (quote) {
        const char *close = memchr(tail.data, quote, tail.length);

        if (!close)
            return word;
        tail.length = (size_t)(close - tail.data);
        while (text_ends_with(tail, "\\"))
            tail.length--;
    } else if (word.length + tail.length < rest.length) {
        return word;
    }
    if (could_hold_command(tail) || (word.length == 0 && !ascii_is_any(*tail.data, "&(<")))
        return word;
    return text_head(rest, word.length + tail.length);
}

static bool is_variable(struct text value)
{
    if (!text_starts_with(value, "$"))
        return false;
    for (size_t i = 1; i < value.length; i++) {
        if (!ascii_is_alphanumeric(value.data[i]) && value.data[i] != '_')
            return false;
    }
    return true;
}

struct text value_take(struct text rest, struct value_rules rules)
{
    size_t opening = 0;
    char quote = 0;

    /* Quoting within quoting stacks them up: \" or '"'"'. */
    for (size_t i = 0; i < rest.length && i < 16 && ascii_is_any(rest.data[i], "\\'\""); i++) {
        if (is_quote(rest.data[i])) {
            quote = rest.data[i];
            opening = i + 1;
        }
    }
    /* Unless it closes what is open, as in: echo "token="; rm x; echo "" */
    bool encloses = quote && (opening == 1 ? quote != rules.open_quote : rest.data[0] == '\\');
    struct text inside = text_skip(rest, opening);
    struct text value;

    if (inside.length == 0)
        return inside;
    if (encloses)
        value = phrase(inside, quote);
    else if (rules.literal && !quote)
        value = phrase(inside, 0);
    else
        value = first_word(inside, rules.ends);
    bool expands = !rules.literal && quote != '\'';

    return expands && is_variable(value) ? text_head(value, 0) : value;
}
