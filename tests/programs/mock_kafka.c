/*
 * mock_kafka [TOPIC...]: runs librdkafka's mock cluster on loopback and prints its address. It
 * stays until SIGTERM, SIGINT or its parent's end. Other topics are made on first use. The mock
 * keeps only the newest 5 MiB of a partition. SIGUSR1 takes the broker down, SIGUSR2 brings it up.
 */
#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

int main(int argc, char **argv)
{
    char problem[256] = "";
    sigset_t signals;
    int received;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);

    rd_kafka_conf_t *settings = rd_kafka_conf_new();

    rd_kafka_conf_set(settings, "log_level", "3", NULL, 0);
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_PRODUCER, settings, problem, sizeof(problem));
    rd_kafka_mock_cluster_t *cluster = client ? rd_kafka_mock_cluster_new(client, 1) : NULL;

    if (!cluster) {
        (void)fprintf(stderr, "mock_kafka: cannot start the cluster: %s\n", problem);
        return 1;
    }
    for (int i = 1; i < argc; i++)
        rd_kafka_mock_topic_create(cluster, argv[i], 1, 1);
    puts(rd_kafka_mock_cluster_bootstraps(cluster));
    (void)fflush(stdout);
    while (sigwait(&signals, &received) == 0 && (received == SIGUSR1 || received == SIGUSR2)) {
        if (received == SIGUSR1)
            rd_kafka_mock_broker_set_down(cluster, 1);
        else
            rd_kafka_mock_broker_set_up(cluster, 1);
    }
    rd_kafka_mock_cluster_destroy(cluster);
    rd_kafka_destroy(client);
    return 0;
}
