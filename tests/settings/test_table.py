from scripts.settings_table import PAGE, render_page


def test_settings_page_matches_the_model():
    assert PAGE.read_text(encoding="utf-8") == render_page(), "run: python -m scripts.settings_table"
