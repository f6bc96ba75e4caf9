"""The manual as web pages for the Help buttons.

They are made from its Markdown when first asked for, so a checkout and a built plugin show the same
pages, and neither needs a network.
"""

from __future__ import annotations

import html
import re
from pathlib import Path

from qgis.core import QgsProcessingUtils
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QFont, QTextCursor, QTextDocument, QTextFormat

from ...runtime.version import HOME

SOURCES = HOME / "docs"
_STYLE = """
body { font: 16px/1.5 sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; }
img { max-width: 100%; }
pre { background: #f3f3f3; margin: 0; padding: 0.2em 0.8em; white-space: pre-wrap; }
table { border-collapse: collapse; margin: 1em 0; }
td { border: 1px solid #ccc; padding: 0.3em 0.6em; vertical-align: top; }
td p { margin: 0; }
"""


def url(page: str, heading: str) -> str:
    """Return the URL of a heading. `page` is its file in the docs folder, without ".md"."""
    target = Path(QgsProcessingUtils.tempFolder(), "gpu_geoproc_manual", f"{page}.html")
    try:
        if not target.exists():
            _write_pages(target.parent)
    except OSError:  # QGIS asks while it opens a dialog, which a full disk must not prevent.
        return _file_url(SOURCES / f"{page}.md")
    return f"{_file_url(target)}#{_anchor(heading)}"


def _write_pages(folder: Path) -> None:
    """Convert all the pages at once, since they link to each other."""
    folder.mkdir(parents=True, exist_ok=True)
    for source in SOURCES.glob("*.md"):
        page = _as_html(source.read_text(encoding="utf-8"))
        (folder / f"{source.stem}.html").write_text(page, encoding="utf-8")


def _as_html(markdown: str) -> str:
    document = QTextDocument()
    # Qt writes only the fonts that differ from the default, so with this one it marks all code.
    document.setDefaultFont(QFont("manual"))
    document.setMarkdown(markdown)
    _mark_code_blocks(document)
    body = re.split(r"</?body[^>]*>", document.toHtml())[1]

    # Qt fixes the margins and fonts of its own widgets, which do not suit a browser.
    body = re.sub(r'(<(?:p|pre|li|ul|ol|table|td)\b[^>]*?) style="[^"]*"', r"\1", body)
    body = body.replace("<p><br /></p>", "")
    body = re.sub(r"font-size:[^;]*;", "", body)
    body = re.sub(r"font-family:[^;]*;", "font-family:monospace;", body)

    body = re.sub(r"<(h\d)[^>]*>(.*?)</\1>", _anchored, body)
    body = re.sub(r'href="([\w-]+)\.md', r'href="\1.html', body)
    body = body.replace('src="images/', f'src="{html.escape(_file_url(SOURCES))}/images/')
    title = html.escape(markdown.partition("\n")[0].lstrip("# "))
    head = f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    return f"<!DOCTYPE html>\n<html><head>{head}</head><body>{body}</body></html>\n"


def _mark_code_blocks(document: QTextDocument) -> None:
    """Mark fenced code as preformatted, since Qt 5 would write it as ordinary paragraphs."""
    block = document.begin()
    while block.isValid():
        if (layout := block.blockFormat()).hasProperty(QTextFormat.Property.BlockCodeFence):
            layout.setNonBreakableLines(bool(block.text()))
            QTextCursor(block).setBlockFormat(layout)
        block = block.next()


def _anchor(heading: str) -> str:
    """Return the anchor that GitHub would give a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _anchored(heading: re.Match[str]) -> str:
    """Give a heading its anchor. The manual's links use it, and Qt makes none."""
    tag = heading[1]
    text = re.sub(r"<[^>]+>", "", heading[2])
    return f'<{tag} id="{_anchor(html.unescape(text))}">{text}</{tag}>'


def _file_url(path: Path) -> str:
    return bytes(QUrl.fromLocalFile(str(path)).toEncoded()).decode()
