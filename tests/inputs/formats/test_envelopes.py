"""Connect, Debezium and Metricbeat: JSON records within an envelope."""

from pathlib import Path

from tests.inputs.helpers import (
    create_decoder,
    decode_messages,
    get_fields,
    get_rows,
    make_counter_cell,
    make_text_cell,
    make_utc_time,
)

# Output of Debezium 3.7.1 and Connect's JsonConverter for a PostgreSQL table: a snapshot row, an insert, an update,
# a delete and its tombstone. The amounts were 19.99, -250.05 and 21.5, and the weights 1.5 and 0.125.
CAPTURED_DIRECTORY = Path(__file__).parent / "captured"
CHANGE_EVENTS = [line or None for line in (CAPTURED_DIRECTORY / "debezium.jsonl").read_bytes().splitlines()]
PRIMARY_KEY = (CAPTURED_DIRECTORY / "debezium_key.json").read_bytes().strip()


def test_debezium_table_is_a_series_of_rows_after_each_change():
    decoder = create_decoder(format="debezium")
    for _ in range(2):
        decoded = decode_messages(*CHANGE_EVENTS, decoder=decoder)
        assert get_fields(decoded) == [
            {"id": 1, "region": make_text_cell("north"), "amount": 19.99, "weight": 1.5, "paid": 1},
            {"id": 2, "region": make_text_cell("south"), "amount": -250.05, "weight": 0.125, "paid": 0},
            {"id": 1, "region": make_text_cell("north"), "amount": 21.5, "weight": 1.5, "paid": 1},
        ]
        assert (set(decoded.batch.keys), decoded.skipped_count) == ({"shop.public.orders"}, 2)
        assert decoded.batch.times[2] == decoded.get_record(2)["source"]["ts_ms"] * 1000
        assert decoded.get_field_value(1, "region") == "south"


def test_debezium_column_can_be_the_key_or_the_time():
    decoded = decode_messages(CHANGE_EVENTS[0], format="debezium", key="region", time="placed_at")
    assert get_rows(decoded)[0][:2] == ("north", make_utc_time(2024, 3, 2, 15, 4, 5))


def test_debezium_event_without_schema_is_decoded():
    assert get_fields(
        decode_messages({"op": "c", "after": {"x": 1}}, {"op": "c", "after": '{"x": 2}'}, format="debezium")
    ) == [
        {"x": 1},
        {"x": 2},
    ]
    assert "format connect" in decode_messages({"x": 1}, format="debezium").rejected[0][1]


def test_connect_unwraps_values_and_keys():
    messages = [{"schema": None, "payload": {"x": 1}}, {"payload": {"x": 2}, "schema": {}}, {"x": 3}]
    decoded = decode_messages(
        *messages, {"schema": None, "payload": None}, keys=[PRIMARY_KEY, b'"a"', b"b", b""], format="connect"
    )
    assert get_rows(decoded) == [("1", None, {"x": 1}), ("a", None, {"x": 2}), ("b", None, {"x": 3})]


def test_connect_decimals_are_numbers():
    assert get_fields(decode_messages(CHANGE_EVENTS[1], format="connect"))[0]["after.amount"] == -250.05


def build_metricbeat_event(name, values, **extra_fields):
    return {
        "@timestamp": "2024-03-02T15:04:05.000Z",
        "@metadata": {"beat": "metricbeat"},
        "event": {"dataset": f"system.{name}", "duration": 115_000},
        "metricset": {"name": name, "period": 10_000},
        "host": {"hostname": "web", "ip": ["10.0.0.1"]},
        "system": {name: values},
    } | extra_fields


def test_metricbeat_key_is_the_data_set_and_its_dimensions():
    events = [
        build_metricbeat_event("cpu", {"user": {"pct": 0.1, "ticks": 50}}),
        build_metricbeat_event("network", {"name": "eth0", "in": {"bytes": 7}}),
        build_metricbeat_event("filesystem", {"mount_point": "/", "used": {"pct": 0.4}}),
        build_metricbeat_event("process", {"memory": {"size": 9}}, process={"name": "java", "pid": 12}),
        build_metricbeat_event("cpu", {}, error={"message": "timeout"}),
    ]
    decoder = create_decoder(format="metricbeat")
    for _ in range(2):
        decoded = decode_messages(*events, decoder=decoder)
        assert [row[0] for row in get_rows(decoded)] == [
            'system.cpu{host="web"}',
            'system.network{host="web",name="eth0"}',
            'system.filesystem{host="web",mount_point="/"}',
            'system.process{host="web",process.name="java",process.pid="12"}',
        ]
        cpu = {"system.cpu.user.pct": 0.1, "system.cpu.user.ticks": make_counter_cell(50)}
        assert get_rows(decoded)[0][1:] == (make_utc_time(2024, 3, 2, 15, 4, 5), cpu)
        assert get_fields(decoded)[1] == {"system.network.in.bytes": make_counter_cell(7)}
        assert (decoded.skipped_count, decoded.get_record(3)) == (1, events[3])


def test_metricbeat_record_without_dataset_is_rejected():
    assert "event.dataset" in decode_messages({"x": 1}, format="metricbeat").rejected[0][1]
