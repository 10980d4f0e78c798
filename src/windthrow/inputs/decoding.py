"""Creates the decoder for the setting `format`."""

from pkgutil import resolve_name

from windthrow.errors import SettingsError
from windthrow.inputs.formats.base import Decoder
from windthrow.settings.inputs import Format, InputSettings

# Imported on use, since some formats need optional dependencies.
_DECODER_PATHS: dict[Format, str] = {
    "json": "plain_json:PlainJsonDecoder",
    "telegraf": "metrics.telegraf:TelegrafDecoder",
    "influx": "metrics.influx:InfluxDecoder",
    "prometheus": "metrics.prometheus:PrometheusDecoder",
    "otlp": "metrics.otlp:OtlpDecoder",
    "connect": "connect:ConnectDecoder",
    "debezium": "debezium:DebeziumDecoder",
    "metricbeat": "metrics.metricbeat:MetricbeatDecoder",
    "schema-registry": "registry.decoder:RegistryDecoder",
}


def make_decoder(settings: InputSettings, topic: str | None = None) -> Decoder:
    """`topic` is the source of the messages. A Schema Registry uses it to resolve the context of a schema id."""
    try:
        return resolve_name(f"windthrow.inputs.formats.{_DECODER_PATHS[settings.format]}")(settings, topic)
    except ImportError as error:
        extra = "schema-registry" if settings.schema_registry else settings.format
        hint = f"install windthrow with its extra [{extra}]"
        raise SettingsError(f"the format {settings.format} needs the module {error.name}; {hint}") from None
