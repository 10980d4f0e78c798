"""Renders a page as HTML. The templates escape all input text, and a Content Security Policy blocks other scripts."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from windthrow.inputs.text import escape_unprintable, truncate_text
from windthrow.outputs import formatting
from windthrow.web.view_models import Page

_SCRIPTS = ("plotly.min.js", "charts.js", "page.js")
ASSET_TYPES = dict.fromkeys(_SCRIPTS, "text/javascript") | {"page.css": "text/css"}
_MAX_TEXT_LENGTH = 400  # a key or a category may be a megabyte long


def render_page(page: Page) -> str:
    """A live page loads its assets from its server; a report embeds them."""
    hashes = " ".join(f"'sha256-{b64encode(_hash_asset(name)).decode()}'" for name in _SCRIPTS)
    script_sources, origin = ("'self'", "'self'") if page.is_live else (hashes, "'none'")
    policy = (  # Plotly sets styles inline
        f"default-src 'none'; script-src {script_sources}; style-src 'self' 'unsafe-inline'; img-src data:; "
        f"connect-src {origin}; form-action {origin}; base-uri 'none'"
    )
    return _load_template().render(page=page, policy=policy)


@cache
def read_asset(name: str) -> bytes:
    directory = files("plotly") / "package_data" if name == "plotly.min.js" else files(__package__) / "static"
    return (directory / name).read_text(encoding="utf-8").encode()


@cache
def _hash_asset(name: str) -> bytes:
    return sha256(read_asset(name)).digest()


@cache
def _load_template() -> Template:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.filters |= {
        "format_text": lambda text: escape_unprintable(truncate_text(text, _MAX_TEXT_LENGTH)),
        "format_integer": "{:,.0f}".format,
        "encode_chart": lambda chart: Markup(msgspec.json.encode(chart).decode().replace("<", "\\u003c")),
    }
    environment.globals |= {
        "formatting": formatting,
        "scripts": _SCRIPTS,
        "embed_asset": lambda name: Markup(read_asset(name).decode()),
        "get_asset_url": lambda name: f"assets/{name}?{_hash_asset(name).hex()[:12]}",
    }
    return environment.get_template("page.html")
