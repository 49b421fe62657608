"""Self-contained HTML pages, in which every value is escaped."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from cnnlab import __version__

TEMPLATES = Path(__file__).with_name("templates")


def render_page(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(values).encode(errors="replace")


def points(value: float) -> str:
    return f"{round(value, 2):g}"


def counted(number: float, noun: str) -> str:
    return f"{points(number)} {noun}{'' if number == 1 else 's'}"


def spans(text: str) -> list[str]:
    """Prose and `code` by turns, prose first."""
    return re.split(r"`([^`\n]+)`", text)


def topic(section: str) -> str:
    """A notebook's heading without its "(10 points)"."""
    return re.sub(r" \([^()]*points?\)$", "", section)


def _script_hash(template: str) -> str:
    """By which a page's Content-Security-Policy allows this script and no other."""
    return "sha256-" + base64.b64encode(hashlib.sha256(render_page(template)).digest()).decode()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": __version__, "script_hash": _script_hash}
    environment.filters |= {
        "points": points,
        "counted": counted,
        "spans": spans,
        "percent": "{:.2%}".format,
        "thousands": "{:,}".format,
    }
    return environment
