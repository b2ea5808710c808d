"""Makes documents in the working folder, and agents that search them."""

from pathlib import Path

from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call

SCAN = object()


def write(name, content, encoding="utf-8"):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def pdf(name, *pages, **options):
    """Each page is its text, or `SCAN`."""
    canvas = Canvas(str(path := write(name, b"")), **options)
    for page in pages:
        if page is SCAN:
            canvas.drawImage(ImageReader(Image.new("L", (40, 40), 200)), 0, 0, 500, 800)
        for number, line in enumerate([] if page is SCAN else page.splitlines()):
            canvas.drawString(50, 780 - 14 * number, line)
        canvas.showPage()
    canvas.save()
    return path


def reports():
    write("reports/staff notes.md", "# Staff\n\nThe canteen closes at three on Fridays.")
    write("reports/2024/travel.txt", "Mileage is paid at 45 pence. See rates.pdf for more.")
    pdf("reports/terms.pdf", "Terms of sale.", "Refunds are given within 30 days.")
    return pal.documents("reports")


def reader(library, query, answer, **options):
    llm = ScriptedLlm(call("search_reports", query=query), answer, recorded=True)
    return pal.Paladin(
        **{"name": "reader", "system_prompt": "Cite.", "model": llm, "tools": [library], **options}
    )
