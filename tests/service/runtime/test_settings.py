from pathlib import Path

import pytest

from windthrow.errors import SettingsError
from windthrow.kafka.clients import ClientFactory, build_connection_properties
from windthrow.outputs.schemas import generate_schemas
from windthrow.service.runtime.worker_id import acquire_worker_id
from windthrow.settings.loading import Settings, load_settings

ROOT = Path(__file__).parents[3]
LOGIN = {"brokers": "b:1", "sasl_mechanism": "PLAIN", "sasl_username": "u", "sasl_password": "hunter2"}


def test_the_schema_files_are_current():
    assert {path.name: path.read_text() for path in (ROOT / "schemas").glob("*.json")} == generate_schemas(), (
        "run: make schemas"
    )


def test_the_example_file_has_per_topic_settings():
    settings = load_settings(ROOT / "examples" / "windthrow.toml")
    assert settings.input_topics == ["readings", "spares"]
    assert [settings.get_topic_settings(topic).silence_after for topic in settings.input_topics] == [300, 600]


def test_properties_may_be_written_as_toml_values_and_without_quotes(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text('brokers = ["a:1", "b:2"]\n[kafka]\nlinger.ms = 5\n"check.crcs" = true\n')
    assert build_connection_properties(load_settings(file)) == {
        "bootstrap.servers": "a:1,b:2",
        "security.protocol": "PLAINTEXT",
        "linger.ms": "5",
        "check.crcs": "true",
    }


def test_a_password_is_encrypted_unless_tls_is_turned_off_and_is_never_shown():
    settings = Settings.from_mapping(LOGIN | {"kafka": {"ssl.key.pem": "hunter3"}})
    assert build_connection_properties(settings)["security.protocol"] == "SASL_SSL"
    assert (
        build_connection_properties(Settings.from_mapping(LOGIN | {"tls": False}))["security.protocol"]
        == "SASL_PLAINTEXT"
    )
    assert "hunter" not in repr(settings) + settings.model_dump_json()


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"sasl.mechanism": "OAUTHBEARER"}, "SASL_SSL"),
        ({"ssl.ca.location": "ca.pem"}, "SSL"),
        ({"sasl.mechanisms": "PLAIN", "security.protocol": "sasl_plaintext"}, "sasl_plaintext"),
    ],
)
def test_security_properties_enable_their_protocol(properties, expected):
    settings = Settings.from_mapping({"brokers": "b:1", "kafka": properties})
    assert build_connection_properties(settings)["security.protocol"] == expected


def test_a_secret_file_can_have_a_byte_order_mark_and_a_line_ending(tmp_path):
    (path := tmp_path / "password").write_bytes("\ufeffp\xe4ss word \r\n".encode())
    settings = Settings.from_mapping(LOGIN | {"sasl_password": None, "sasl_password_file": path})
    assert build_connection_properties(settings)["sasl.password"] == "p\xe4ss word"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"brokers": None}, "no Kafka broker is set"),
        ({"sasl_username": "u"}, "logging in takes"),
        (LOGIN | {"sasl_password": None, "sasl_password_file": "nowhere"}, "cannot read nowhere"),
        (LOGIN | {"sasl_mechanism": "OAUTHBEARER"}, "OAUTHBEARER needs sasl_token_url"),
        (LOGIN | {"sasl_mechanism": "AWS_MSK_IAM"}, "not sasl_username"),
        (LOGIN | {"kafka": {"security.protocol": "SSL"}}, "would ignore the SASL settings"),
        ({"group": "a b"}, "bad setting 'group'"),
        ({"kafka": {"enable.auto.commit": True}}, "cannot be set"),
        ({"kafka": {"no.such": 1}}, "No such configuration property"),
        ({"topics": {"t": {"group": "g"}}}, "holds for the whole service"),
        ({"topics": {"t": {"alpah": 0.1}}}, "did you mean 'alpha'"),
        ({"topics": {"t": {"metrics": {"key": "host"}}}}, "a name with dots needs quotes"),
    ],
)
def test_an_invalid_setting_is_named_in_the_error(settings, message):
    with pytest.raises(SettingsError, match=message):
        ClientFactory(Settings.from_mapping({"brokers": "b:1"} | settings).get_topic_settings("t")).create_admin()


def test_workers_on_one_host_get_different_ids_and_a_successor_gets_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with acquire_worker_id("g") as first:
        with acquire_worker_id("g") as second:
            assert first != second
        with acquire_worker_id("g") as successor:
            assert successor == second
