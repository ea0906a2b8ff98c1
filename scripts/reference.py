#!/usr/bin/env python3
"""Writes config/action.yaml and the table in docs/parameters.md from the settings. A test checks that they agree."""

import json
import textwrap
from pathlib import Path

from pst_perception.stream.settings import ActionNodeSettings, valid_values

ROOT = Path(__file__).resolve().parents[1]
TABLE = "| Parameter | Default | Valid | Meaning |\n|---|---|---|---|\n"


def render() -> dict[Path, str]:
    config, table = (
        "# The action node's defaults. Copy this file, change it, and launch with params_file:=.\n",
        TABLE,
    )
    config += "/**:\n  ros__parameters:\n"
    for name, field in ActionNodeSettings.model_fields.items():
        default, valid = json.dumps(field.default), valid_values(field)
        text = f"{field.description}{' Can change at run time.' * (name in ActionNodeSettings.LIVE)}"
        comment = textwrap.fill(
            text + f" ({valid})" * bool(valid), 110, initial_indent="    # ", subsequent_indent="    # "
        )
        config += f"{comment}\n    {name}: {default}\n"
        table += f"| `{name}` | `{default}` | {valid} | {text} |\n"
    page = ROOT / "docs/parameters.md"
    return {
        ROOT / "config/action.yaml": config,
        page: page.read_text(encoding="utf-8").partition(TABLE)[0] + table,
    }


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text, encoding="utf-8")
