"""Prints a Qt Linguist file with the tools' names, parameters and help, to be translated."""

from __future__ import annotations

from html import escape

from qgis.core import QgsApplication


def main() -> None:
    application = QgsApplication([], False)
    from gpu_geoproc.algorithms.base import translation
    from gpu_geoproc.plugin import Plugin

    (plugin := Plugin()).initProcessing()
    for tool in application.processingRegistry().algorithms():
        _ = tool.displayName(), tool.group(), tool.tags(), tool.shortHelpString()
    plugin.unload()
    print('<?xml version="1.0" encoding="utf-8"?>\n<TS version="2.1"><context>')
    print(f"<name>{translation.CONTEXT}</name>")
    for text in translation.asked:
        print(f'<message><source>{escape(text)}</source><translation type="unfinished"/></message>')
    print("</context></TS>")


if __name__ == "__main__":
    main()
