"""Small, real PDF and DOCX files."""

import io
import zipfile
from xml.sax.saxutils import escape

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def pdf(*pages, password=None):
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page["/Resources"][NameObject("/Font")] = DictionaryObject({NameObject("/F1"): font})
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 20 700 Td <{text.encode('ascii').hex()}> Tj ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    output = io.BytesIO()
    writer.write(output)
    return output.getvalue()


def docx(paragraph, cells=()):
    def runs(text):
        return f"<w:p><w:r><w:t>{escape(text)}</w:t></w:r></w:p>"

    row = "".join(f"<w:tc>{runs(cell)}</w:tc>" for cell in cells)
    body = runs(paragraph) + (f"<w:tbl><w:tr>{row}</w:tr></w:tbl>" if cells else "")
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "word/document.xml", f'<w:document xmlns:w="{namespace}"><w:body>{body}</w:body></w:document>'
        )
    return output.getvalue()
