import json

import pytest

from memory.gatekeeper.results import is_plain_failure


@pytest.mark.parametrize(
    "result",
    [
        {"error": "No deck is loaded"},
        {"Error": {"code": 404, "message": "gone"}},
        {"error": "Bad request", "status_code": 400, "response": ""},
        {"error": True, "message": "No such city"},
        {"status": "error", "message": "Package not found", "data": {"slides": 0}, "output_path": None},
        {"success": False, "error": "Disk full", "file": "a.txt"},
        {"ok": False, "message": "Not signed in"},
        "Error: ENOENT: no such file or directory\n",
        "Error fetching the page: 503",
        "Failed to retrieve the prices",
        {"status": 400, "object": "error", "code": "validation_error", "message": "No", "request_id": "1"},
        {"type": "error", "message": "Overloaded"},
        'Error: syntax error at or near "FORM"\nLINE 1: SELECT * FORM t\n                 ^\n',
        "Error: no such column" + "\r\nHINT: look again" * 9,
        {"server_name": "crm", "execution_result": {"error": "No such contact"}},
    ],
)
def test_plain_failures(result):
    assert is_plain_failure("get", result)
    assert is_plain_failure("get", result if isinstance(result, str) else json.dumps(result, indent=2))


@pytest.mark.parametrize(
    "result",
    [
        {"error": None, "rows": [1]},
        {"error": ""},
        {"error": "none"},
        {"error": False},
        {"error": 0.03},
        {"error": {"mean": 0.1}},
        {"errors": ["line 3: unused import"]},
        {"id": 7, "error": "Out of memory"},
        {"status": "failed", "error": "Out of memory"},
        {"job": "nightly", "status": "error", "message": "2 tests failed"},
        {"ok": False, "message": "2 checks are red", "checks": ["a", "b"]},
        {"success": True, "error": "a warning"},
        {"status": "error"},
        [{"error": "first"}],
        "Error handling in Python: an overview",
        "Error: disk full\nError: disk full\nRecovered",
        "ERROR: disk full",
        "Error: a guide" + "\nStep" * 10,
        "Failed to build\nThen it worked",
        {"id": "ev1", "type": "error", "message": "An event in an error tracker"},
        {"type": "error", "count": 3},
        {"server_name": "crm", "execution_result": {"error": None, "rows": [1]}},
        {"id": 7, "result": {"error": "Out of memory"}},
        {"first_result": {"error": "gone"}, "second_result": {"rows": [1]}},
        {"result": {"result": {"error": "gone"}}},
        "Found 3 errors",
        'The log says {"error": "timeout"}',
        "[" * 3000,
        "",
    ],
)
def test_results_that_only_talk_about_errors(result):
    assert not is_plain_failure("get", result if isinstance(result, str) else json.dumps(result))


@pytest.mark.parametrize(("tool", "counts"), [("tail_log", False), ("getLastError", False), ("login", True)])
def test_a_tool_that_reads_errors_is_believed(tool, counts):
    assert is_plain_failure(tool, "Error: disk full") is counts


@pytest.mark.parametrize("tool", ["read_file", "fs_read_text_file", "getFileContents", "cat"])
def test_a_files_content_is_no_failure_unless_it_says_why_it_was_not_read(tool):
    for content in "Error: disk full", "Failed to send the mail", '{"error": "Bad request"}':
        assert not is_plain_failure(tool, content) and is_plain_failure("write_file", content)
    for error in "Error: ENOENT: a.txt", "Error reading a.txt: bad bytes", '{"error": "File not found"}':
        assert is_plain_failure(tool, error)
