"""Every bucket says how it is exported, erased and expired."""

import importlib
import pkgutil

import bots
import memory
from memory.store import Bucket
from scripts.reference import declared_records


def buckets_in_the_source():
    modules = (
        importlib.import_module(module.name)
        for package in (bots, memory)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        if not module.name.endswith("__main__")
    )
    return {each.name for module in modules for each in vars(module).values() if isinstance(each, Bucket)}


def test_each_bucket_belongs_to_exactly_one_kind_of_record():
    declared = [name for names, *_ in declared_records() for name in names]
    assert sorted(declared) == sorted(buckets_in_the_source())
