"""What a library reads, leaves out and finds."""

import os
import shutil
from pathlib import Path

import nbformat
import pytest
from hypothesis import HealthCheck, given, settings, strategies
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

import paladin_nb as pal
from tests.support.documents import SCAN, pdf, reports, write

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PROPERTY = settings(
    derandomize=True, deadline=None, max_examples=60, suppress_health_check=[*HealthCheck]
)


def sources(library):
    return [*library.frame.source.unique()]


def test_a_passage_has_its_file_its_page_and_its_text():
    library = reports()
    assert library.search("refund policy") == [
        ("terms.pdf", 2, "Refunds are given within 30 days.")
    ]
    [passage] = library.search("MILEAGE", limit=1)
    assert (passage.source, passage.page) == ("2024/travel.txt", None)
    assert library.search("zeppelin") == library.search("") == []
    assert library.frame.page.fillna(0).tolist() == [0, 0, 1, 2]
    assert repr(library) == "<Documents reports: 3 files, 4 passages>"


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("reports/*.pdf", ["terms.pdf"]),
        ("reports/**/*.txt", ["2024/travel.txt"]),
        ("rep*/2*", ["reports/2024/travel.txt"]),
        (Path("reports/2024"), ["travel.txt"]),
        (
            ["reports/terms.pdf", Path("reports/2024"), "reports/*.pdf"],
            ["2024/travel.txt", "terms.pdf"],
        ),
        ("odd [1]", ["a[2].MD"]),
    ],
)
def test_a_folder_a_pattern_or_a_list(paths, expected):
    reports(), write("odd [1]/a[2].MD", "Odd.")
    assert sources(pal.documents(paths)) == expected


def test_html_and_notebooks_give_their_text_without_their_markup():
    write(
        "d/page.html",
        "<meta charset=latin-1><title>Menu</title><style>p{}</style><script>secret()</script>"
        "<div>Caf\xe9 &amp; <b>t</b>ea</div>cake<table><tr><td>soup<td>4</table><!-- note -->",
        "latin-1",
    )
    shown = nbformat.v4.new_output("execute_result", {"text/plain": "42", "image/png": "QUJD"})
    cells = [
        nbformat.v4.new_markdown_cell("# Aim"),
        nbformat.v4.new_code_cell("x", outputs=[shown]),
    ]
    write("d/book.ipynb", nbformat.writes(nbformat.v4.new_notebook(cells=cells)))
    book, page = pal.documents("d").frame.text
    assert book == "# Aim\n\nx\n\n42"
    assert page.replace("|", " ").split() == ["Menu", "Café", "&", "tea", "cake", "soup", "4"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_reads_like_a_clean_one(encoding):
    text = "Le café ferme à trois heures.\n\nLa crèche est ouverte tout l'été, même le samedi."
    assert pal.documents(write("a.txt", text.replace("\n", "\r\n"), encoding)).frame.text[0] == text


def test_signs_in_western_text_are_not_taken_for_another_script_and_a_guess_is_named():
    assert pal.documents(write("a.txt", "It is £45.", "cp1252")).frame.text[0] == "It is £45."
    with pytest.warns(UserWarning, match="read as cp1251 on a guess"):
        pal.documents(write("b.txt", "Библиотека закрывается вечером.", "cp1251"))


def test_markup_that_changes_a_number_is_kept():
    page = write("a.html", "10<sup>6</sup> at <del>$99</del><ins>$79</ins> 1<hr>2")
    assert pal.documents(page).frame.text[0] == "10^(6) at ~~$99~~$79 1\n\n2"


def test_a_pdf_form_gives_its_values_and_a_stamp_does_not_hide_a_scan():
    canvas = Canvas("a.pdf")
    canvas.drawString(50, 700, "Amount claimed:")
    canvas.acroForm.textfield(name="amount", value="4250 USD", x=200, y=690)
    canvas.showPage()
    canvas.drawImage(ImageReader(Image.new("L", (9, 9))), 0, 30, 580, 800)
    canvas.drawString(50, 10, "Page 2 of 2")
    canvas.save()
    with pytest.warns(UserWarning, match="page 2 is a scan"):
        assert "4250 USD" in pal.documents("a.pdf").search("amount")[0].text


def test_every_file_that_is_not_read_is_named_once_with_its_reason():
    (
        pdf("d/scan.pdf", SCAN),
        pdf("d/half.pdf", "Read.", SCAN, ""),
        pdf("d/locked.pdf", "x", encrypt="pw"),
    )
    (
        write("d/torn.pdf", b"%PDF-1.4 x"),
        write("d/torn.ipynb", "{"),
        write("d/blob.txt", bytes(range(256))),
    )
    write("d/empty.md", " \n"), write("d/letter.docx", b"PK"), os.mkfifo("d/pipe.txt")
    os.truncate(write("d/huge.txt", ""), 2**31)
    Path("d/gone.txt").symlink_to("nowhere")
    with pytest.warns(UserWarning, match="Not read") as warned:
        library = pal.documents("d")
    reasons = {
        **{"scan.pdf": "a scan", "half.pdf": "page 2 is a scan", "locked.pdf": "password"},
        **dict.fromkeys(["torn.pdf", "torn.ipynb", "blob.txt"], "damaged"),
        **{"empty.md": "no text", "letter.docx": "not a text", "pipe.txt": "not a regular"},
        **{"huge.txt": "over 100 MB", "gone.txt": "cannot be opened"},
    }
    assert library.skipped.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert reason in library.skipped[name]
        assert name in str(warned[0].message)
    assert sources(library) == ["half.pdf"]


@pytest.mark.parametrize("paths", ["d", "d/**/*", "d/*", lambda: Path("d").glob("*.txt")])
def test_hidden_files_and_links_that_leave_the_folder_are_not_read(paths):
    for name in ("d/.env.txt", "d/.git/log.txt", "outside/pay.txt", "d/paladin_records/a.txt"):
        write(name, "private")
    write("d/open.txt", "public")
    links = {"out.txt": "../outside/pay.txt", "away": "../outside", "sly.txt": ".env.txt"}
    for name, target in {**links, "again.txt": "open.txt", "loop": "."}.items():
        Path("d", name).symlink_to(target)
    with pytest.warns(UserWarning, match=r"out.txt \(it is a link that leaves the folder"):
        library = pal.documents(paths() if callable(paths) else paths)
    assert library.frame[["source", "text"]].to_numpy().tolist() == [["open.txt", "public"]]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("report", "no file or folder named 'report'"),
        ("reports/*.docx", "has no document to read"),
        ("reports/**.pdf", "not a pattern"),
        ("scan.pdf", r"scan.pdf \(it is a scan"),
        ([], "is empty"),
        ([None], "not None"),
        (5, "not 5"),
    ],
)
def test_bad_input_names_its_cause(paths, message):
    reports(), pdf("scan.pdf", SCAN)
    with pytest.raises(pal.ConfigurationError, match=message):
        pal.documents(paths)


