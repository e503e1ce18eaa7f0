dir: /srv/atrace/
group: responders
export_user: shipper
metrics: 0.0.0.0:9000
watch:
  - cgroup: /sandboxes/*
  - runtime: docker
  - runtime: [podman]
capture:
  sensor: syscall
  ring: 3 MiB
  sensitive_paths: [/etc/app/key, "*.pem", ~/.kube/]
  env_values: [JOB_ID]
redact: ['corp-[0-9]{8}']
retention: {age: 12h, total: 2GiB, per_session: "1048576"}
rules: [/etc/atrace/rules, extra]
export:
  - type: kafka
    brokers: [a.test:9092, "[::1]:9093"]
    topic: agents
    options: {linger.ms: 5, security.protocol: sasl_ssl}
    password_env: KAFKA_PASSWORD
    filter: {types: [process.exec, net], labels: {team: red}}
  - type: file
    name: archive
    path: ./events.jsonl
    format: ecs
    rotate: {size: 1M, keep: 3, gzip: no}
