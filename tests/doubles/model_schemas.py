"""What strict providers refuse in a tool's JSON Schema."""

TYPES = {"array", "boolean", "integer", "null", "number", "object", "string"}


def schema_problem(schema):
    if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        return "schema must have type 'object' and no 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level"
    if "properties" not in schema:
        return "object schema missing properties"
    return next(_problems(schema), None)


def _problems(schema):
    if not isinstance(schema, dict):
        yield f"{schema!r} is not of type 'object'"
        return
    types = schema.get("type", [])
    types = set(types if isinstance(types, list) else [types])
    if types - TYPES:
        yield f"{schema['type']!r} is not valid under any of the given schemas"
    if "array" in types and "items" not in schema:
        yield "array schema missing items"
    for keyword, kind in (("required", list), ("description", str), ("properties", dict)):
        if not isinstance(schema.get(keyword, kind()), kind):
            yield f"{schema[keyword]!r} is not a valid '{keyword}'"
            return
    children = [each for name in ("properties", "$defs") for each in schema.get(name, {}).values()]
    children += [each for name in ("anyOf", "oneOf", "allOf") for each in schema.get(name, ())]
    children += [schema["items"]] if "items" in schema else []
    children += [each for each in [schema.get("additionalProperties")] if isinstance(each, dict)]
    for child in children:
        yield from _problems(child)
