"""The shape of every stored record, and whether today's code can read what an earlier shape wrote.

`python -m tests.memory.store.schemas` adds new buckets and fields to the snapshot, before a release.
"""

import importlib
import json
import pkgutil
import sys
from pathlib import Path

import bots
import memory
from memory.store import FORMAT_VERSION, Bucket

SNAPSHOT = Path(__file__).parents[2] / "fixtures" / "schemas.json"
REQUIRED = "required"


def modules():
    for package in (bots, memory):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith("__main__"):
                yield importlib.import_module(found.name)


def buckets():
    """By name. A bucket is a constant of some module."""
    values = (value for module in modules() for value in vars(module).values())
    return {value.name: value for value in values if isinstance(value, Bucket)}


def shape(bucket):
    """What each path in a record may hold, as in {"$.said[].at": "number|required"}."""
    root, found = bucket.codec.json_schema(), {}

    def walk(schema, path, inside):
        kinds = found.setdefault(path, set())
        if reference := schema.get("$ref"):
            if reference in inside:
                kinds.add("object")
            else:
                walk(root["$defs"][reference.rpartition("/")[2]], path, {*inside, reference})
        elif choices := schema.get("anyOf") or schema.get("oneOf"):
            for choice in choices:
                walk(choice, path, inside)
        elif "enum" in schema or "const" in schema:
            kinds.update(map(json.dumps, schema.get("enum") or [schema["const"]]))
        else:
            kinds.add(schema.get("format") or schema.get("type", "any"))
            parts = {f"{path}.{name}": part for name, part in schema.get("properties", {}).items()}
            parts |= {f"{path}[{n}]": part for n, part in enumerate(schema.get("prefixItems", ()))}
            parts |= {f"{path}[]": schema.get("items"), f"{path}.*": schema.get("additionalProperties")}
            for name, part in parts.items():
                if isinstance(part, dict):
                    walk(part, name, inside)
            required = [f"{path}.{name}" for name in schema.get("required", ())]
            for name in required + [f"{path}[{n}]" for n in range(schema.get("minItems", 0))]:
                found.setdefault(name, set()).add(REQUIRED)

    walk(root, "$", set())
    return {path: "|".join(sorted(kinds)) for path, kinds in found.items()}


def shapes():
    return {name: shape(bucket) for name, bucket in sorted(buckets().items())}


def breaks(old, new):
    """Why a record of the old shape may not open whole in the new one."""
    for path, was in old.items():
        if path not in new:
            yield f"{path} is gone"
        elif not all(_fits(kind, new[path].split("|")) for kind in was.split("|")):
            yield f"{path} was {was}, and is {new[path]}"
    for path, kinds in new.items():
        parent = path[: max(path.rfind("."), path.rfind("["))]
        if REQUIRED in kinds.split("|") and parent in old and REQUIRED not in old.get(path, "").split("|"):
            yield f"{path} needs a default"


def _fits(kind, allowed):
    wider = "number" if kind == "integer" else "string" if kind.startswith('"') else kind
    return kind == REQUIRED or not {kind, wider, "any"}.isdisjoint(allowed)


def unmigrated(snapshot, today, migrations):
    migrated = {name for step in migrations if step.format > snapshot["format"] for name in step.buckets}
    return [
        f"{name}: {problem}"
        for name, old in snapshot["buckets"].items()
        if name not in migrated
        for problem in (breaks(old, today[name]) if name in today else ["the bucket is gone"])
    ]


def save():
    SNAPSHOT.write_text(json.dumps({"format": FORMAT_VERSION, "buckets": shapes()}, indent=1) + "\n")


if __name__ == "__main__":
    from memory.store.migrations import MIGRATIONS

    if problems := unmigrated(json.loads(SNAPSHOT.read_text()), shapes(), MIGRATIONS):
        sys.exit(
            "\n".join(["Not saved. Undo these, or add a step to memory/store/migrations.py:", *problems])
        )
    save()
