#!/usr/bin/env python3
"""Writes the nodes' defaults in config/ and the tables in docs/parameters.md. A test checks that they are current."""

import json
import textwrap
from pathlib import Path

from pst_perception.stream.settings import NODE_SETTINGS, valid_values

ROOT = Path(__file__).resolve().parents[1]
START = "## All nodes\n"
HEADER = "\n| Parameter | Default | Valid | Meaning |\n|---|---|---|---|\n"


def render() -> dict[Path, str]:
    files, rows = {}, {}
    for task, schema in NODE_SETTINGS.items():
        config = f"# The {task} node's defaults. Copy this file, change it, and launch with params_file:=.\n"
        config, rows[task] = config + "/**:\n  ros__parameters:\n", []
        for name, field in schema.model_fields.items():
            default, valid = json.dumps(field.default), valid_values(field)
            text = f"{field.description}{' Can change at run time.' * (name in schema.LIVE)}"
            config += textwrap.indent(textwrap.fill(text + f" ({valid})" * bool(valid), 104), "    # ")
            config += f"\n    {name}: {default}\n"
            rows[task].append(f"| `{name}` | `{default}` | {valid} | {text} |\n")
        files[ROOT / f"config/{task}.yaml"] = config
    shared = [row for row in rows["action"] if all(row in own for own in rows.values())]
    page = ROOT / "docs/parameters.md"
    text = page.read_text(encoding="utf-8").partition(START)[0] + START + HEADER + "".join(shared)
    for task, own in rows.items():
        text += f"\n## The {task} node\n{HEADER}" + "".join(row for row in own if row not in shared)
    return files | {page: text}


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text, encoding="utf-8")
