"""The source says nothing in chat that a catalogue could not translate."""

import ast
import re
from string import Formatter

import pytest

from scripts.catalogues import FORMS, ROOT, sentences_in

# Each of these shows the arguments at these positions, or with these names, to a person.
SHOWN = {
    "Card": (0, "text"),
    "Button": (0, "label"),
    "turn.notes.append": (0,),
    "replace": ("text", "notes"),
}
# These keep their arguments, and whoever shows one translates it.
KEPT = {
    "Command": (2, "description"),
    "Outcome": (1, "text"),
    "RetryButton": (0, 1, 2),
    "Unreadable": (0,),
    "contents.gaps.append": (0,),
}
# Only the model reads what these files say.
FOR_THE_MODEL = ("bots/features/tool_images/middleware.py",)
# `replace` counts only if it is given one of these, since other records have a `text` too.
REPLACES_CARDS = re.compile(r"card|request|outcome")
WORDS = re.compile(r"[A-Za-z]{2,} [A-Za-z]{2,}|\b[A-Z][a-z]+\b")


def name_of(call):
    return ast.unparse(call.func) if isinstance(call, ast.Call) else ""


def assignments(nodes):
    found = {}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AugAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                if isinstance(target, ast.Name):
                    found.setdefault(target.id, []).append(node.value)
    return found


def pieces(node, names):
    """Yield the literals and calls that a text is put together from."""
    match node:
        case ast.Name(id=name):
            for value in names.get(name, ()):
                yield from pieces(value, names | {name: ()})
        case ast.Call(func=ast.Attribute(attr="join" | "strip" | "format", value=text)):
            for each in (text, *node.args):
                yield from pieces(each, names)
        case ast.IfExp():
            yield from pieces(node.body, names)
            yield from pieces(node.orelse, names)
        case ast.ListComp() | ast.GeneratorExp():
            yield from pieces(node.elt, names)
        case ast.JoinedStr() | ast.FormattedValue() | ast.BinOp() | ast.BoolOp() | ast.List() | ast.Starred():
            for child in ast.iter_child_nodes(node):
                yield from pieces(child, names)
        case ast.Constant(value=str()) | ast.Call():
            yield node


def text_problems(call, names):
    name = name_of(call)
    if name == "replace" and not REPLACES_CARDS.search(ast.unparse(call.args[0])):
        return
    given = dict(enumerate(call.args)) | {each.arg: each.value for each in call.keywords}
    for argument in filter(None, map(given.get, (SHOWN | KEPT).get(name, ()))):
        for piece in pieces(argument, names):
            if isinstance(piece, ast.Constant) and WORDS.search(re.sub("`[^`]*`?", "", piece.value)):
                yield f"English in {name}: {piece.value!r}"
            elif name in SHOWN and name_of(piece) in ("translatable", "phrase"):
                yield f"{name} shows a sentence without translating it"


def sentence_problems(call, names):
    name = name_of(call)
    for argument in call.args[: FORMS.get(name, 0)]:
        if isinstance(argument, ast.Name) and argument.id.isupper() and argument.id in names:
            if name_of(marked := names[argument.id][0]) not in FORMS:
                yield f"{argument.id} is not marked as translatable"
                continue
            argument = marked.args[0]
        if isinstance(argument, ast.Constant):
            needed = {field for _, field, _, _ in Formatter().parse(argument.value) if field is not None}
            given = {each.arg for each in call.keywords}
            if not all(map(str.isidentifier, needed)):
                yield f"a placeholder has no plain name in {argument.value!r}"
            needed -= {"count"} if name == "tr_plural" else set()
            if name != "translatable" and None not in given and needed != given:
                yield f"{argument.value!r} is given {sorted(given)}"
        elif name == "translatable" or any(
            isinstance(each, ast.JoinedStr | ast.BinOp | ast.Constant)
            and isinstance(getattr(each, "value", ""), str)
            for each in ([] if isinstance(argument, ast.Subscript) else ast.walk(argument))
        ):
            yield f"{name} is not given one whole sentence: {ast.unparse(argument)}"


def problems_in(tree, constants=None):
    constants = (constants or {}) | assignments(tree.body)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    seen = set()
    for scope in (*functions, tree):
        nodes = [node for node in ast.walk(scope) if node not in seen]
        seen.update(nodes)
        names = constants if scope is tree else constants | assignments(nodes)
        lazy = {each for node in nodes if isinstance(node, ast.Lambda) for each in ast.walk(node)}
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            found = [*text_problems(call, names), *sentence_problems(call, names)]
            if scope is tree and call not in lazy and name_of(call) in ("tr", "tr_plural"):
                found.append("this is translated at import, before any language is chosen")
            yield from (f"{call.lineno}: {each}" for each in found)


def test_all_that_is_said_in_chat_can_be_translated():
    mentions = re.compile("|".join(["bots.i18n", *(rf"\b{name}\(" for name in SHOWN | KEPT)]).encode())
    paths = [path for path in sorted((ROOT / "bots").rglob("*.py")) if mentions.search(path.read_bytes())]
    trees = {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in paths}
    constants = {
        name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): assignments(tree.body)
        for name, tree in trees.items()
    }
    problems = []
    for name, tree in trees.items():
        imported = {
            alias.name: value
            for node in tree.body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if (value := constants.get(node.module, {}).get(alias.name))
        }
        if name not in FOR_THE_MODEL:
            problems += [f"{name}:{problem}" for problem in problems_in(tree, imported)]
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    "source",
    [
        'def f(): return Card("Done.")',
        'def f(x): return Card(tr("Done.") + f" and {x} is left")',
        'def f(): text = "it is done"; return Card(text=text)',
        'def f(): return Button("Stop", "stop this")',
        'COMMAND = Command("help", run, "List these commands")',
        'DONE = translatable("Done.")\ndef f(): return Card(DONE)',
        'DONE = "Done."\ndef f(): return tr(DONE)',
        'DONE = tr("Done.")',
        'def f(x): return tr(f"Ran {x}.")',
        'def f(x): return tr("Ran " + x)',
        'def f(x): return tr("Ran {tool}.".format(tool=x))',
        'def f(x): return tr("Yes." if x else "No.")',
        'def f(x): return tr("Ran {tool}.", name=x)',
        'RAN = translatable("Ran {tool}.")\ndef f(): return tr(RAN)',
        'def f(x): return tr_plural("{count} day", "{count} days of {name}", x)',
    ],
)
def test_the_check_finds(source):
    assert list(problems_in(ast.parse(source)))


def test_sentences_are_found_wherever_they_stand_with_their_comments():
    source = """
text = f"_{tr('Wait…')}_"
# Translators: This is a verb,
# on a button.
label = (
    tr("Stop {what}", what=tr_plural("{count} turn", "{count} turns", 2)) + tr(CONSTANT)
)
"""
    assert list(sentences_in(source)) == [
        (("Wait…",), []),
        (("Stop {what}",), ["Translators: This is a verb, on a button."]),
        (("{count} turn", "{count} turns"), []),
    ]
