"""TLS, logins and the documented ACLs, against a real broker that requires them."""

import os
import socket

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from tests.support.workers import WorkerProcess, get_group_id, run_until_caught_up
from windthrow.kafka.errors import BrokerError

PASSWORD = "correct-horse-battery"
MODULES = "org.apache.kafka.common.security"
PLAIN_USERS = f'{MODULES}.plain.PlainLoginModule required user_service="{PASSWORD}";'


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A directory of certificates, and a password file."""
    directory, authority = tmp_path_factory.mktemp("pem"), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca")
    trustme.CA().cert_pem.write_to_path(directory / "other-ca")
    for name, encryption in [
        ("broker", serialization.NoEncryption()),
        ("client", serialization.BestAvailableEncryption(PASSWORD.encode())),
    ]:
        issued = authority.issue_cert("127.0.0.1", common_name=name)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        key_text = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        (directory / f"{name}-key").write_bytes(key_text)
        issued.cert_chain_pems[0].write_to_path(directory / f"{name}-cert")
        (directory / name).write_bytes(key_text + issued.cert_chain_pems[0].bytes())
    (directory / "password").write_text(PASSWORD + "\n")
    return directory


@pytest.fixture(scope="module")
def cluster(cluster_factory, pem):
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem / "broker",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pem / "ca",
        "listener.name.mutual.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=client.*/service/,DEFAULT",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "listener.name.login.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "listener.name.login.plain.sasl.jaas.config": PLAIN_USERS,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    user = ["--add-scram", f"SCRAM-SHA-512=[name=service,password={PASSWORD}]"]
    with cluster_factory(
        listeners={"LOGIN": "SASL_SSL", "MUTUAL": "SSL"}, properties=properties, format_options=user
    ) as created:
        yield created


def grant_acls(cluster, topic, omitted=None):
    """Create the ACLs of the table in docs/security.md."""
    literal, prefixed, group = ResourcePatternType.LITERAL, ResourcePatternType.PREFIXED, get_group_id(topic)
    acls = {
        "input": (ResourceType.TOPIC, topic, literal, ["READ"]),
        "outputs": (ResourceType.TOPIC, f"{topic}.", prefixed, ["WRITE", "CREATE", "DESCRIBE_CONFIGS"]),
        "state": (ResourceType.TOPIC, f"{topic}.{group}.", prefixed, ["READ", "ALTER"]),
        "group": (ResourceType.GROUP, group, literal, ["READ"]),
        "transactions": (ResourceType.TRANSACTIONAL_ID, f"{group}.", prefixed, ["WRITE"]),
    }
    bindings = [
        AclBinding(*resource, "User:service", "*", AclOperation[operation], AclPermissionType.ALLOW)
        for acl_name, (*resource, operations) in acls.items()
        for operation in operations
        if acl_name != omitted
    ]
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    for future in admin.create_acls(bindings).values():
        future.result()


def get_login_settings(pem, **overrides):
    defaults = {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "service", "sasl_password_file": pem / "password"}
    return {name: value for name, value in (defaults | {"tls_ca_file": pem / "ca"} | overrides).items() if value}


def test_scram_over_tls_with_the_password_in_a_variable(cluster, pem, topic):
    grant_acls(cluster, topic)
    environment = os.environ | {"WINDTHROW_SASL_PASSWORD": PASSWORD}
    settings = get_login_settings(pem, sasl_password_file=None, until_caught_up=True, key="x2")
    with WorkerProcess(cluster.addresses["LOGIN"], topic, environment, **settings) as worker:
        assert worker.wait_for_exit() == 0
        assert "committed 40 records" in worker.log and PASSWORD not in worker.log


def test_plain_over_tls_with_the_password_in_a_file(cluster, pem, topic):
    grant_acls(cluster, topic)
    assert (
        run_until_caught_up(cluster.addresses["LOGIN"], topic, **get_login_settings(pem, sasl_mechanism="PLAIN"))[
            "records"
        ]
        == 40
    )


def test_mutual_tls_with_a_property_from_a_file(cluster, pem, topic):
    grant_acls(cluster, topic)
    files = {"tls_ca_file": pem / "ca", "tls_cert_file": pem / "client-cert", "tls_key_file": pem / "client-key"}
    counts = run_until_caught_up(
        cluster.addresses["MUTUAL"], topic, kafka_files={"ssl.key.password": pem / "password"}, **files
    )
    assert counts["records"] == 40


def test_wrong_credentials_get_one_message_without_the_secret(cluster, pem, topic):
    settings = get_login_settings(pem, sasl_password_file=None, sasl_password="wrong-secret")
    with WorkerProcess(cluster.addresses["LOGIN"], topic, **settings) as worker:
        assert worker.wait_for_exit() == 1
        (line,) = worker.log.splitlines()
    assert "Kafka refused the login" in line and "wrong-secret" not in line


def test_an_untrusted_broker_is_refused(cluster, pem, topic):
    with pytest.raises(BrokerError, match="TLS with Kafka failed"):
        run_until_caught_up(cluster.addresses["LOGIN"], topic, **get_login_settings(pem, tls_ca_file=pem / "other-ca"))


@pytest.mark.parametrize("missing", ["input", "outputs", "state", "group", "transactions"])
def test_a_missing_acl_gets_a_clear_message(cluster, pem, topic, missing):
    grant_acls(cluster, topic, omitted=missing)
    with pytest.raises(BrokerError, match="grant the ACLs"):
        run_until_caught_up(cluster.addresses["LOGIN"], topic, **get_login_settings(pem))


def test_an_unreachable_broker_gets_one_message():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with WorkerProcess(address, "any", connect_timeout=1) as worker:
            assert worker.wait_for_exit() == 1
            (line,) = worker.log.splitlines()
    assert f"cannot reach Kafka at {address}" in line and "refused" in line
