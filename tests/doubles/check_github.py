"""Checks the double against api.github.com.json, from the npm package @octokit/openapi.

The file is too large to keep here, so this is no part of `make test`. To run it:
OPENAPI_OF_GITHUB=/path/to/api.github.com.json pytest tests/doubles/check_github.py
"""

import json
import os
from pathlib import Path

import aiohttp
import jsonschema
import pytest

from bots.features.search.sources.issues import Issue, Post, Project
from tests.doubles.github import ISSUE_PARAMETERS, PAGING, GitHubDouble

DESCRIPTION = os.environ["OPENAPI_OF_GITHUB"]


def resolved(node, description):
    while "$ref" in node:
        _, section, kind, name = node["$ref"].split("/")
        node = description[section][kind][name]
    return node


def assert_described(value, schema, description):
    """The double sends only some fields, but each of them must be as GitHub describes it."""
    schema = resolved(schema, description)
    if value is None:
        assert schema["nullable"]
    elif isinstance(value, dict):
        for name, field in value.items():
            assert_described(field, schema["properties"][name], description)
    elif isinstance(value, list):
        for each in value:
            assert_described(each, schema["items"], description)
    else:
        jsonschema.validate(value, schema)


@pytest.mark.parametrize(
    ("path", "parameters", "model"),
    [
        ("", {}, Project),
        ("/issues", ISSUE_PARAMETERS, Issue),
        ("/issues/{issue_number}/comments", PAGING, Post),
    ],
)
async def test_the_double_and_the_reader_agree_with_githubs_description(path, parameters, model):
    description = json.loads(Path(DESCRIPTION).read_bytes())  # noqa: ASYNC240
    operation = description["paths"]["/repos/{owner}/{repo}" + path]["get"]
    described = [resolved(each, description) for each in operation["parameters"]]
    assert parameters == {
        each["name"]: each["schema"].get("enum") for each in described if each["name"] in parameters
    }

    async with GitHubDouble() as github, aiohttp.ClientSession() as session:
        github.comment(github.open_issue("Leak", None), "Me too", login=None, association="MEMBER")
        github.open_issue("Fix", "A patch", pull_request={"url": None}, state_reason="reopened")
        body = await (
            await session.get(f"{github.url}/repos/acme/kettle{path.format(issue_number=1)}")
        ).json()

    schema = resolved(operation["responses"]["200"]["content"]["application/json"]["schema"], description)
    assert body
    assert_described(body, schema, description)
    always_sent = resolved(schema.get("items", schema), description)["required"]
    assert {name for name, field in model.model_fields.items() if field.is_required()} <= set(always_sent)
