/*
 * Administers the tests' own broker, without the seconds that a JVM takes to start.
 *
 *   kafka_admin BROKER create TOPIC PARTITIONS [MAX_MESSAGE_BYTES]
 *   kafka_admin BROKER limit TOPIC MAX_MESSAGE_BYTES
 *   kafka_admin BROKER allow TOPIC read|write     from then on, what is not allowed is denied
 */
#include <err.h>
#include <librdkafka/rdkafka.h>
#include <stdlib.h>
#include <string.h>

static char problem[512];

static rd_kafka_event_t *await(rd_kafka_queue_t *queue)
{
    rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, -1);

    if (rd_kafka_event_error(answer))
        errx(1, "%s", rd_kafka_event_error_string(answer));
    return answer;
}

static void create(rd_kafka_t *client, rd_kafka_queue_t *queue, char **words)
{
    rd_kafka_NewTopic_t *topic = rd_kafka_NewTopic_new(words[0], (int)strtol(words[1], NULL, 10), 1,
                                                       problem, sizeof(problem));

    if (words[2])
        rd_kafka_NewTopic_set_config(topic, "max.message.bytes", words[2]);
    rd_kafka_CreateTopics(client, &topic, 1, NULL, queue);
    const rd_kafka_topic_result_t *result = *rd_kafka_CreateTopics_result_topics(
        rd_kafka_event_CreateTopics_result(await(queue)), &(size_t){0});

    if (rd_kafka_topic_result_error(result))
        errx(1, "%s", rd_kafka_topic_result_error_string(result));
}

static void limit(rd_kafka_t *client, rd_kafka_queue_t *queue, char **words)
{
    rd_kafka_ConfigResource_t *topic =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, words[0]);

    rd_kafka_ConfigResource_set_config(topic, "max.message.bytes", words[1]);
    rd_kafka_AlterConfigs(client, &topic, 1, NULL, queue);
    const rd_kafka_ConfigResource_t *result = *rd_kafka_AlterConfigs_result_resources(
        rd_kafka_event_AlterConfigs_result(await(queue)), &(size_t){0});

    if (rd_kafka_ConfigResource_error(result))
        errx(1, "%s", rd_kafka_ConfigResource_error_string(result));
}

static void allow(rd_kafka_t *client, rd_kafka_queue_t *queue, char **words)
{
    rd_kafka_AclBinding_t *rule = rd_kafka_AclBinding_new(
        RD_KAFKA_RESOURCE_TOPIC, words[0], RD_KAFKA_RESOURCE_PATTERN_LITERAL, "User:*", "*",
        strcmp(words[1], "read") == 0 ? RD_KAFKA_ACL_OPERATION_READ : RD_KAFKA_ACL_OPERATION_WRITE,
        RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW, problem, sizeof(problem));

    rd_kafka_CreateAcls(client, &rule, 1, NULL, queue);
    const rd_kafka_error_t *failure = rd_kafka_acl_result_error(*rd_kafka_CreateAcls_result_acls(
        rd_kafka_event_CreateAcls_result(await(queue)), &(size_t){0}));

    if (failure)
        errx(1, "%s", rd_kafka_error_string(failure));
}

int main(int argc, char **argv)
{
    rd_kafka_conf_t *settings = rd_kafka_conf_new();

    if (argc < 5)
        errx(2, "usage: kafka_admin BROKER create|limit|allow TOPIC VALUE");
    rd_kafka_conf_set(settings, "bootstrap.servers", argv[1], NULL, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, settings, problem, sizeof(problem));

    if (!client)
        errx(1, "%s", problem);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(client);

    if (strcmp(argv[2], "create") == 0)
        create(client, queue, argv + 3);
    else if (strcmp(argv[2], "limit") == 0)
        limit(client, queue, argv + 3);
    else
        allow(client, queue, argv + 3);
    return 0;
}
