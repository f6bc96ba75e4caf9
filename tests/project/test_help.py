"""The pages that the Help buttons open."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QUrl

ROOT = Path(__file__).parents[2]


def tools():
    return QgsApplication.processingRegistry().providerById("gpu_geoproc").algorithms()


def file_of(url):
    return Path(QUrl(html.unescape(url)).toLocalFile())


def test_each_page_opens_with_a_picture_and_has_a_command(provider):
    for tool in tools():
        page = file_of(tool.helpUrl()).read_text(encoding="utf-8")
        assert re.search(rf"<pre>.*gpu_geoproc:{tool.name()}\b", page), tool.name()
        if tool.groupId() != "set-up":
            opening = re.search(r'</h1>\s*<p><img src="([^"]+)"', page)
            assert file_of(opening[1]).is_file()


def test_help_opens_at_the_tools_own_heading(provider):
    for tool in tools():
        page = file_of(tool.helpUrl()).read_text(encoding="utf-8")
        anchor = QUrl(tool.helpUrl()).fragment()
        assert f' id="{anchor}">{tool.displayName()}</h' in page, tool.name()


def test_no_word_of_the_manual_is_lost(provider):
    folder = file_of(tools()[0].helpUrl()).parent
    for source in ROOT.glob("docs/*.md"):
        text = re.sub(r"!\[.*?\]|(?<=\])\(.*?\)|```\w+", "", source.read_text(encoding="utf-8"))
        page = (folder / f"{source.stem}.html").read_text(encoding="utf-8")
        shown = html.unescape(re.sub(r"<[^>]+>", " ", page))
        words, kept = (set(re.findall(r"[A-Za-z]\w+", one)) for one in (text, shown))
        assert words <= kept, source.name


def test_links_lead_to_pages_and_headings_that_exist(provider):
    folder = file_of(tools()[0].helpUrl()).parent
    pages = {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}
    assert len(pages) == len([*ROOT.glob("docs/*.md")])
    for name, page in pages.items():
        for target, anchor in re.findall(r'href="(?!https?:)([^"#]*)#?([^"]*)"', page):
            assert (target or name) in pages, (name, target)
            assert not anchor or f'id="{anchor}"' in pages[target or name], (name, anchor)


def test_the_zip_brings_its_own_pages_and_pictures(archive, tmp_path):
    archive.extractall(plugins := tmp_path / "Zoë's plugins #2")
    code = """
import json, sys
from pathlib import Path
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QUrl
sys.path.insert(0, sys.argv[1])
application = QgsApplication([], False)
from gpu_geoproc.provider import Kriging
print(json.dumps(Path(QUrl(Kriging().helpUrl()).toLocalFile()).read_text(encoding="utf-8")))
"""
    page = json.loads(subprocess.check_output([sys.executable, "-c", code, plugins], cwd=tmp_path))
    picture = file_of(re.search(r'<img src="([^"]+)"', page)[1])
    assert picture == plugins.resolve() / "gpu_geoproc/docs/images/kriging.png"
    assert picture.is_file()


def test_the_switching_page_names_tools_that_exist(provider):
    page = (ROOT / "docs/switching.md").read_text(encoding="utf-8")
    names = re.findall(r"`((?:native|qgis|gdal):\w+)`", page)
    assert names and all(map(QgsApplication.processingRegistry().algorithmById, names))
