import pytest
from langchain_core.tools import StructuredTool

from bots.tools.ranking import Ranker

MANY_ARGUMENTS = {f"field{n}": {"description": "Some words on this field."} for n in range(40)}
TOOLS = [
    StructuredTool(name=name, description="Does that.", args_schema={"properties": arguments})
    for name, arguments in {
        "get_me": {},
        "create_issue_link": {},
        "create_issue": MANY_ARGUMENTS,
        "delete_issue": {},
        "check_datasource": {},
        **{f"other{n}": {} for n in range(9)},
    }.items()
]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("create issue", ["create_issue"]),
        ("remove these tickets for me", ["delete_issue"]),
        ("is the data source up?", ["check_datasource"]),
        ("create_issue_link", ["create_issue_link"]),
        ('" OR NEAR(* -', []),
        ("", []),
    ],
)
def test_words_alone_find_the_tool(query, first):
    assert [tool.name for tool in Ranker(None).rank(query, TOOLS)[:1]] == first
    assert Ranker(None).rank(query, []) == []
