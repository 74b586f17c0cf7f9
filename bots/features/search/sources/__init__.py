"""The kinds of source that BOT_DOCS can name. `base.py` has their contract."""
