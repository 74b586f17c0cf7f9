"""Writes a Jupyter notebook as Markdown. Its file is JSON, and mostly encoded pictures."""

from pydantic import BaseModel, ValidationError

from bots.documents.contents import DAMAGED_REASON, Contents, InputFile, Unreadable
from bots.documents.marks import aside

Lines = str | list[str]


class Output(BaseModel):
    text: Lines = ""
    data: dict[str, object] = {}
    evalue: str = ""  # This is an error's message.


class Cell(BaseModel):
    cell_type: str
    source: Lines = ""
    outputs: list[Output] = []


class Notebook(BaseModel):
    cells: list[Cell]


def read(source: InputFile) -> Contents:
    try:
        cells = Notebook.model_validate_json(source.data).cells
    except ValidationError:
        raise Unreadable(DAMAGED_REASON) from None
    blocks = []
    for cell in cells:
        text = "".join(cell.source)
        blocks += [text if cell.cell_type == "markdown" else _fenced(text), *map(_shown, cell.outputs)]
    contents = Contents("\n\n".join(filter(None, blocks)))
    if source.max_chars:
        contents.cut_after(source.max_chars)
    return contents


def _shown(output: Output) -> str:
    if any(kind.startswith("image/") for kind in output.data):
        return aside("picture", "")
    plain = output.data.get("text/plain") or output.text or output.evalue
    return _fenced("".join(map(str, plain)) if isinstance(plain, list) else str(plain), "output")


def _fenced(code: str, label: str = "") -> str:
    return f"````{label}\n{code.rstrip()}\n````" if code.strip() else ""
