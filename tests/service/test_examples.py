import subprocess
import sys
from pathlib import Path

from windthrow.settings.loading import load_settings

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_scripts_produce_records_and_read_their_alerts(bootstrap, topics):
    def run_script(*command):
        return subprocess.run(
            [sys.executable, *command, "--brokers", bootstrap], check=True, capture_output=True, text=True, timeout=600
        )

    topic = f"{topics.create_topic()}.readings"
    run_script(EXAMPLES / "feed.py", "--topic", topic)
    run_script("-m", "windthrow", "run", "--input", topic, "--group", topic, "--metrics-port", "0", "--until-caught-up")
    assert run_script(EXAMPLES / "read_alerts.py", "--topic", topic).stdout.count("'pump-2': 'temperature' is 8") == 3


def test_the_example_settings_name_the_topics_that_the_examples_feed():
    assert list(load_settings(EXAMPLES / "windthrow.toml", None).input_topics) == ["readings", "spares"]
    assert "feed.py --topic spares" in (EXAMPLES / "README.md").read_text()
