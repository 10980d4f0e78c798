"""Which of Metricbeat's fields are dimensions, counters and metadata. Each entry is a name, an object or a pattern."""

from itertools import product

METADATA = (
    *("@metadata", "@version", "agent", "beat", "ecs", "event", "metricset", "service", "cloud", "orchestrator"),
    *("error", "fields", "tags", "type", "user", "process", "data_stream", "*.labels.*", "*.cmdline", "*.cwd"),
    *("container.id", "container.name", "container.image", "container.runtime", "elastic_agent"),
    *(f"host.{name}" for name in ("name", "hostname", "id", "ip", "mac", "os", "architecture", "containerized")),
    *("aws.tags", "azure.resource", "azure.metadata", "gcp.metadata"),
    # Assignments that change at each rebalance or failover
    *("kafka.broker.id", "kafka.broker.address", "kafka.*.broker.id", "kafka.*.broker.address"),
    *("kafka.partition.topic_id", "kafka.partition.topic_broker_id", "kafka.consumergroup.client"),
    # Free text, and durations written as text
    *("message", "*.message", "*.description", "*_human", "kafka.consumergroup.meta", "etcd.self.leaderinfo.uptime"),
    *("docker.healthcheck.event.output", "haproxy.stat.check.health.last", "haproxy.stat.check.agent.last"),
    *("postgresql.activity.query", "postgresql.statement.query.text", "mysql.performance.events_statements.digest"),
    *("elasticsearch.cluster.pending_task.source", "elasticsearch.cluster.*.state_uuid", "elasticsearch.*.state.id"),
)

COUNTERS = (
    *("*.ticks", "*.counter", "system.network.in", "system.network.out", "system.uptime.duration.ms"),
    *("system.diskio.read", "system.diskio.write", "system.diskio.io.time", "system.process.cpu.total.value"),
    *("docker.network.inbound", "docker.network.outbound", "kubernetes.*.network.[rt]x.*"),
    *("kafka.consumergroup.offset", "kafka.partition.offset.newest", "haproxy.stat.in.bytes", "haproxy.stat.out.bytes"),
    *("rabbitmq.queue.disk.*.count", "postgresql.statement.query.calls", "postgresql.statement.query.rows"),
    "postgresql.statement.query.memory",
)

COMMON_DIMENSIONS = (
    *("service.address", "container.name", "process.name", "process.pid"),
    *("kubernetes.namespace", "kubernetes.node.name", "kubernetes.pod.name", "kubernetes.container.name"),
)
"""Dimensions of every data set."""

DATASET_DIMENSIONS = ("name", "id", "mount_point", "interface", "mbean")
"""Dimensions within a data set's own object, such as `system.network.name`."""

CLOUD_DIMENSIONS = ("cloud.account.id", "cloud.project.id", "cloud.region", "cloud.instance.id")
CLOUD_MODULES = frozenset(("aws", "awsfargate", "azure", "gcp"))
"""In other modules, `cloud` describes the host that Metricbeat runs on."""

DEFAULT_MODULE_DIMENSIONS = ("*.name", "*.mbean", "dimensions")
"""For a module that `MODULE_DIMENSIONS` does not list."""

_CONTROL_PLANE_LABELS = ("code", "method", "verb", "host", "handler", "zone", "result", "queue", "event", "profile")
MODULE_DIMENSIONS = frozendict(
    aws="dimensions cloudwatch.namespace linked_account.id s3.bucket.name sqs.queue.name"
    " rds.db_instance.identifier billing.group_by billing.group_definition billing.ServiceName",
    azure="dimensions namespace resource.id subscription_id timegrain",
    ceph="osd_df.name osd_tree.name pool_disk.name monitor_health.name osd_perf.id osd_pool_stats.pool_name",
    couchbase="node.hostname",
    docker="container.name image.id.current",
    elasticsearch="cluster.name node.name index.name index.recovery.id shard.number shard.primary"
    " ml.job.id ingest_pipeline.processor.order_index ingest_pipeline.processor.type_tag"
    " ccr.follower.index ccr.follower.shard.number",
    etcd="api_version leader.follower.id",
    gcp="labels.resource labels.metrics labels.system",
    haproxy="stat.proxy.name stat.service_name stat.component_type info.process_num",
    kafka="topic.name partition.id consumergroup.topic consumergroup.partition partition.topic.name"
    " partition.partition.id partition.partition.replica",
    kubernetes="volume.name system.container resourcequota.resource resourcequota.type"
    " apiserver.request.verb apiserver.request.resource apiserver.request.subresource apiserver.request.scope"
    " apiserver.request.code apiserver.request.group apiserver.request.version apiserver.request.component"
    " apiserver.request.client apiserver.request.dry_run apiserver.request.kind apiserver.watch.events.kind "
    + " ".join(map(".".join, product(("controllermanager", "proxy", "scheduler"), _CONTROL_PLANE_LABELS))),
    linux="rapl.core",
    mongodb="collstats.db collstats.collection dbstats.db",
    mssql="database.name",
    mysql="performance.table_io_waits.object performance.table_io_waits.index.name"
    " performance.events_statements.query_id performance.events_statements.schemaname",
    nats="connection.name route.remote_id jetstream.category jetstream.*.name",
    oracle="tablespace.data_file.name performance.buffer_pool performance.machine performance.username",
    php_fpm="pool.name",
    postgresql="database.oid activity.database.name activity.pid statement.database.oid statement.user.id"
    " statement.query.id",
    prometheus="",
    rabbitmq="vhost queue.vhost exchange.vhost connection.vhost",
    redis="",
    sql="driver query",
    system="",
    uwsgi="status.worker.id status.core.id status.core.worker_pid",
    windows="perfmon.object perfmon.instance perfmon.*.name",
    zookeeper="",
)
"""Further dimensions of a module's data sets, within the module's object, separated by spaces."""
