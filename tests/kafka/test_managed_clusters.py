"""A real broker set up like a managed one: token logins, and a policy that refuses most topic properties."""

import json
import os
import time
from base64 import b64encode, urlsafe_b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs

import pytest
from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support.topics import wait_until
from tests.support.workers import get_group_id, run_until_caught_up
from windthrow.errors import SettingsError
from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.cluster import Cluster
from windthrow.kafka.errors import BrokerError
from windthrow.kafka.msk_iam import create_token_callback
from windthrow.settings.loading import Settings

CLIENT_SECRET = "example-client-secret"
OAUTH = "org.apache.kafka.common.security.oauthbearer"
MSK_LOGIN = {"sasl_mechanism": "AWS_MSK_IAM", "aws_region": "eu-west-1", "tls": False}


class TokenHandler(BaseHTTPRequestHandler):
    """The OAuth client credentials grant, for one client."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_valid = self.headers["Authorization"] == f"Basic {b64encode(f'service:{CLIENT_SECRET}'.encode()).decode()}"
        self.server.forms.append(form)
        claims = {"sub": "service", "iss": "tests", "aud": "kafka", "iat": int(time.time())}
        token = jwt.encode({"alg": "RS256", "kid": "only"}, claims | {"exp": claims["iat"] + 600}, self.server.key)
        self.send_response(200 if is_valid else 401)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token} if is_valid else {"error": "invalid_client"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def token_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), TokenHandler) as server:
        server.key, server.forms = RSAKey.generate_key(2048, {"kid": "only"}), []
        server.url = f"http://127.0.0.1:{server.server_port}/token"
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def cluster(cluster_factory, token_server, tmp_path_factory):
    keys = tmp_path_factory.mktemp("oauth") / "keys.json"
    keys.write_text(json.dumps({"keys": [token_server.key.as_dict(private=False)]}))
    properties = {
        "create.topic.policy.class.name": "ManagedTopicPolicy",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "sasl.oauthbearer.jwks.endpoint.url": keys.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "tests",
    }
    validators = {"OIDC": f"{OAUTH}.OAuthBearerValidatorCallbackHandler", "IAM": "PresignedUrlValidator"}
    for listener, validator in validators.items():
        prefix = f"listener.name.{listener.lower()}.oauthbearer.sasl"
        properties[f"{prefix}.jaas.config"] = f"{OAUTH}.OAuthBearerLoginModule required;"
        properties[f"{prefix}.server.callback.handler.class"] = validator
    with cluster_factory(
        listeners=dict.fromkeys(validators, "SASL_PLAINTEXT"),
        properties=properties,
        plugin_sources=list(Path(__file__).with_name("plugins").glob("*.java")),
        java_options=[f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys.as_uri()}"],
    ) as started:
        yield started


@pytest.fixture
def aws_environment(monkeypatch):
    """Fake static credentials, and no other source of credentials, so nothing contacts AWS."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "EXAMPLEKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "example-secret")


def get_oauth_settings(token_server, secret=CLIENT_SECRET):
    login = {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "service", "sasl_password": secret}
    return login | {"sasl_token_url": token_server.url, "sasl_scope": "detect", "tls": False}


def get_topic_config(cluster, name):
    return Cluster(ClientFactory(Settings.from_mapping({"brokers": cluster.bootstrap}))).get_topic_config(name)


def test_oauthbearer_with_client_credentials(cluster, token_server, topic):
    assert run_until_caught_up(cluster.addresses["OIDC"], topic, **get_oauth_settings(token_server))["records"] == 40
    assert token_server.forms[-1] == {"grant_type": ["client_credentials"], "scope": ["detect"]}


def test_oauthbearer_from_properties_alone(cluster, token_server, topic):
    oidc = {"method": "oidc", "client.id": "service", "client.secret": CLIENT_SECRET}
    sasl = {"mechanisms": "OAUTHBEARER", "oauthbearer": oidc | {"token.endpoint.url": token_server.url}}
    assert run_until_caught_up(cluster.addresses["OIDC"], topic, kafka={"sasl": sasl}, tls=False)["records"] == 40


