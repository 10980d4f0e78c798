import subprocess
import sys

from tests.support.live_messages import SPECIAL_KEYS, generate_noise, generate_spikes
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id


def test_tail_prints_outputs_as_plain_lines_and_follows_the_topics(bootstrap, topics):
    topic = topics.create_topic()
    command = [sys.executable, "-m", "windthrow", "tail", "--brokers", bootstrap, "--input", topic]
    with WorkerProcess(bootstrap, topic) as worker:
        topics.send_messages(topic, generate_noise([*SPECIAL_KEYS, "normal"], 400) + generate_spikes(*SPECIAL_KEYS))
        wait_until(lambda: worker.get_metric("windthrow_alerts_total") == 3)
        topics.send_messages(f"{topic}.alerts", [(None, "not an alert")])
        result = subprocess.run([*command, "--no-follow"], capture_output=True, text=True, timeout=120)
        lines = result.stdout.splitlines()
        assert [line.split()[2] for line in lines] == ["OPENED", "alert"] * 3
        assert f"[{get_group_id(topic)}] <script>alert(1)</script>  cpu is 950, expected 40" in lines[1]
        assert "'key'\\nwith a second line" in lines[3]
        assert "\\x1b[2J[bold]" in lines[5]
        assert (result.returncode, "is no output of Windthrow" in result.stderr) == (0, True)

        with subprocess.Popen([*command, "-n", "1", "--no-alerts"], stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout.readline() == lines[4] + "\n"
                topics.send_messages(topic, generate_noise(SPECIAL_KEYS[:1], 100, 1))
                assert process.stdout.readline().endswith("</script>  recovered, after 1 alert\n")
            finally:
                process.terminate()
        assert process.returncode == 0
