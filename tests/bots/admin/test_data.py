from contextlib import closing

import pytest

from bots.admin import data
from bots.settings import Settings, SetupError

NAMES = {"slack:T1:U1": "Ana Díaz", "slack:T1:U2": "Bo Lind"}


@pytest.mark.parametrize("typed", ["ana diaz", "Diaz", "Anna Díaz"])
def test_a_name_that_nearly_fits_gets_a_hint_and_is_not_taken(typed, monkeypatch, tmp_path):
    monkeypatch.setattr(data, "_known", lambda core: set(NAMES))
    monkeypatch.setattr(data, "name_of", lambda tx, key: NAMES[key])
    core = data.bare_core(Settings(bot_data_dir=tmp_path))
    with closing(core.store), pytest.raises(SetupError, match=r"Did you mean: slack:T1:U1 \(Ana Díaz\)$"):
        data._person(core, typed)
