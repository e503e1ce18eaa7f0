#include "collector/journal/key.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>

#include "collector/base/files.h"

/* It keeps a block's signature from being good for anything else. */
#define SIGNATURE_PURPOSE "atrace block v1\n"
#define DERIVATION_PURPOSE "atrace secret v1\n"

enum {
    KEY_SIZE = 32,
    PURPOSE_SIZE = sizeof(SIGNATURE_PURPOSE) - 1,
    KEY_FILE_LIMIT = 4096,
    DER_LIMIT = 64,
};

struct node_key {
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
    struct public_key public;
};

/* Keys are kept as PEM, which openssl reads. For Ed25519 the DER is a fixed prefix and the key. */
struct pem_form {
    const char *label;
    const char *prefix;
    size_t prefix_length;
    mode_t mode;
};

static const struct pem_form private_form = {
    "PRIVATE KEY", "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16, 0600};
static const struct pem_form public_form = {
    "PUBLIC KEY", "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12, 0644};

static void wipe(struct buffer *buffer)
{
    if (buffer->data)
        sodium_memzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

static int write_pem(const char *path, const struct pem_form *form, const uint8_t key[KEY_SIZE])
{
    char der[DER_LIMIT];
    struct buffer pem = {0};

    buffer_reserve(&pem, KEY_FILE_LIMIT); /* so that it never moves and leaves a copy */
    memcpy(mempcpy(der, form->prefix, form->prefix_length), key, KEY_SIZE);
    buffer_printf(&pem, "-----BEGIN %s-----\n", form->label);
    buffer_add_base64(&pem, (struct text){der, form->prefix_length + KEY_SIZE});
    buffer_printf(&pem, "\n-----END %s-----\n", form->label);
    int result = files_replace(path, buffer_text(&pem), form->mode);

    sodium_memzero(der, sizeof(der));
    wipe(&pem);
    return result;
}

static bool parse_pem(const char *pem, const struct pem_form *form, uint8_t key[KEY_SIZE])
{
    const char *label = strstr(pem, form->label);
    uint8_t der[DER_LIMIT];
    size_t length = 0;

    if (!label)
        return false;
    const char *body = label + strlen(form->label);

    body += strspn(body, "-");
    bool valid = sodium_base642bin(der, sizeof(der), body, strcspn(body, "-"), " \t\r\n", &length,
                                   NULL, sodium_base64_VARIANT_ORIGINAL) == 0 &&
                 length == form->prefix_length + KEY_SIZE &&
                 memcmp(der, form->prefix, form->prefix_length) == 0;

    if (valid)
        memcpy(key, der + form->prefix_length, KEY_SIZE);
    sodium_memzero(der, sizeof(der));
    return valid;
}

static int read_pem(const char *path, const struct pem_form *form, uint8_t key[KEY_SIZE],
                    struct error *error)
{
    struct buffer pem = {0};

    buffer_reserve(&pem, 2 * (size_t)KEY_FILE_LIMIT);
    int result = files_read(AT_FDCWD, path, KEY_FILE_LIMIT, &pem);

    if (result < 0 && result != -EFBIG)
        result = error_from_errno(error, "cannot read the key %s", path);
    else if (result < 0 || !parse_pem(buffer_string(&pem), form, key))
        result = error_set(error, EINVAL, "%s is not an Ed25519 key in PEM form (BEGIN %s)", path,
                           form->label);
    wipe(&pem);
    return result;
}

static void identify(struct public_key *key)
{
    uint8_t hash[JOURNAL_HASH_SIZE];

    journal_hash((struct text){(const char *)key->bytes, sizeof(key->bytes)}, hash);
    memcpy(key->id, hash, sizeof(key->id));
}

int public_key_load(const char *path, struct public_key *key, struct error *error)
{
    int result = read_pem(path, &public_form, key->bytes, error);

    if (result == 0)
        identify(key);
    return result;
}

static int load_secret(const char *dir, struct node_key *key, struct error *error)
{
    char path[PATH_MAX];
    uint8_t seed[KEY_SIZE];

    if (files_path(path, "%s/node.key", dir) < 0)
        return error_from_errno(error, "cannot use %s", dir);
    int result = read_pem(path, &private_form, seed, error);

    if (result == -ENOENT) {
        randombytes_buf(seed, sizeof(seed));
        result = write_pem(path, &private_form, seed);
        if (result < 0)
            error_set(error, -result, "cannot write the key %s: %s", path, strerror(-result));
    }
    if (result == 0) {
        crypto_sign_seed_keypair(key->public.bytes, key->secret, seed);
        identify(&key->public);
    }
    sodium_memzero(seed, sizeof(seed));
    return result;
}

/* An earlier public key is set aside, not lost: it alone can check what was signed before. */
static int publish(const char *dir, const struct public_key *key, struct error *error)
{
    char path[PATH_MAX], aside[PATH_MAX], id[2 * JOURNAL_KEY_ID_SIZE + 1];
    struct public_key old;

    if (files_path(path, "%s/node.pub", dir) < 0)
        return error_from_errno(error, "cannot use %s", dir);
    if (public_key_load(path, &old, NULL) == 0) {
        if (memcmp(old.bytes, key->bytes, sizeof(old.bytes)) == 0)
            return 0;
        sodium_bin2hex(id, sizeof(id), old.id, sizeof(old.id));
        if (files_path(aside, "%s/node-%s.pub", dir, id) < 0 ||
            write_pem(aside, &public_form, old.bytes) < 0)
            return error_from_errno(error, "cannot set aside the earlier key %s", path);
        log_line("the signing key is new; check earlier sessions with --key %s", aside);
    }
    if (write_pem(path, &public_form, key->bytes) < 0)
        return error_from_errno(error, "cannot write the key %s", path);
    return 0;
}

int node_key_open(const char *dir, struct node_key **key, struct error *error)
{
    if (sodium_init() < 0)
        return error_set(error, EIO, "cannot start libsodium");
    struct node_key *opened = memory_zeroed(1, sizeof(*opened));
    int result = load_secret(dir, opened, error);

    if (result == 0)
        result = publish(dir, &opened->public, error);
    if (result < 0)
        node_key_free(opened);
    *key = result < 0 ? NULL : opened;
    return result;
}

void node_key_derive(const struct node_key *key, const char *purpose, uint8_t secret[32])
{
    crypto_generichash_state state;

    crypto_generichash_init(&state, key->secret, KEY_SIZE, KEY_SIZE);
    crypto_generichash_update(&state, (const uint8_t *)DERIVATION_PURPOSE,
                              strlen(DERIVATION_PURPOSE));
    crypto_generichash_update(&state, (const uint8_t *)purpose, strlen(purpose));
    crypto_generichash_final(&state, secret, KEY_SIZE);
    sodium_memzero(&state, sizeof(state));
}

void node_key_free(struct node_key *key)
{
    if (key)
        sodium_memzero(key, sizeof(*key));
    free(key);
}

const struct public_key *node_key_public(const struct node_key *key)
{
    return &key->public;
}

static void signed_message(const char *header, uint8_t message[PURPOSE_SIZE + BLOCK_SIGNED_SIZE])
{
    memcpy(mempcpy(message, SIGNATURE_PURPOSE, PURPOSE_SIZE), header, BLOCK_SIGNED_SIZE);
}

void node_key_sign(const struct node_key *key, struct block_header *header)
{
    char stored[BLOCK_HEADER_SIZE];
    uint8_t message[PURPOSE_SIZE + BLOCK_SIGNED_SIZE];

    memcpy(header->key_id, key->public.id, sizeof(header->key_id));
    block_header_store(header, stored);
    signed_message(stored, message);
    crypto_sign_detached(header->signature, NULL, message, sizeof(message), key->secret);
}

bool public_key_signed(const struct public_key *key, const char header[BLOCK_HEADER_SIZE])
{
    uint8_t message[PURPOSE_SIZE + BLOCK_SIGNED_SIZE];

    signed_message(header, message);
    return crypto_sign_verify_detached((const uint8_t *)header + BLOCK_SIGNED_SIZE, message,
                                       sizeof(message), key->bytes) == 0;
}
