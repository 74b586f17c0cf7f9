"""Tiny files that a working reader can read. They tell a broken library from a damaged file."""

import io
import zipfile

PDF = b"""%PDF-1.4
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 99 99] /Contents 4 0 R
/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>> >> >> >> endobj
4 0 obj <</Length 34>> stream
BT /F 9 Tf 9 50 Td (A sound) Tj ET
endstream endobj
trailer <</Root 1 0 R>>
"""
GIF = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
WORD = """<document xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main">
<body><p><r><t>A sound file</t></r></p></body></document>"""
WORKBOOK_MARKERS = (b"xl/workbook", b"opendocument.spreadsheet", "Workbook".encode("utf-16-le"))


def sound_file_like(reader: str, data: bytes) -> bytes:
    if reader != "office":
        return PDF if reader == "pdf" else GIF
    if any(marker in data for marker in WORKBOOK_MARKERS):
        from bots.documents import workbook

        return workbook.write("Sound", ["a"], lambda: iter([[(1,)]]), 1)
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", WORD)
    return output.getvalue()
