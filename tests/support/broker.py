"""Real Apache Kafka on loopback, for tests, benchmarks and `make kafka`."""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

VERSION = "4.4.0"
LIBRARIES = Path(__file__).parents[2] / ".kafka" / VERSION
CLUSTER_ID = "d2luZHRocm93LXRlc3RzAA"
# The C1 compiler and the serial collector start faster, and leave the cores to the code under test.
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{LIBRARIES}/*"]
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>"""


class NoBrokerError(Exception):
    """Neither Docker nor Java and Maven are available."""


def find_free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def get_common_properties(node_count):
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "auto.create.topics.enable": "false",
        "offsets.topic.num.partitions": node_count,
        "offsets.topic.replication.factor": node_count,
        "transaction.state.log.num.partitions": node_count,
        "transaction.state.log.replication.factor": node_count,
        "transaction.state.log.min.isr": node_count // 2 + 1,
        "min.insync.replicas": node_count // 2 + 1,
        # Tests wait for each of these delays, so they are far shorter than in production.
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
        "log.cleaner.backoff.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        # Tests backdate their messages.
        "log.retention.ms": -1,
    }


def wait_for_brokers(bootstrap, node_count=1, timeout=120):
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0, "reconnect.backoff.max.ms": 300})
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if len(admin.list_topics(timeout=1).brokers) >= node_count:
                return
        except KafkaException:
            pass
        time.sleep(0.2)
    raise TimeoutError(f"Kafka did not start at {bootstrap}")


def fetch_libraries():
    if not shutil.which("java") or not (LIBRARIES.exists() or shutil.which("mvn")):
        raise NoBrokerError("no Kafka: set KAFKA_BOOTSTRAP, start Docker, or install Java 25 and Maven")
    if not LIBRARIES.exists():
        LIBRARIES.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=LIBRARIES.parent) as directory:
            Path(directory, "pom.xml").write_text(POM)
            command = ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=libs"]
            subprocess.run(command, cwd=directory, check=True)
            Path(directory, "libs").rename(LIBRARIES)


class JavaCluster:
    """Brokers run from Kafka's Maven artifacts, which tests may stop and start.

    `listeners` maps more listeners' names to their protocols; the first node's addresses are in `addresses`.
    `plugin_sources` are Java files that are compiled onto the brokers' class path.
    """

    def __init__(
        self,
        node_count=1,
        port=None,
        listeners=None,
        properties=None,
        format_options=(),
        plugin_sources=(),
        java_options=(),
    ):
        fetch_libraries()
        self.directory = Path(tempfile.mkdtemp(prefix="windthrow-kafka-"))
        self.processes = {}
        class_path = f"{LIBRARIES}/*{os.pathsep}{self.directory / 'plugins'}"
        self._java = [*JAVA[:-1], class_path, *java_options]
        if plugin_sources:
            subprocess.run(["javac", "-cp", class_path, "-d", self.directory / "plugins", *plugin_sources], check=True)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        ports = iter([*([port] if port else []), *find_free_ports(node_count * len(protocols))])
        self.nodes = [{name: f"127.0.0.1:{next(ports)}" for name in protocols} for _ in range(node_count)]
        self.addresses = self.nodes[0]
        self.bootstrap = ",".join(node["PLAINTEXT"] for node in self.nodes)
        voters = ",".join(f"{number}@{node['CONTROLLER']}" for number, node in enumerate(self.nodes))
        for number, node in enumerate(self.nodes):
            node_properties = {
                "node.id": number,
                "controller.quorum.voters": voters,
                "listeners": ",".join(f"{name}://{address}" for name, address in node.items()),
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                "log.dirs": self.directory / f"data{number}",
            }
            lines = (get_common_properties(node_count) | node_properties | (properties or {})).items()
            path = self.directory / f"{number}.properties"
            path.write_text("".join(f"{name}={value}\n" for name, value in lines))
            command = [*self._java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", path, *format_options]
            subprocess.run(command, check=True, capture_output=True)

    def has_lost_transaction_markers(self):
        """Kafka skips the markers of partitions that have no leader, as if they had been deleted."""
        return any("Couldn't find leader endpoint" in log.read_text() for log in self.directory.glob("*.log"))

    def start(self, node):
        with (self.directory / f"{node}.log").open("a") as log:
            command = [*self._java, "kafka.Kafka", self.directory / f"{node}.properties"]
            self.processes[node] = subprocess.Popen(command, stdout=log, stderr=log)

    def stop(self, node, signal_number=signal.SIGKILL):
        process = self.processes.pop(node)
        process.send_signal(signal_number)
        process.wait()

    def is_in_sync(self):
        """Whether every node is up, and has caught up with every partition."""
        metadata = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0}).list_topics(timeout=60)
        partitions = [partition for topic in metadata.topics.values() for partition in topic.partitions.values()]
        return len(metadata.brokers) == len(self.nodes) and all(len(p.isrs) == len(p.replicas) for p in partitions)

    def __enter__(self):
        try:
            for node in range(len(self.nodes)):
                self.start(node)
            wait_for_brokers(self.bootstrap, len(self.nodes))
        except BaseException as error:
            error.add_note((self.directory / "0.log").read_text()[-3000:])
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self.processes):
            self.stop(node)
        shutil.rmtree(self.directory)


def is_docker_running():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextmanager
def run_container(port):
    from testcontainers.core.container import DockerContainer

    properties = get_common_properties(1) | {
        "node.id": 0,
        "controller.quorum.voters": "0@localhost:9093",
        "listeners": "PLAINTEXT://:9094,CONTROLLER://:9093,HOST://:9092",
        "advertised.listeners": f"PLAINTEXT://localhost:9094,HOST://127.0.0.1:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT",
    }
    variables = {f"KAFKA_{name.upper().replace('.', '_')}": str(value) for name, value in properties.items()}
    with DockerContainer(f"apache/kafka:{VERSION}").with_envs(**variables).with_bind_ports(9092, ("127.0.0.1", port)):
        wait_for_brokers(f"127.0.0.1:{port}")
        yield f"127.0.0.1:{port}"


@contextmanager
def start_broker(port=None):
    """The address of a broker: the one in KAFKA_BOOTSTRAP, or else a new one in Docker, or else on Java."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        yield address
    elif is_docker_running():
        with run_container(port or find_free_ports(1)[0]) as bootstrap:
            yield bootstrap
    else:
        with JavaCluster(port=port) as cluster:
            yield cluster.bootstrap


def main():
    parser = argparse.ArgumentParser(description="Run a temporary Kafka broker until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with start_broker(parser.parse_args().port) as bootstrap:
            print(f"Kafka is up at {bootstrap}. Ctrl-C stops it and deletes its data.", flush=True)
            signal.pause()
    except NoBrokerError as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
