#!/usr/bin/env python3
"""Fails if a link in the docs, or a page that the code names, leads to no file or no heading."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = "engine", "memory", "ops", "graph", "io", "samples", "scripts", "tests"


def without_code(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def leads_somewhere(folder, link, page=None):
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    if not target.exists() or not anchor:
        return target.exists()
    headings = re.findall(r"^#+ (.*)", without_code(target), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)


class Links(unittest.TestCase):
    def test_links_between_pages(self):
        links = [
            (page, link)
            for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("samples/examples/*.md"))
            for link in re.findall(
                r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", without_code(page))
            )
        ]
        self.assertGreater(len(links), 100)
        broken = [
            f"{page.name}: {link}" for page, link in links if not leads_somewhere(page.parent, link, page)
        ]
        self.assertEqual(broken, [])

    def test_pages_that_the_code_names(self):
        links = [
            (file, link)
            for folder in SOURCES
            for file in (ROOT / folder).rglob("*")
            if file.suffix in (".h", ".cpp", ".py", ".sh")
            for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(encoding="utf-8"))
        ]
        self.assertGreater(len(links), 20)
        self.assertEqual(
            [f"{file.name}: {link}" for file, link in links if not leads_somewhere(ROOT, link)], []
        )


if __name__ == "__main__":
    unittest.main()
