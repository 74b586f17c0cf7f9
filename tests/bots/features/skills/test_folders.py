from pathlib import Path

import pytest

from bots.features.skills.folders import SkillFolders
from bots.features.skills.skill import SkillError, read_text
from bots.settings import SetupError

EXAMPLES = Path(__file__).parents[4] / "examples/skills"
DESCRIPTION = "Use when: café posts in #ops"
GOOD = f"---\nname: triage\ndescription: {DESCRIPTION}\n---\n\nSort them.\n"


def write(folder, content=GOOD, name="SKILL.md"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def test_the_examples_load_and_have_the_files_that_they_name():
    catalogue = SkillFolders([EXAMPLES]).scan()
    assert list(catalogue.skills) == ["incident-summary", "release-notes", "support-reply"]
    assert catalogue.problems == []
    for skill in catalogue.skills.values():
        assert skill.files() == [word for word in skill.instructions().split("`") if "references/" in word]


@pytest.mark.parametrize(
    "content",
    [
        GOOD,
        GOOD.replace("\n", " \r\n").encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("triage", "triage  # a comment"),
        GOOD.replace("\nname", "\n  name").replace("\ndesc", "\n  desc"),
        "\n" + GOOD.replace("name: triage", "Name: Triage"),
        GOOD.replace("name: triage", "argument-hint: [a] [b]\nmetadata:\n  name: other"),
        GOOD.replace(DESCRIPTION, f'"{DESCRIPTION}"  # a comment'),
        GOOD.replace(DESCRIPTION, ">-\n  Use when: café\n\n  posts in #ops\nlicense: MIT"),
        GOOD.replace(DESCRIPTION, "\n  Use when: café\n  posts in #ops"),
    ],
)
def test_a_skill_is_read_as_people_save_it(tmp_path, content):
    write(tmp_path / "triage", content, "Skill.md")
    for folder in tmp_path, tmp_path / "triage":
        skill = SkillFolders([folder]).scan().skills["triage"]
        assert (skill.description, skill.instructions()) == (DESCRIPTION, "Sort them.")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("Sort them.", "two lines of `---`"),
        ("", "two lines of `---`"),
        ("---\nname: x\n---\nSort them.", "needs a `description:`"),
        ("---\ndescription: x\n---\n", "no instructions"),
        (GOOD.replace(DESCRIPTION, '"unclosed'), "not valid YAML"),
        (GOOD.replace(DESCRIPTION, "[a, b]"), "must be text"),
        (GOOD.replace("triage", "a/b"), "its name must"),
        (GOOD, "the same name"),
        (bytes(range(256)) * 4, "not text"),
        pytest.param(GOOD + "x" * 1_000_000, "larger than 1 MB", id="large"),
    ],
)
def test_a_bad_skill_is_named_once_and_stops_nothing(tmp_path, caplog, content, reason):
    write(tmp_path / "good")
    write(tmp_path / "worse", content)
    folders = SkillFolders([tmp_path])
    folders.require()
    catalogue = folders.scan()
    [problem] = catalogue.problems
    assert list(catalogue.skills) == ["triage"] and "worse is left out" in problem and reason in problem
    assert caplog.text.count("worse is left out") == 1


def test_skills_further_down_in_a_repository_are_pointed_out(tmp_path):
    write(tmp_path / "skills/.curated/triage")
    for folder in tmp_path, tmp_path / "skills":
        [problem] = SkillFolders([folder]).scan().problems
        assert f"add {tmp_path}/skills/.curated to BOT_SKILLS." in problem


def test_a_missing_folder_stops_the_start_but_not_a_running_bot(tmp_path):
    folders = SkillFolders([tmp_path / "gone", EXAMPLES])
    with pytest.raises(SetupError, match="gone, which is not a folder"):
        folders.require()
    assert len(folders.scan().skills) == 3 and "gone cannot be read" in folders.scan().problems[0]


def test_no_file_outside_the_folder_or_hidden_in_it_is_read(tmp_path):
    skill, secret = tmp_path / "triage", tmp_path / "triage-other/secret.txt"
    write(secret.parent, "secret", secret.name)
    write(skill, "secret", ".env")
    write(skill / "notes", "fine", "a.md")
    (skill / "link.txt").symlink_to(secret)
    (skill / "out").symlink_to(secret.parent)
    (skill / "circle").symlink_to(skill / "circle")
    assert read_text(skill, "./notes/a.md") == read_text(skill, "notes\\a.md") == "fine"
    ways_out = ["../triage-other/secret.txt", str(secret), "link.txt", "out/secret.txt"]
    for name in [*ways_out, ".env", "notes/../.env", "notes", "circle", "a\0b", "x" * 5000]:
        with pytest.raises(SkillError):
            read_text(skill, name)
