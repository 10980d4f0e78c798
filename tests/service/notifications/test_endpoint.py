import logging
import re
import ssl
import subprocess

import pytest
import trustme

from tests.service.notifications.factories import create_incident, create_notifier
from tests.support.broker import find_free_ports
from tests.support.http_receiver import HttpReceiver
from tests.support.monitoring_stack import ROOT, require_program
from tests.support.topics import wait_until
from windthrow.errors import SettingsError
from windthrow.service.notifications.endpoint import DeliveryError, Endpoint
from windthrow.service.notifications.notifier import run_notifiers
from windthrow.service.notifications.receivers import create_receivers
from windthrow.settings.loading import Settings


def test_a_redirect_is_a_delivery_error(receiver):
    receiver.status = 302
    with pytest.raises(DeliveryError, match="302"):
        Endpoint(receiver.url).post_json(b"[]")


def test_passwords_and_tokens_are_sent_but_never_logged(receiver, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    (token_file := tmp_path / "token_file").write_text("first\n")
    create_notifier(alertmanager=receiver.url.replace("//", "//ann:p%40ss@") + "/prefix/").receiver.endpoint.post_json(
        b"[]"
    )
    endpoint = create_notifier(webhook=receiver.url, webhook_token_file=token_file).receiver.endpoint
    token_file.write_text("rotated")
    endpoint.post_json(b"[]")
    assert [(path, headers["Authorization"]) for path, headers in receiver.paths_and_headers] == [
        ("/prefix/api/v2/alerts", "Basic YW5uOnBAc3M="),
        ("/", "Bearer rotated"),
    ]
    (url_file := tmp_path / "url").write_text(f"http://ann:s3cret@127.0.0.1:{find_free_ports(1)[0]}/s3cret?s3cret\n")
    with run_notifiers([notifier := create_notifier(webhook_file=url_file)]):
        notifier.update_incident(create_incident("a"), True)
        wait_until(lambda: notifier.last_error)
    assert "refused" in caplog.text
    assert "s3cret" not in caplog.text and "prefix" not in caplog.text


def test_certificates_are_checked(tmp_path):
    authority, tls_context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls_context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HttpReceiver(tls_context) as receiver:
        with pytest.raises(DeliveryError, match="CERTIFICATE_VERIFY_FAILED"):
            Endpoint(receiver.url).post_json(b"[1]")
        Endpoint(receiver.url, ca_file=tmp_path / "ca.pem").post_json(b"[2]")
        assert receiver.bodies == [[2]]


def create_certificates(directory, script):
    require_program("openssl")
    subprocess.run(["sh", "-ec", script.replace("DNS:hooks.example.com", "IP:127.0.0.1")], cwd=directory, check=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(directory / "server.pem", directory / "server.key")
    return context


def test_the_documented_certificates_work_and_a_missing_extension_is_named(tmp_path):
    script = re.search(r"```sh\n(openssl .*?)```", (ROOT / "docs/security.md").read_text(), re.DOTALL)[1]
    with HttpReceiver(create_certificates(tmp_path, script)) as receiver:
        Endpoint(receiver.url, ca_file=tmp_path / "ca.pem").post_json(b"[1]")
        assert receiver.bodies == [[1]]
    with (
        HttpReceiver(create_certificates(tmp_path, re.sub(r"-addext keyUsage=\S+", "", script))) as receiver,
        pytest.raises(DeliveryError, match="the CA certificate lacks the extension keyUsage"),
    ):
        Endpoint(receiver.url, ca_file=tmp_path / "ca.pem").post_json(b"[2]")


@pytest.mark.parametrize(
    "overrides",
    [
        {"webhook": "localhost:9000/s3cret"},
        {"webhook": "http://ann:s3cret/x@localhost"},
        {"alertmanager": "http://localhost/s3cret s3cret"},
        {"webhook_file": "missing"},
        {"feed_labels": {"key": "s3cret"}},
    ],
)
def test_invalid_settings_are_rejected_without_quoting_their_values(overrides):
    with pytest.raises(SettingsError) as error:
        list(create_receivers(Settings.from_mapping(overrides)))
    assert "s3cret" not in str(error.value)
