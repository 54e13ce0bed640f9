import io

import openpyxl
import pytest

from txst.data.readers.text import Decoder
from txst.errors import UserError
from txst.style.intake.labels import LabelOptions, read_label_file

FILES = ["train/1.jpg", "train/2.jpg", "train/Étude, no 3.png"]
ROWS = [("1.jpg", "Paul Cézanne"), ("2.jpg", "Joaquín Sorolla"), ("Étude, no 3.png", "Paul Cézanne")]
EXPECTED = dict(zip(FILES, (artist for _, artist in ROWS), strict=True))


def table(separator=",", header=("file", "artist"), rows=ROWS, above="", end="\n"):
    lines = [separator.join(f'"{c}"' if separator in c else c for c in cells) for cells in (header, *rows) if cells]
    return above + end.join(lines) + end


def read(content, name="labels.csv", files=FILES, beside=None):
    content = content.encode() if isinstance(content, str) else content
    return read_label_file(name, content, files, (beside or {}).get, LabelOptions()).labels


@pytest.mark.parametrize(
    "content",
    [
        table(),
        table(";", end="\r\n"),
        table("\t").encode("utf-16"),
        table().encode("utf-8-sig"),
        table(end="\r"),
        table(";", above="sep=;\n"),
        table(above="Delivery of May, for training\n\n", end="\n,\n"),
        table(header=()),
        table(header=("Datei", "Künstler")),
        table(header=("Bild", "Wer")),
        table(header=(" ARTIST ", "Style", "new_filename"), rows=[(artist, "Realism", file) for file, artist in ROWS]),
        table(header=("", "file", "artist"), rows=[(str(n), *row) for n, row in enumerate(ROWS)]),
        table(rows=[("C:\\Art\\train\\" + file.upper(), artist) for file, artist in ROWS]),
        table(rows=[(file.rpartition(".")[0], artist) for file, artist in ROWS]),
    ],
)
def test_each_way_of_saving_gives_the_same_labels(content):
    labels = read(content)
    assert (labels.styles, labels.rows_without_file) == (EXPECTED, ())


@pytest.mark.parametrize(
    ("artist", "encoding"),
    [
        ("Muñoz", "cp1252"),
        ("Josef Čapek", "cp1250"),
        ("Cézanne", "mac-roman"),
        ("葛飾北斎", "cp932"),
        ("Dürer", "cp850"),
    ],
)
def test_a_table_that_is_not_unicode_gets_its_names_right_or_asks_for_its_encoding(artist, encoding):
    files = [f"{number}.jpg" for number in range(40)]
    content = "".join(["file;artist\r\n", *(f"{file};{artist}\r\n" for file in files)]).encode(encoding)
    given = read_label_file("labels.csv", content, files, {}.get, LabelOptions(decoder=Decoder(encoding))).labels
    assert set(given.styles.values()) == {artist}
    try:
        assert read(content, files=files).styles == given.styles
    except UserError as error:
        assert "--encoding" in str(error)


def test_a_workbook_with_a_cover_sheet_and_numbers_for_names():
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in (
        ["Our paintings"],
        [],
        [None, "File", "Artist"],
        [None, 1, ROWS[0][1]],
        [None, 2.0, ROWS[1][1]],
        [None, *ROWS[2]],
    ):
        sheet.append(row)
    book.save(buffer)
    assert read(buffer.getvalue(), "labels.XLSX").styles == EXPECTED


def test_class_numbers_are_named_by_the_file_beside():
    content = "(Path to image),, (Groundtruth class) \n\n1.jpg,,1\n\n2.jpg,,0\n"
    labels = read(content, "artist_train", beside={"artist_class": b"0 Ilya_Repin\n1 Titian\n"})
    assert labels.styles == {FILES[0]: "Titian", FILES[1]: "Ilya_Repin"}


def test_a_row_with_no_file_is_reported():
    assert read(table(rows=[("0.jpg", "Titian"), *ROWS])).rows_without_file == ("0.jpg",)


@pytest.mark.parametrize(
    ("content", "files", "message"),
    [
        (table(rows=[*ROWS, ("1.jpg", "Titian")]), FILES, 'line 5: 1.jpg is given to "Paul Cézanne" and to "Titian"'),
        (table(), [*FILES, "test/1.jpg"], "line 2: .* could be train/1.jpg or test/1.jpg"),
        ("file,a,b\n1.jpg,x,y\n", FILES, "which column"),
        ("file,artist\n1.jpg,Gogh, Vincent van\n", FILES, "line 2 has more cells"),
        ("file,artist\n1.jpg,4\n", FILES, "numbers, not names"),
        ('file,artist\n1.jpg,"Monet\n2.jpg,Titian\n', FILES, "line 2.*quote"),
        (table(), ["other.jpg"], "No column"),
        ("", FILES, "No column"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(content, files, message):
    with pytest.raises(UserError, match=message):
        read(content, files=files)
