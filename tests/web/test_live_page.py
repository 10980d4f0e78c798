"""The live page of a real worker, in a real browser."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.live_messages import ESCAPED_KEYS, SPECIAL_KEYS, generate_noise, generate_spikes
from tests.support.topics import TopicManager, wait_until
from tests.support.workers import WorkerProcess


def get_page_url(worker):
    return worker.wait_for_log(r"http://127\S+")[0]


def get_plot_traces(tab):
    """The first chart's traces: alert lines, band, values and markers."""
    tab.wait_for_selector(".panel .plot .js-line", state="attached")
    return tab.locator(".panel .plot").first.evaluate("plot => plot.data")


@pytest.fixture(scope="module")
def module_topics(bootstrap):
    with TopicManager(bootstrap) as manager:
        yield manager


@pytest.fixture(scope="module")
def service(bootstrap, module_topics):
    topic, keys = module_topics.create_topic(partition_count=2), [*SPECIAL_KEYS, "normal", "resolved", "later"]
    spikes = generate_spikes(*SPECIAL_KEYS)
    special_field = [
        ("special-field", {SPECIAL_KEYS[0]: record["cpu"]}, timestamp)
        for _, record, timestamp in generate_noise([0], 300) + generate_spikes(0)
    ]
    messages = (
        generate_noise(keys, 400, age=2)
        + generate_spikes("resolved", age=2)
        + generate_noise(keys, 100, 1)
        + spikes
        + generate_noise(["warming"], 10)
    )
    module_topics.send_messages(topic, messages + special_field)
    with WorkerProcess(bootstrap, topic) as worker:
        wait_until(
            lambda: worker.get_metric("windthrow_keys") == 8 and worker.get_metric("windthrow_alerts_total") == 5, 180
        )
        yield SimpleNamespace(topic=topic, worker=worker, url=get_page_url(worker), spiked_at=spikes[0][2])


def test_special_keys_are_escaped_and_link_to_their_series(service, tab):
    for escaped_key in ESCAPED_KEYS:
        tab.goto(service.url)
        tab.locator("#open").get_by_role("link", name=escaped_key).click()
        expect(tab.locator(".panel h2 .key")).to_have_text(escaped_key)
        assert get_plot_traces(tab)[3]["y"] == [950]
        assert tab.locator("img").count() == 0
    tab.get_by_label("Find a key").fill(SPECIAL_KEYS[2][:20])
    tab.keyboard.press("Enter")
    expect(tab.locator("#keys .key")).to_have_text([ESCAPED_KEYS[2]])
    tab.goto(f"{service.url}/?key=special-field")
    expect(tab.locator(".evidence .key")).to_have_text(SPECIAL_KEYS[0])


def test_an_alert_is_explained_and_marked_against_its_band(service, tab):
    tab.goto(service.url)
    expect(tab.locator("#resolved .key")).to_have_text(["resolved"])
    tab.locator("#open").get_by_role("link", name=ESCAPED_KEYS[0]).click()
    cells = tab.locator(".evidence td").all_inner_texts()
    assert cells[:2] == ["cpu", "950"]
    assert [round(float(bound)) for bound in cells[2].split(" to ")] == [40, 50]
    _, band, line, markers = get_plot_traces(tab)
    assert 35 < min(filter(None, band["y"])) < max(filter(None, band["y"])) < 55
    assert len(line["y"]) > 450
    assert markers["x"] == [
        datetime.fromtimestamp(service.spiked_at / 1000, UTC).isoformat(timespec="milliseconds")[:-6]
    ]
    expect(tab.locator("#calibration")).to_contain_text(service.topic)


def test_the_page_explains_a_warming_or_unknown_key(service, tab):
    tab.goto(f"{service.url}/?key=unknown")
    expect(tab.get_by_role("alert")).to_contain_text("another worker holds this key")
    tab.goto(f"{service.url}/?key=warming")
    expect(tab.locator(".diagnosis")).to_contain_text("has had 10 of the 64 records")


def test_the_page_refreshes_and_keeps_the_zoom(service, topics, tab):
    tab.goto(f"{service.url}/?key=later")
    get_plot_traces(tab)
    plot = tab.locator(".panel .plot").first
    full_range, box = plot.evaluate("plot => plot.layout.xaxis.range"), plot.bounding_box()
    tab.mouse.move(box["x"] + 200, box["y"] + 80)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 500, box["y"] + 80, steps=5)
    tab.mouse.up()
    zoomed_range = wait_until(lambda: (now := plot.evaluate("plot => plot.layout.xaxis.range")) != full_range and now)
    topics.send_messages(service.topic, generate_spikes("later"))
    expect(tab.locator("#open")).to_contain_text("later")
    wait_until(lambda: get_plot_traces(tab)[3]["y"] == [950])
    assert plot.evaluate("plot => plot.layout.xaxis.range") == zoomed_range
    tab.mouse.dblclick(box["x"] + 300, plot.bounding_box()["y"] + 80)
    expect(plot.locator(".point")).to_be_visible()


def test_the_page_stays_small_and_searchable_with_100_000_keys(bootstrap, topics, tab):
    topic, now = topics.create_topic(partition_count=2), int(time.time() * 1000)
    sensor_messages = [(f"sensor-{index}", {"cpu": 1}, now) for index in range(100_000)]
    topics.send_messages(topic, generate_noise(["warm"], 300) + generate_spikes("warm") + sensor_messages)
    with WorkerProcess(bootstrap, topic, max_keys=100_000, page_history_mb=1) as worker:
        wait_until(
            lambda: worker.get_metric("windthrow_keys") == 100_001 and worker.get_metric("windthrow_alerts_total"), 180
        )
        assert len(worker.get_page("/metrics")[1]) < 10_000
        assert len(worker.get_page("/")[1]) < 100_000
        tab.goto(get_page_url(worker))
        expect(tab.locator("#keys")).to_contain_text("Showing 50 of 100,001")
        # The other keys' records have evicted its history.
        expect(tab.locator(".diagnosis")).to_contain_text("in its model's window")
        assert get_plot_traces(tab)[3]["y"] == [950]
        tab.get_by_label("Find a key").fill("SENSOR-9999")
        tab.keyboard.press("Enter")
        expect(tab.locator("#keys .key")).to_have_count(11)
        expect(tab.locator(".panel h2 .key")).to_have_text("sensor-9999")
        tab.locator("#refresh-toggle").click()  # stop refreshing before the worker exits