def test_too_much_is_refused_before_any_file_is_read():
    for number in range(12):
        os.truncate(write(f"d/{number}.txt", ""), 90 * 2**20)
    with pytest.raises(pal.ConfigurationError, match="over 1 GB of documents"):
        pal.documents("d")


def test_files_that_are_edited_added_or_deleted_are_noticed():
    library, staff = reports(), Path("reports/staff notes.md")
    times = staff.stat()
    write(staff, staff.read_text().replace("three", "seven"))
    os.utime(staff, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "seven" in library.search("canteen")[0].text
    write("reports/new.txt", "Zeppelins."), shutil.rmtree("reports/2024")
    assert sources(library) == ["new.txt", "staff notes.md", "terms.pdf"]
    write("reports/terms.pdf", "torn")
    with pytest.warns(UserWarning, match="terms.pdf"):
        assert library.search("refunds") == []


# Each query has its words in another form than its text does.
LANGUAGES = {
    "Les élèves déjeunent à la crèche.": "eleves creche",
    "Die Straßenbahnen fahren nachts.": "Strassenbahn",
    "Библиотека закрывается вечером.": "часы работы библиотеки",
    "Το μουσείο ανοίγει νωρίς.": "ΜΟΥΣΕΙΟΥ",  # noqa: RUF001
    "Işıklar İstanbul'daki köprülerde yandı.": "kopru isik",  # noqa: RUF001
    "Đường phố Hà Nội rất đông.": "duong pho",
    "تُغلَقُ المكتبةُ في المساء": "مكتبة",
    "شعر عن الوطن والحب": "حب",
    "הספרייה נסגרת בערב": "ספרייה",
    "पुस्तकालयों में किताबें हैं": "किताब",
    "ห้องสมุดปิดตอนเย็นทุกวัน": "สมุดเปิดกี่โมง",
    "退款必须在三十天内申请。": "怎么退款",
    "図書館は夕方に閉まります。": "図書館の時間",
    "도서관은 저녁에 닫습니다.": "도서관이",
    "The ﬁnal ＡＰＩ changed.": "final api",  # noqa: RUF001
}


def test_accented_inflected_and_unspaced_scripts_are_found():
    for number, text in enumerate(LANGUAGES):
        write(f"d/{number}.txt", text)
    library = pal.documents("d")
    found = {p.text: query for query in LANGUAGES.values() for p in library.search(query, limit=1)}
    assert found == LANGUAGES


def test_a_word_that_most_passages_have_is_still_found():
    for number in range(120):
        write(f"d/{number}.txt", "invoice " + "overdue" * (number == 77))
    found = pal.documents("d").search("overdue invoice")
    assert (len(found), found[0].source) == (5, "77.txt")


@PROPERTY
@given(
    strategies.text('"*()^:-+ {}\0\ud800aé中ก٣')
    | strategies.sampled_from(["a AND", "NEAR(", "text:"])
)
def test_no_query_is_taken_for_syntax(query):
    library = pal.documents(write("a.txt", "Plain words."))
    assert [each.text for each in library.search(f"{query} plain")] == ["Plain words."]


@PROPERTY
@given(
    strategies.lists(
        strategies.sampled_from(["word ", "End. ", "\n\n# T\n", "x" * 700, "中文" * 90]),
        max_size=300,
    )
)
def test_passages_are_short_and_leave_nothing_out(pieces):
    text = "Start " + "".join(pieces)
    passages = pal.documents(write("a.md", text)).frame.text
    assert max(map(len, passages)) <= 1200
    assert "".join("".join(passages).split()) == "".join(text.split())