def test_a_wrong_client_secret_is_reported_without_its_value(cluster, token_server):
    with pytest.raises(BrokerError, match=r"refused the login.*invalid_client") as error_info:
        run_until_caught_up(cluster.addresses["OIDC"], "any", **get_oauth_settings(token_server, "wrong-secret"))
    assert "wrong-secret" not in str(error_info.value)


def test_msk_iam_sends_a_signed_token(cluster, topic, aws_environment):
    assert run_until_caught_up(cluster.addresses["IAM"], topic, **MSK_LOGIN)["records"] == 40
    with pytest.raises(BrokerError, match="refused the login"):
        run_until_caught_up(cluster.addresses["IAM"], topic, **MSK_LOGIN | {"aws_region": "us-east-1"})


def test_each_kind_of_client_survives_a_failed_token_refresh(cluster, aws_environment, monkeypatch):
    calls, failures = [], []

    def sign_or_fail(region):
        calls.append(region)
        if failures and failures.pop():
            raise OSError("the credentials are being rotated")
        return generate_auth_token(region)[0], (time.time() + 3) * 1000

    monkeypatch.setattr(f"{generate_auth_token.__module__}.generate_auth_token", sign_or_fail)
    factory = ClientFactory(Settings.from_mapping({"brokers": cluster.addresses["IAM"], **MSK_LOGIN}))
    with factory.create_consumer("refreshing") as consumer:
        clients = [factory.create_admin(), factory.create_producer({}), consumer]
        failures += [True] * len(clients)
        calls.clear()
        wait_until(lambda: [client.poll(0) for client in clients] and len(calls) >= 2 * len(clients))
        assert [len(client.list_topics(timeout=30).brokers) for client in clients] == [1, 1, 1]


@pytest.mark.parametrize(
    "host", ["b-1.demo.abc123.c2.kafka.eu-north-1.amazonaws.com", "boot-a.c1.kafka-serverless.eu-north-1.amazonaws.com"]
)
def test_the_region_comes_from_the_host_name_and_the_expiry_is_in_seconds(aws_environment, host):
    token, expiry = create_token_callback(None, f"{host}:9098")(None)  # signs locally, and builds no client
    assert urlsafe_b64decode(token + "==").startswith(b"https://kafka.eu-north-1.amazonaws.com/")
    assert expiry == pytest.approx(time.time() + 900, abs=120)


def test_an_unknown_region_is_refused(aws_environment):
    with pytest.raises(SettingsError, match="set aws_region"):
        create_token_callback(None, "127.0.0.1:9098")


@pytest.mark.parametrize(("group", "rekey_limit"), [("usual", "8388608"), ("strict", "1048588")])
def test_rejected_tuning_is_omitted_and_compaction_is_kept(cluster, topic, group, rekey_limit, caplog):
    counts = run_until_caught_up(
        cluster.bootstrap, topic, group=group, key="x2", rekey_topic_config={"retention": {"ms": -1}}
    )
    state, rekey = (get_topic_config(cluster, f"{topic}.{group}.{role}") for role in ("state", "rekey"))
    assert (counts["records"], state["cleanup.policy"], rekey["max.message.bytes"]) == (40, "compact", rekey_limit)
    assert "it was created without delete.retention.ms" in caplog.text


def test_topic_properties_can_be_overridden_or_removed(cluster, topic, caplog):
    tuning = ("segment.bytes", "segment.ms", "min.cleanable.dirty.ratio", "delete.retention.ms")
    run_until_caught_up(
        cluster.bootstrap, topic, state_topic_config=dict.fromkeys(tuning, "") | {"max.message.bytes": 2 << 20}
    )
    assert get_topic_config(cluster, f"{topic}.{get_group_id(topic)}.state")["max.message.bytes"] == "2097152"
    assert "created without" not in caplog.text


@pytest.mark.parametrize(
    ("config", "message"),
    [({"segment.ms": 1}, "segment.ms cannot be set"), ({"cleanup.policy": "delete"}, "would lose data")],
)
def test_an_override_is_never_dropped_and_cannot_disable_compaction(cluster, topic, config, message):
    with pytest.raises((BrokerError, SettingsError), match=message):
        run_until_caught_up(cluster.bootstrap, topic, state_topic_config=config)
