"""One folder per feature. `bots/app.py` lists them, and the core imports none."""
