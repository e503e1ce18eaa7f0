#include "exporters/monitoring/server.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>

#include "collector/base/clock.h"
#include "collector/base/files.h"
#include "exporters/monitoring/metrics.h"

#define CLIENT_PATIENCE (10 * SECOND)

enum {
    CLIENT_LIMIT = 32, /* a further one takes the place of the oldest */
    REQUEST_LIMIT = 8192,
    LISTEN_RETRY_MS = 5000,
};

struct client {
    int socket; /* -1 in a free place */
    int64_t since;
    struct buffer bytes; /* the request; then the reply */
    size_t sent;
    bool answered;
};

struct server {
    const char *dir;
    const struct config *config;
    int listener;
    bool complained;
    struct client clients[CLIENT_LIMIT];
};

/* The settings have checked that it is IPV4:PORT or [IPV6]:PORT. */
static int listen_at(const char *place)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                   .ai_socktype = SOCK_STREAM};
    const char *port = strrchr(place, ':') + 1;
    size_t brackets = place[0] == '[';
    struct addrinfo *address;
    char host[64];

    text_copy(host, sizeof(host),
              (struct text){place + brackets, (size_t)(port - place) - 1 - 2 * brackets});
    if (getaddrinfo(host, port, &hints, &address) != 0)
        return -EINVAL;
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener, address->ai_addr, address->ai_addrlen) < 0 || listen(listener, 64) < 0)
        files_close(&listener);
    int result = listener < 0 ? -errno : listener;

    freeaddrinfo(address);
    return result;
}

static void try_to_listen(struct server *server)
{
    int listener = listen_at(server->config->metrics);

    server->listener = listener < 0 ? -1 : listener;
    if (listener < 0 && !server->complained)
        log_line("%scannot serve metrics at %s: %s; set 'metrics' to another port, or to off",
                 server->config->metrics_by_default ? "warning: " : "", server->config->metrics,
                 strerror(-listener));
    server->complained = true;
}

static void dismiss(struct client *client)
{
    files_close(&client->socket);
    buffer_free(&client->bytes);
}

static void admit(struct server *server)
{
    struct client *place = server->clients;
    int socket = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (socket < 0)
        return;
    for (struct client *client = place; client < server->clients + CLIENT_LIMIT; client++) {
        if (place->socket >= 0 && (client->socket < 0 || client->since < place->since))
            place = client;
    }
    dismiss(place);
    *place = (struct client){.socket = socket, .since = clock_monotonic()};
}

/* Fills `body`, and returns the status. */
static const char *route(const struct server *server, struct text path, struct buffer *body)
{
    if (text_is(path, "/metrics")) {
        metrics_add(body, server->dir, server->config);
        return "200 OK";
    }
    if (!text_is(path, "/healthz") && !text_is(path, "/health")) {
        buffer_add_string(body, "there are /metrics and /healthz\n");
        return "404 Not Found";
    }
    if (!metrics_check_health(body, server->dir, server->config))
        return "503 Service Unavailable";
    buffer_add_string(body, "ok\n");
    return "200 OK";
}

static void answer(const struct server *server, struct client *client)
{
    struct text request = buffer_text(&client->bytes);
    struct text method = text_split(&request, ' ');
    struct text target = text_split(&request, ' ');
    bool wants_body = text_is(method, "GET");
    struct buffer body = {0};
    const char *status = wants_body || text_is(method, "HEAD")
                             ? route(server, text_split(&target, '?'), &body)
                             : "405 Method Not Allowed";

    client->answered = true;
    client->bytes.length = 0;
    buffer_printf(&client->bytes,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                  "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
                  status, body.length);
    if (wants_body)
        buffer_add_text(&client->bytes, buffer_text(&body));
    buffer_free(&body);
}

/* False once the client is finished with. */
static bool serve(const struct server *server, struct client *client)
{
    struct buffer *bytes = &client->bytes;

    if (!client->answered) {
        size_t room = REQUEST_LIMIT - bytes->length;
        ssize_t got = recv(client->socket, buffer_reserve(bytes, room), room, 0);

        if (got <= 0)
            return got < 0 && errno == EAGAIN;
        bytes->length += (size_t)got;
        if (!text_contains(buffer_text(bytes), "\n\r\n") &&
            !text_contains(buffer_text(bytes), "\n\n"))
            return bytes->length < REQUEST_LIMIT;
        answer(server, client);
    }
    ssize_t sent = send(client->socket, bytes->data + client->sent, bytes->length - client->sent,
                        MSG_NOSIGNAL);

    if (sent < 0)
        return errno == EAGAIN;
    client->sent += (size_t)sent;
    return client->sent < bytes->length;
}

/* One round of waiting and serving. False once it is time to stop. */
static bool turn(struct server *server, int stop)
{
    struct pollfd sources[CLIENT_LIMIT + 2] = {
        [CLIENT_LIMIT] = {server->listener, POLLIN, 0},
        [CLIENT_LIMIT + 1] = {stop, POLLIN, 0},
    };
    int timeout = server->config->metrics && server->listener < 0 ? LISTEN_RETRY_MS : -1;

    for (size_t i = 0; i < CLIENT_LIMIT; i++) {
        const struct client *client = &server->clients[i];

        sources[i] = (struct pollfd){client->socket, client->answered ? POLLOUT : POLLIN, 0};
        timeout = client->socket >= 0 ? 1000 : timeout;
    }
    (void)poll(sources, ARRAY_LENGTH(sources), timeout);
    for (size_t i = 0; i < CLIENT_LIMIT; i++) {
        struct client *client = &server->clients[i];

        if (client->socket >= 0 && ((sources[i].revents && !serve(server, client)) ||
                                    clock_monotonic() - client->since > CLIENT_PATIENCE))
            dismiss(client);
    }
    if (sources[CLIENT_LIMIT].revents)
        admit(server);
    return !sources[CLIENT_LIMIT + 1].revents;
}

void server_run(const char *dir, const struct config *config, int stop)
{
    struct server server = {.dir = dir, .config = config, .listener = -1};

    for (size_t i = 0; i < CLIENT_LIMIT; i++)
        server.clients[i].socket = -1;
    do {
        if (config->metrics && server.listener < 0)
            try_to_listen(&server);
    } while (turn(&server, stop));
    for (size_t i = 0; i < CLIENT_LIMIT; i++)
        dismiss(&server.clients[i]);
    files_close(&server.listener);
}
