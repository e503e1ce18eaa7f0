#include "collector/redact/names.h"

#include "collector/base/ascii.h"

enum {
    LONGEST_NAME = 96 /* only the end of a longer one is read */
};

/* These count even when run together with what precedes them, as in PGPASSWORD. */
static const char *const secret_endings[] = {"password",   "passwd",    "passphrase", "secret",
                                             "token",      "apikey",    "accesskey",  "secretkey",
                                             "privatekey", "storepass", "keypass",    "sshpass"};

static const char secret_kinds_of_key[] =
    "api access secret private account client master license encryption auth app subscription";
static const char public_kinds_of_key[] =
    "public pub cache sort primary foreign partition recv host";
static const char doubtful_words[] =
    "key auth pat sig signature credential credentials creds jwt bearer secrets otp pw";

/* As the last word, each makes the value a fact about the secret: --password-file. */
static const char descriptions[] =
    "file files path dir url uri endpoint name names id type env var stdin fd helper command cmd "
    "length size limit count ttl expiry timeout store policy prompt mode format header arn";

/* As the first word of a flag, each makes it a switch: --no-password. */
static const char switches[] = "no ask with without use skip show prompt print hide require";

static const char plain_values[] = "true false yes no on off none null nil 0 1 - *** undefined";
static const char top_folders[] = "etc home root tmp run var usr opt dev proc mnt srv app work "
                                  "workspace data secrets bin sbin";
static const char plain_parameters[] =
    "service ref rev branch tag version digest sha1 sha256 sha512 format scope arch platform";

/* Takes the last word off `name`. Words end at punctuation, and where camelCase has a capital. */
static struct text take_last_word(struct text *name)
{
    size_t end = name->length;

    while (end > 0 && !ascii_is_lower(ascii_lower(name->data[end - 1])))
        end--;
    size_t start = end;

    while (start > 0 && ascii_is_lower(ascii_lower(name->data[start - 1]))) {
        start--;
        if (start > 0 && ascii_is_upper(name->data[start]) && ascii_is_lower(name->data[start - 1]))
            break;
    }
    struct text word = {name->data + start, end - start};

    name->length = start;
    return word;
}

static bool is_secret_word(struct text word)
{
    for (size_t i = 0; word.length >= strlen("token") && i < ARRAY_LENGTH(secret_endings); i++) {
        struct text ending = text_of(secret_endings[i]);

        if (word.length >= ending.length &&
            ascii_equal(text_skip(word, word.length - ending.length), ending))
            return true;
    }
    return false;
}

static bool is_switch(struct text name)
{
    struct text rest = text_skip(name, 2);

    return text_starts_with(name, "--") && ascii_is_listed(text_split(&rest, '-'), switches);
}

static enum secrecy secrecy_of_words(struct text name)
{
    struct text last = take_last_word(&name);
    struct text word = take_last_word(&name);

    if (is_secret_word(last) || ascii_is_listed(last, "pass pwd"))
        return SECRECY_CERTAIN;
    if (ascii_equal(last, TEXT("authorization")))
        return SECRECY_AUTHORIZATION;
    if (ascii_equal(last, TEXT("cookie")))
        return SECRECY_COOKIE;
    if (ascii_equal(last, TEXT("key")) && ascii_is_listed(word, secret_kinds_of_key))
        return SECRECY_CERTAIN;
    if (ascii_is_listed(last, doubtful_words))
        return ascii_is_listed(word, public_kinds_of_key) ? SECRECY_NONE : SECRECY_POSSIBLE;
    for (; word.length; word = take_last_word(&name)) {
        if (is_secret_word(word) || ascii_equal(word, TEXT("key")))
            return ascii_is_listed(last, descriptions) ? SECRECY_NONE : SECRECY_POSSIBLE;
    }
    return SECRECY_NONE;
}

enum secrecy name_secrecy(struct text name)
{
    if (name.length < 2 || text_is(name, "PWD"))
        return SECRECY_NONE;
    enum secrecy secrecy = secrecy_of_words(
        text_skip(name, name.length > LONGEST_NAME ? name.length - LONGEST_NAME : 0));

    return secrecy && is_switch(name) ? SECRECY_NONE : secrecy;
}

/* Base64 can begin with a slash too, hence the list of folders. */
static bool is_path(struct text value)
{
    struct text rest = text_skip(value, 1);

    return text_starts_with(value, "./") || text_starts_with(value, "../") ||
           text_starts_with(value, "~/") ||
           (text_starts_with(value, "/") && ascii_is_listed(text_split(&rest, '/'), top_folders) &&
            rest.length > 0);
}

static bool is_file_name(struct text value)
{
    const char *dot = memrchr(value.data, '.', value.length);

    return dot && ascii_is_listed(text_skip(value, (size_t)(dot - value.data) + 1),
                                  "pem key crt pub der p12 json yaml yml txt gpg asc");
}

/* Long, or of middling length with both letters and digits. */
static bool could_be_secret(struct text value)
{
    bool letter = false, digit = false;

    for (size_t i = 0; i < value.length && i < 16; i++) {
        letter |= ascii_is_lower(ascii_lower(value.data[i]));
        digit |= ascii_is_digit(value.data[i]);
    }
    return value.length >= 16 || (value.length >= 8 && letter && digit);
}

bool name_hides_value(enum secrecy secrecy, struct text value)
{
    if (secrecy == SECRECY_NONE || value.length == 0 || is_path(value))
        return false;
    if (secrecy == SECRECY_POSSIBLE)
        return could_be_secret(value) && !is_file_name(value) &&
               !text_contains(text_head(value, 16), "://");
    return !ascii_is_listed(value, plain_values);
}

bool name_hides_query_value(struct text name, struct text value)
{
    if (name_secrecy(name) || ascii_is_listed(name, "code session sessionid sid ticket"))
        return name_hides_value(SECRECY_CERTAIN, value);
    return could_be_secret(value) && !ascii_is_listed(name, plain_parameters);
}
