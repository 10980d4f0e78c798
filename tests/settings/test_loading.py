import pytest

from windthrow.errors import SettingsError
from windthrow.settings.loading import load_settings


@pytest.fixture
def write_config(tmp_path):
    def write_file(text, encoding="utf-8"):
        (tmp_path / "windthrow.toml").write_text(text, encoding=encoding)
        return tmp_path / "windthrow.toml"

    return write_file


def test_flags_override_variables_which_override_the_file(write_config, monkeypatch):
    monkeypatch.setenv("WINDTHROW_SEED", "2")
    monkeypatch.setenv("WINDTHROW_TIME", "variable")
    settings = load_settings(
        write_config('alpha = 0.01\nseed = 1\ntime = "file"\nkey = "k"'), time="flag", alpha=None, key=[]
    )
    assert (settings.alpha, settings.seed, settings.time, settings.key) == (0.01, 2, "flag", ("k",))


@pytest.mark.parametrize("text", ["a,b", "a, b", '["a", "b"]'])
def test_a_list_is_comma_separated_or_json(monkeypatch, text):
    monkeypatch.setenv("WINDTHROW_KEY", text)
    assert load_settings().key == ("a", "b")
    assert load_settings(ignore=["a,b", "c"]).ignore == ("a", "b", "c")


def test_a_byte_order_mark_is_allowed(write_config):
    assert load_settings(write_config("seed = 3", "utf-8-sig")).seed == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [("alhpa = 0.1", "did you mean 'alpha'"), ("alpha = 2", "bad setting 'alpha'"), ("alpha = ", "line 1|end of doc")],
)
def test_invalid_file_raises_one_settings_error(write_config, text, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(write_config(text))


def test_missing_file_error_names_the_path(tmp_path):
    with pytest.raises(SettingsError, match=r"absent\.toml"):
        load_settings(tmp_path / "absent.toml")


def test_misspelled_variable_warns_and_unrelated_ones_are_ignored(monkeypatch, caplog):
    monkeypatch.setenv("WINDTHROW_ALPAH", "0.1")
    monkeypatch.setenv("WINDTHROW_PORT_9464_TCP", "tcp://127.0.0.1:9464")
    load_settings()
    assert caplog.messages == ["WINDTHROW_ALPAH is not a setting (did you mean WINDTHROW_ALPHA?)"]
