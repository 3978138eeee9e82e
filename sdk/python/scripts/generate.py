"""Writes types.py from the OpenAPI file, and the synchronous client from the asynchronous one.

With --check it writes nothing, and fails if a file is not current.
"""

import json
import keyword
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

PACKAGE = Path(__file__).resolve().parent.parent / "src" / "lullwake"
OPENAPI = PACKAGE.parents[3] / "api" / "openapi.json"
HAND_WRITTEN = {"__init__.py", "runtime.py"}

ANSWERS = [
    "AuditEntry",
    "FileChange",
    "History",
    "Link",
    "LinkInfo",
    "Result",
    "Sample",
    "Snapshot",
    "Status",
    "Token",
    "Usage",
]
RENAMED = {"Result": "ResultData", "Resources": "GrantedResources"}
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}

SYNCHRONOUS = [
    (r"\basync (def|for|with)\b", r"\1"),
    (r"\bawait ", ""),
    (r"\bAsync(?=[A-Z])", ""),
    (r"\b__a(enter|exit|iter)__\b", r"__\1__"),
    (r"\ba(close|closing|iter_bytes|next|read)\b", r"\1"),
    (r"\basync(contextmanager)\b", r"\1"),
]


def synchronous(source: str) -> str:
    """Return asynchronous code without its waiting."""
    for pattern, replacement in SYNCHRONOUS:
        source = re.sub(pattern, replacement, source)
    return source


class Types:
    """Makes dataclasses of what the server sends, and TypedDicts of what it takes."""

    def __init__(self, schemas: dict[str, Schema]) -> None:
        self.schemas = schemas
        self.classes: dict[str, str] = {}

    def resolve(self, schema: Schema, name: str) -> tuple[Schema, str]:
        """Follow references, the last of which names the type."""
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return self.resolve(self.schemas[name], name)
        if "allOf" in schema and schema.get("type") in (None, "object"):
            return self.resolve(schema["allOf"][0], name)
        return schema, name

    def answer(self, schema: Schema, name: str, value: str) -> tuple[str, str]:
        """Return the annotation of a JSON value, and the expression that converts it."""
        schema, name = self.resolve(schema, name)
        if "properties" in schema:
            name = RENAMED.get(name, name)
            self.add_dataclass(schema, name)
            return name, f"{name}.from_json({value})"
        if "items" in schema:
            item, converted = self.answer(schema["items"], name, "item")
            same = converted == "item"
            return f"list[{item}]", value if same else f"[{converted} for item in {value}]"
        if schema.get("format") == "date-time":
            return "datetime", f"datetime.fromisoformat({value})"
        return plain(schema), value

    def add_dataclass(self, schema: Schema, name: str) -> None:
        """Define a class whose from_json ignores the fields of later releases."""
        lines, arguments = [], []
        for key, field in schema["properties"].items():
            value, attribute = f'data["{key}"]', re.sub(r"(?=[A-Z])", "_", key).lower()
            attribute += "_" * keyword.iskeyword(attribute)
            annotation, converted = self.answer(field, name + key[0].upper() + key[1:], value)
            if key not in schema.get("required", []):
                annotation += " = None" if annotation == "Any" else " | None = None"
                present = f'data.get("{key}")'
                same = converted == value
                converted = present if same else f"None if {present} is None else {converted}"
            if attribute == "token":
                annotation += " = field(repr=False)"
            lines += [f"    {attribute}: {annotation}", *docstring(field)]
            arguments.append(f"{attribute}={converted},")
        self.classes[name] = "\n".join(
            [
                "@dataclass(frozen=True, kw_only=True, slots=True)",
                f"class {name}:",
                *docstring(schema),
                *lines,
                "    @classmethod",
                "    def from_json(cls, data: Mapping[str, Any]) -> Self:",
                f"        return cls({''.join(arguments)})",
            ]
        )

    def add_typed_dict(self, schema: Schema, name: str) -> None:
        """Define an object that is sent as it is, and so has the server's spelling."""
        lines = [f"class {name}(TypedDict):", *docstring(schema)]
        for key, field in schema["properties"].items():
            annotation = plain(self.resolve(field, key)[0])
            if key not in schema.get("required", []):
                annotation = f"NotRequired[{annotation}]"
            lines += [f"    {key}: {annotation}", *docstring(field)]
        self.classes[name] = "\n".join(lines)


def plain(schema: Schema) -> str:
    """Return the annotation of a value that needs no conversion."""
    if "enum" in schema:
        return f"Literal{[value for value in schema['enum'] if value]}"
    if "anyOf" in schema:
        return plain(schema["anyOf"][-1])
    kinds = schema.get("type", [])
    kinds = [kinds] if isinstance(kinds, str) else kinds
    if "object" in kinds:
        values = schema.get("additionalProperties")
        return f"dict[str, {plain(values) if isinstance(values, dict) else 'Any'}]"
    return " | ".join(SCALARS[kind] for kind in kinds if kind != "null") or "Any"


def docstring(schema: Schema) -> list[str]:
    """Return the lines of a description."""
    if "description" not in schema:
        return []
    text = schema["description"].replace("\\", "\\\\").replace('"', "'")
    return textwrap.wrap(f'"""{text}"""', 100, initial_indent="    ", subsequent_indent="    ")


def types_module() -> str:
    """Return types.py."""
    schemas = json.loads(OPENAPI.read_bytes())["components"]["schemas"]
    types, opening = Types(schemas), schemas["SessionOpen"]["properties"]
    for name in ANSWERS:
        types.answer(schemas[name], name, "")
    types.add_typed_dict(schemas["Resources"], "Resources")
    types.add_typed_dict(schemas["TerminalSize"], "TerminalSize")
    types.add_typed_dict(opening["containerEnv"]["items"], "ContainerVariable")
    types.add_typed_dict(opening["volumes"]["items"], "Volume")
    head = '''"""The types of the HTTP API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NotRequired, Self, TypedDict
'''
    return "\n".join([head, *types.classes.values()])


def finished(path: Path, origin: str, source: str) -> str:
    """Mark a file as generated, and lay it out as the linter wants."""
    source = f"# Code generated by scripts/generate.py from {origin}. DO NOT EDIT.\n{source}"
    for step in (["check", "--select=I", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *step, "--quiet", f"--stdin-filename={path}"]
        source = subprocess.check_output(ruff, input=source, encoding="utf-8")
    return source


def main() -> None:
    """Write or check every generated file."""
    sources = {PACKAGE / "types.py": ("api/openapi.json", types_module())}
    for path in PACKAGE.glob("_async/*.py"):
        if path.name not in HAND_WRITTEN:
            source = synchronous(path.read_text("utf-8"))
            sources[PACKAGE / "_sync" / path.name] = (f"_async/{path.name}", source)
    wanted = {path: finished(path, *source) for path, source in sources.items()}
    there = {path for path in PACKAGE.glob("_sync/*.py") if path.name not in HAND_WRITTEN}
    for path in sorted(there | wanted.keys()):
        if wanted.get(path) == (path.read_text("utf-8") if path.exists() else None):
            continue
        if "--check" in sys.argv:
            sys.exit(f"{path} is not current: run make generate")
        elif path in wanted:
            path.write_text(wanted[path], "utf-8")
        else:
            path.unlink()


if __name__ == "__main__":
    main()
