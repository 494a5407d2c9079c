"""The manual's pages and their snippets."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def count_words(text):
    """As `wc -w` counts them, but for the generated tables, and other tables' rules and pipes."""
    text = re.sub(r"(?s)(<!-- (?:table .*?|headlines) -->).*?(<!-- end -->)", r"\1 \2", text)
    text = re.sub(r"(?m)^\|[-:| ]+\|$", "", text)
    return len(re.sub(r"(?m)^\|.*", lambda row: row[0].replace("|", " "), text).split())


def snippets(*languages):
    """Each block of these languages, as (page, line, text)."""
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^```(\S*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            if block[1] in languages:
                yield page, text.count("\n", 0, block.start()) + 2, block[2]


def write_snippets(language, folder, suffix):
    """Gives each block a file, named after its page, in which its lines keep their numbers."""
    paths = []
    for page, line, text in snippets(language):
        paths.append(Path(folder, f"{page.stem.replace('-', '_')}_{line}{suffix}"))
        paths[-1].write_text("\n" * (line - 1) + text)
    assert paths, f"the manual has no {language} snippet"
    return paths
