import re

from bots.settings import NAMES, Settings
from scripts.reference import PAGE, reference


def test_the_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run: make docs"


def test_every_setting_is_described():
    assert [name for name, field in Settings.model_fields.items() if not field.description] == []


def test_the_example_names_only_real_settings():
    example = (PAGE.parents[1] / ".env.example").read_text()
    assert {"BOT_MODEL"} < set(re.findall(r"(?m)^(?:# )?(\w+)=", example)) < set(NAMES)
