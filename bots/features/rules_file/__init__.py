"""Reads twiceshy.toml again when it changes. If the new text cannot be trusted, the last good rules stay."""

from bots.features.rules_file.watcher import RulesWatcher
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    return Feature(run=lambda role: RulesWatcher(core).watch())
