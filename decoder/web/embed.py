"""Writes the C source of the table in assets.h: embed.py OUTPUT FILE..."""
import sys
from pathlib import Path

TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def source(files: list[Path]) -> str:
    lines = ['#include "decoder/web/assets.h"']
    for number, file in enumerate(files):
        lines.append(f"static const unsigned char file{number}[] = {{{','.join(map(str, file.read_bytes()))}}};")
    lines.append("const struct web_asset web_assets[] = {")
    for number, file in enumerate(files):
        path = "/" if file.name == "index.html" else f"/console/{file.name}"
        lines.append(f'    {{"{path}", "{TYPES[file.suffix]}", file{number}, sizeof file{number}}},')
    return "\n".join([*lines, "    {0},", "};", ""])


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(source([Path(name) for name in sys.argv[2:]]))
