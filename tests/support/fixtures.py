"""A pytest plug-in: the shared broker, and the rule that in CI nothing may be skipped."""

import os

import pytest

from tests.support.broker import JavaCluster, NoBrokerError, fetch_libraries, start_broker
from tests.support.topics import TopicManager


@pytest.fixture(scope="session")
def bootstrap():
    """The address of one real broker that all tests share."""
    try:
        with start_broker() as address:
            yield address
    except NoBrokerError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def cluster_factory():
    """Creates a cluster that a test can configure or stop. Use it as a context manager."""
    try:
        fetch_libraries()
    except NoBrokerError:
        pytest.skip("this test runs its own brokers, which needs Java 25 and Maven")
    return JavaCluster


@pytest.fixture
def topics(bootstrap):
    with TopicManager(bootstrap) as manager:
        yield manager


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"bootstrap", "cluster_factory"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.kafka)


def _fail_if_skipped_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skips. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))
