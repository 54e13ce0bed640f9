"""Downloads as museums and hubs publish them. The inputs in tests/cases are made up."""

import csv
import io
import json
import random
import shutil
import struct
import zipfile
import zlib
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from tests.support import ROOT, params, picture, write_pictures
from txst.cli import app
from txst.data.readers.transfer import ImportRequest
from txst.data.readers.zips import standardise
from txst.errors import UserError
from txst.style.artists import parse_artist
from txst.style.curation.curating import examine
from txst.style.images import jpeg_bytes
from txst.style.intake.aliases import StyleResolver
from txst.style.intake.collection import Collection
from txst.style.intake.importing import import_collection
from txst.style.intake.labels import LabelOptions, read_label_file
from txst.style.intake.layouts import recognise
from txst.style.intake.makers import respelt
from txst.style.names import Style
from txst.style.prompts.names import NameReader, StyleFinder

CASES = ROOT / "tests" / "cases"
ADA, BRUNO = "Ada Verhoef", "Bruno Keller"
TWO_EACH = {ADA: 2, BRUNO: 2}


@pytest.fixture
def add(tmp_path):
    def added(source, labels=None, **options):
        """What `data add` reports, once curation has been shown to agree with it."""
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        (folder := tmp_path / "data" / "artists" / "new").mkdir(parents=True)
        request = ImportRequest("artists", str(CASES / source), labels=labels and CASES / labels, **options)
        entry, remarks = import_collection(request, folder)
        settings = params(curate__min_side=8, curate__min_per_style=2).curate.model_copy(update={"min_per_style": 1})
        added.rows = examine(folder.parent, tmp_path / "cache", settings).rows
        assert Counter(row.style for row in added.rows if row.key) == entry.classes
        return entry.classes, "\n".join(remarks)

    return added


@pytest.mark.parametrize(
    ("source", "labels", "styles", "said"),
    [
        ("pandas-index-as-file-column/in", "pandas-index-as-file-column/labels.csv", {BRUNO: 3}, 'column "id"'),
        ("museum-wrong-column/in", "museum-wrong-column/objects.csv", TWO_EACH, '"artist_title". It labels 4 of 4'),
        (
            "museum-headers/met/in",
            "museum-headers/met/objects.csv",
            TWO_EACH,
            '"Object ID", artists by "Artist Display',
        ),
        ("museum-headers/nga/in", "museum-headers/nga/objects.csv", TWO_EACH, '"objectid", artists by "attribution"'),
        (
            *("artist-spellings/in", "artist-spellings/labels.csv"),
            {"Rembrandt van Rijn": 2, "Vincent van Gogh": 3, "Workshop of Rembrandt van Rijn": 1},
            "the artist is unknown: 3 images",
        ),
        ("table-ignored-silently/in", None, TWO_EACH, "Labels from metadata.csv"),
        ("movement-artist-folders/in", None, TWO_EACH | {"Carla Ruiz": 2}, ""),
        ("hf-metadata-jsonl/in", None, TWO_EACH, "test/metadata.jsonl"),
        ("labels-parquet/in", "labels-parquet/metadata.parquet", TWO_EACH, "Labels from metadata.parquet"),
        ("images-inside-containers/shards/in", None, TWO_EACH, 'own record: artists by "artist"'),
        ("images-inside-containers/parquet/in", None, TWO_EACH, 'own record: artists by "artist"'),
        ("images-inside-containers/shards/in/00000.tar", None, {ADA: 1, BRUNO: 1}, "own record"),
    ],
)
def test_each_case_gives_its_artists_and_says_how(add, source, labels, styles, said):
    found, remarks = add(source, labels)
    assert found == styles and said in remarks, remarks


def test_resized_copies_are_duplicates_and_no_style(add):
    assert add("best-artworks-resized/archive.zip")[0] == {ADA: 24, BRUNO: 24}
    copies = [row for row in add.rows if row.status == "duplicate"]
    assert len(copies) > 20 and all("/resized/" in row.source and "conflict" not in row.reason for row in copies)


def test_an_inner_archive_is_named_and_is_read_once_the_outer_is_unpacked(add, tmp_path):
    with pytest.raises(UserError, match=r"train\.zip inside it"):
        add("images-inside-containers/kaggle/download.zip")
    shutil.unpack_archive(CASES / "images-inside-containers/kaggle/download.zip", tmp_path / "unpacked")
    assert add(tmp_path / "unpacked")[0] == TWO_EACH


def test_folders_that_are_no_artists(add, tmp_path):
    with pytest.raises(UserError, match="--style-level"):
        add(write_pictures(tmp_path / "copies" / "full", [1]).parent)
    write_pictures(tmp_path / "numbered" / "0001", [1])
    assert "look like no artist" in add(tmp_path / "numbered")[1]
    write_pictures(tmp_path / "deep" / "Rijksmuseum" / "Oils" / ADA, [1, 2])
    assert add(tmp_path / "deep", style_level=3)[0] == {ADA: 2}


def test_splits_with_files_of_the_same_names_keep_their_own_labels(add, tmp_path):
    for seed, (split, artist) in enumerate({"train": ADA, "test": BRUNO}.items()):
        (folder := tmp_path / "set" / split).mkdir(parents=True)
        picture(seed).save(folder / "1.jpg")
        (folder / "metadata.csv").write_text(f"file_name,artist\n1.jpg,{artist}\n")
    add(tmp_path / "set")
    assert {row.source.split("/")[2]: row.style for row in add.rows if row.key} == {"train": ADA, "test": BRUNO}


def test_a_hubs_parquet_has_its_classes_named_and_an_artist_can_be_erased_from_it(workspace, tmp_path, monkeypatch):
    files = [jpeg_bytes(picture(seed)) for seed in range(40)]
    columns = {"image": [{"bytes": own, "path": None} for own in files], "artist": [0, 1, 2, 2] * 10, "style": [5] * 40}
    features = {"artist": {"names": ["Unknown Artist", "ada-verhoef", "bruno-keller"], "_type": "ClassLabel"}}
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, tmp_path / "train.parquet", compression="none")
    monkeypatch.chdir(workspace.root)
    for words in (["add", "artists", str(tmp_path / "train.parquet")], ["erase", "Verhoef", "--yes"], ["list"]):
        printed = CliRunner().invoke(app, ["data", *words], catch_exceptions=False).stdout
    stored = b"".join(path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())
    assert not any(own in stored for own in files[1::4]) and BRUNO in printed
    shutil.copyfile(
        max((workspace.root / ".dvc/cache").rglob("*"), key=lambda path: path.stat().st_size), tmp_path / "left"
    )
    left = [own and own["bytes"] for own in pq.read_table(tmp_path / "left")["image"].to_pylist()]
    assert left == [None if place % 4 == 1 else own for place, own in enumerate(files)]


def read(rows, files, **options):
    csv.writer(text := io.StringIO()).writerows(rows)
    return read_label_file("t.csv", text.getvalue().encode(), files, lambda name: None, LabelOptions(**options)).styles


def test_a_museums_qualifier_column_and_two_line_names():
    rows = [
        ("Object ID", "Artist Prefix", "Artist Display Name"),
        (7, "", f"{ADA}\nDutch, 1801-1870"),
        (8, "Workshop", ADA),
    ]
    assert read(rows, ["007.jpg", "008.jpg"]) == {
        "007.jpg": f"{ADA}\nDutch, 1801-1870",
        "008.jpg": f"Workshop of {ADA}",
    }


def test_a_work_with_several_people_goes_to_its_makers():
    rows = [
        ("Object ID", "Artist Role", "Artist Prefix", "Artist Display Name"),
        (7, "Artist|Publisher", " | ", f"{ADA}|{BRUNO}"),
        (8, "Sitter|Artist", "|Workshop of", f"{BRUNO}|{ADA}"),
        (9, "Artist|Artist", "|", f"Ada ({ADA})|{BRUNO}"),
        (10, "Designer|Etcher", "|", f"{ADA}|{ADA}"),
    ]
    assert read(rows, ["7.jpg", "8.jpg", "9.jpg", "10.jpg"]) == {
        "7.jpg": ADA,
        "8.jpg": f"Workshop of {ADA}",
        "9.jpg": f"{ADA} and {BRUNO}",
        "10.jpg": ADA,
    }


def test_a_near_tie_names_the_options_that_settle_it():
    rows = [("id", "old id", "artist", "painter"), (1, 2, ADA, BRUNO), (2, 1, BRUNO, "Carla Ruiz")]
    with pytest.raises(UserError, match=r'"id" would name 2; "old id" would name 2.*--file-column'):
        read(rows, files := ["1.jpg", "2.jpg"])
    with pytest.raises(UserError, match=r'"artist" .*"painter" .*--style-column'):
        read(rows, files, file_column="ID")
    assert read(rows, files, file_column="2", style_column="Artist") == {"2.jpg": ADA, "1.jpg": BRUNO}


def test_misleading_tables_give_the_right_labels_or_a_refusal():
    outcomes = Counter()
    for seed in range(600):
        draw = random.Random(seed)
        count, first = draw.choice([3, 10, 60]), draw.choice([0, 1, 1, 30, 1880])
        ids = draw.sample(range(first, first + draw.choice([count, 2 * count])), count)
        artists = [draw.choice([ADA, BRUNO, "Carla Ruiz"]) for _ in ids]
        on_disk = draw.sample(range(count), draw.choice([count, max(2, count // 2)]))
        spelt = draw.choice(["{}", "{}", "{}.jpg", "images/{}.jpg", "{}.0"])
        decoys = {
            "": range(count),
            "Unnamed: 0": range(1, count + 1),
            draw.choice(["rank", "artist_id", "parent id", "old_id", "number"]): draw.sample(ids, count),
            "year": [draw.randint(1880, 1950) for _ in ids],
            "width": [draw.randint(1, 90) for _ in ids],
            "similar_to": [f"{other}.jpg" for other in draw.sample(ids, count)],
            "title": [f"View {other}" for other in ids],
            "category": [draw.choice(["Painting", "Print"]) for _ in ids],
            "style": [draw.choice(["Realism", "Baroque"]) for _ in ids],
            draw.choice(["donor", "artist_nationality", "artist role"]): [
                draw.choice(["Eva Holm", "Dutch"]) for _ in ids
            ],
        }
        columns = draw.sample(sorted(decoys.items()), draw.randint(0, 5))
        columns += [(draw.choice(["id", "Object ID", "file", "imageId", "ref"]), [spelt.format(own) for own in ids])]
        columns += [(draw.choice(["artist", "Artist Display Name", "artistName", "artist_full", "who"]), artists)]
        draw.shuffle(columns)
        rows = list(zip(*([header, *values] for header, values in columns), strict=True))
        expected = {f"{ids[place]}.jpg": artists[place] for place in on_disk}
        try:
            assert read(rows, sorted(expected)) == expected, (seed, rows[:4])
            outcomes["right"] += 1
        except UserError as error:
            assert "-column" in str(error), (seed, rows[:4])
    assert outcomes["right"] > 300


@pytest.mark.parametrize(
    ("spellings", "names"),
    [
        (["Monet, Claude", "Claude Monet, 1840-1926", "MONET Claude", "Claude Monet (French, 1840 - 1926), artist"], 1),
        (["Bruegel, Pieter, the Elder", "Pieter Bruegel the Elder (c. 1525–1569)", "Pieter Bruegel (the Elder)"], 1),
        (["Titian (Tiziano Vecellio)", "Titian", "Vecellio, Tiziano"], 1),
        (["Rembrandt, workshop of", "Workshop of Rembrandt", "Rembrandt (Workshop)"], 1),
        (
            [
                "Pieter Bruegel the Elder",
                "Bruegel, Pieter, the Younger",
                "Jan Bruegel",
                "After Pieter Bruegel the Elder",
            ],
            4,
        ),
        (["Picasso (Blue Period)", "Picasso (Rose Period)", "Picasso", "Master of 1518", "Master of 1540"], 5),
    ],
)
def test_one_artist_is_one_style_and_two_are_two(spellings, names, tmp_path):
    resolver = StyleResolver("artists", [(Collection.read(tmp_path), spellings)], ())
    assert len({resolver.style(spelling) for spelling in spellings}) == names


def test_a_name_means_the_artist_and_not_his_workshop(workspace, monkeypatch):
    styles = [Style(name="Workshop of Rembrandt"), Style(name="Rembrandt (Rembrandt van Rijn)")]
    assert [StyleFinder(styles).find(text) for text in ("Rembrandt", "workshop of Rembrandt")] == [[1], [0]]
    styles[1] = Style(name="Rembrandt van Rijn")
    assert [NameReader(styles).named(text) for text in ("Rembrandt", "workshop of Rembrandt")] == [[1], [0]]
    monkeypatch.chdir(workspace.root)

    def data(*words):
        return CliRunner().invoke(app, ["data", *map(str, words)], catch_exceptions=False).stdout

    data("add", "artists", CASES / "prompt-picks-workshop/in")
    for name in ("Pieter Bruegel", "Pieter Bruegel the Younger"):
        data("add", "artists", CASES / "labels-parquet/in", "--style", name, "--name", f"{name}s")
    assert "Removed the style Rembrandt van Rijn" in data("remove", "Rembrandt")
    with pytest.raises(UserError, match="ambiguous"):
        data("remove", "Bruegel")


def zipped(path, names, encoding="utf-8", extra=lambda raw: b""):
    """A zip whose names are bytes in `encoding`, with no flag that says so. Each picture differs."""

    class Unflagged(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding, "replace"), 0

    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            (info := Unflagged(name)).extra = extra(name)
            archive.writestr(info, jpeg_bytes(picture(zlib.crc32(name.encode()), size=(32, 32))))
    return path


@pytest.mark.parametrize(
    ("source", "options", "styles", "said"),
    [
        ("zip-name-encoding/paintings.zip", {"encoding": "gbk"}, {"林小舟": 2, "周云山": 2}, "as gbk"),
        ("zip-name-encoding/paintings.zip", {}, {"林小舟": 2, "周云山": 2}, "as gb18030"),
        ("zip-name-encoding", {"encoding": "gbk"}, {"林小舟": 2, "周云山": 2}, "as gbk"),
        ("zip-deflate64/paintings.zip", {}, {ADA: 3, BRUNO: 3}, ""),
        ("takeout-wrapper/takeout-001.zip", {}, TWO_EACH, "Taken for no style: Google Photos"),
        ("takeout-wrapper", {}, TWO_EACH, "Taken for no style: Google Photos, Takeout"),
        ("nas-folders/in", {}, TWO_EACH, "Not copied: #recycle"),
        ("label-url-with-query/in", {"labels": "label-url-with-query/labels.csv"}, TWO_EACH, '"ImageURL"'),
        (
            "artist-cell-commas/in",
            {"labels": "artist-cell-commas/labels.csv"},
            {ADA: 1, BRUNO: 1, f"{ADA} and {BRUNO}": 1, f"Various Artists and {ADA}": 1},
            "Read as several makers",
        ),
    ],
)
def test_archives_and_exports_give_their_artists(add, source, options, styles, said):
    found, remarks = add(source, **options)
    assert found == styles and said in remarks, remarks


@pytest.mark.parametrize(
    ("artist", "written", "given"),
    [
        ("許功蓋", "big5", "big5"),  # each character ends in a backslash's byte
        ("能登太郎", "cp932", "shift_jis"),
        ("Илья Репин", "cp866", None),
        ("Илья Репин", "cp866", "cp1251"),
        ("František Kupka", "cp852", "cp852"),
        ("Paul Cézanne", "cp437", None),
        ("Paul Cézanne", "cp437", "cp1252"),
        ("葛飾北斎", "utf-8", "cp1252"),
    ],
)
def test_a_zips_names_in_a_code_page(add, tmp_path, artist, written, given):
    assert add(zipped(tmp_path / "a.zip", [f"{artist}/1.jpg"], written), encoding=given)[0] == {artist: 1}


def test_doubtful_names_are_refused_where_they_name_the_artists(add, tmp_path):
    source = zipped(tmp_path / "a.zip", ["能登/1.jpg"], "cp932")
    with pytest.raises(UserError, match=r"several ways\. Give --encoding"):
        add(source)
    assert add(source, style=ADA)[0] == {ADA: 1}


def test_a_unicode_path_is_believed_unless_it_is_stale(add, tmp_path):
    def field(name):
        checksum = zlib.crc32(name.encode("ascii", "replace") if name.startswith("林") else b"an earlier name")
        return struct.pack("<HHBI", 0x7075, 5 + len(text := "林小舟/1.jpg".encode()), 1, checksum) + text

    assert add(zipped(tmp_path / "a.zip", ["林小舟/1.jpg", f"{ADA}/1.jpg"], "ascii", field))[0] == {"林小舟": 1, ADA: 1}


def test_a_damaged_member_in_deflate64_is_rejected_and_the_rest_are_whole(tmp_path):
    content = bytearray((CASES / "zip-deflate64/paintings.zip").read_bytes())
    content[1000] ^= 0xFF
    (path := tmp_path / "a.zip").write_bytes(content)
    checksums = [info.CRC for info in zipfile.ZipFile(path).infolist()]
    (remark,) = standardise(path, None, folders_matter=True)
    archive = zipfile.ZipFile(path)
    assert f"{ADA}/0.jpg (damaged)" in remark
    assert [zlib.crc32(archive.read(name)) for name in archive.namelist()] == [0, *checksums[1:]]


@pytest.mark.parametrize(
    ("folders", "styles"),
    [
        ([f"Takeout/Drive/Old Masters/{ADA}", f"Takeout 2/Drive/Old Masters/{BRUNO}"], [ADA, BRUNO]),
        ([f"Users/jane/stuff/{ADA}/Oils", f"Users/jane/stuff/{BRUNO}"], [ADA, BRUNO]),
        ([f"Takeout/Google Fotos/{ADA}", "Takeout/Google Fotos/Photos from 2023"], [ADA]),
        (["Export 2024/monet", "Export 2024/titian"], ["Monet", "Titian"]),
        ([f"backup/{ADA}/Early works", f"backup/{ADA}/Late works"], [ADA]),
        ([f"{ADA}/Water Lilies", f"{ADA}/Rouen Cathedral"], [ADA]),
        ([f"{ADA}/Rouen Cathedral", f"{ADA}/Giverny Garden", ADA], [ADA]),
        (["Titian/1530", "Titian/1540"], ["Titian"]),
        ([f"{ADA}", f"@Recycle/{BRUNO}", f"#snapshot/GMT+01/{BRUNO}", f"{ADA}/.@__thumb", "RECYCLER/S-1"], [ADA]),
        (["Millais, Sir John Everett, Bt", "Recycled"], ["Recycled", "Sir John Everett Millais Bt"]),
    ],
)
def test_folders_that_only_wrap_or_hold_clutter_are_no_style(add, tmp_path, folders, styles):
    source = zipped(tmp_path / "a.zip", [f"top/{folder}/1.jpg" for folder in folders])
    shutil.unpack_archive(source, tmp_path / "unpacked")
    assert list(add(source)[0]) == list(add(tmp_path / "unpacked" / "top")[0]) == styles


def test_a_collection_that_an_earlier_release_stored_keeps_its_artists(tmp_path):
    names = [f"Takeout/{folder}/1.jpg" for folder in ("Google Photos/A", "#recycle", f"{ADA}, {BRUNO}", "Jo, Al, OM")]
    zipped(tmp_path / "old" / "a.zip", [*names, "Takeout/林/1.jpg"], "gbk")
    (tmp_path / "old" / "collection.yaml").write_text("format: 1\narchive: a.zip\n")
    with (collection := Collection.read(tmp_path / "old")).opened() as entries:
        spellings = recognise("artists", collection, collection.content_files(entries)).styles.values()
    expected = ["Google Photos", "#recycle", f"{BRUNO} {ADA}", "Jo, Al, OM", "┴╓"]
    assert [parse_artist(spelling).name for spelling in spellings] == expected


@pytest.mark.parametrize(
    ("cell", "others", "name"),
    [
        (f"{ADA}, {BRUNO}", [], f"{ADA} and {BRUNO}"),
        (f"{ADA}, {BRUNO}", ["Monet, Claude", "Verhoef, Ada"], f"{ADA} and {BRUNO}"),
        (f"{ADA} (Dutch, 1801-1870), {BRUNO}, Jr., and Eva Holm", [], f"{ADA} and {BRUNO} Jr. and Eva Holm"),
        ("Verhoef, Ada; Keller, Bruno", [], f"{ADA} and {BRUNO}"),
        ("Verhoef, Ada and Keller, Bruno", [], f"{ADA} and {BRUNO}"),
        (f"{ADA}, artist; {BRUNO}, publisher", [], ADA),
        ("Christo, Jeanne-Claude", ["Christo", "Jeanne-Claude"], "Christo and Jeanne-Claude"),
        ("林小舟、周云山", [], "林小舟 and 周云山"),
        ("García Lorca, Federico José", ["Monet, Claude"], "Federico José García Lorca"),
        ("Van Gogh, Vincent Willem", [ADA], "Vincent Willem Van Gogh"),
        ("Goya y Lucientes, Francisco José de", [ADA], "Francisco José de Goya y Lucientes"),
        ("Rembrandt, Harmensz van Rijn", ["Rembrandt"], "Harmensz van Rijn Rembrandt"),
        (f"{ADA}, Dutch, 1801-1870", [], ADA),
        ("Moore, Henry, OM, CH", [], "Henry Moore OM CH"),
        ("Leighton, Frederic, Lord", [], "Lord Frederic Leighton"),
        ("Rutland, Violet, Duchess of", [], "Violet Duchess of Rutland"),
        ("Wright, Joseph, of Derby (1734-1797)", [], "Joseph Wright of Derby"),
        ("Boumans, Bart", [], "Bart Boumans"),
    ],
)
def test_commas_part_makers_or_turn_a_name_round(cell, others, name):
    assert parse_artist(respelt({cell, *others}).get(cell, cell)).name == name


@pytest.mark.parametrize(
    "url",
    [
        "https://museum.example/media/Blue%20Boat.jpg",
        "https://museum.example/media/Blue Boat.jpg?next=/a/b.png#top",
        "/media/Blue%20Boat?w=800",
        "https://museum.example/get?size=2&file=Blue+Boat.jpg",
        "https://museum.example/iiif/2/Blue%20Boat/full/843,/0/default.jpg",
    ],
)
def test_a_url_names_its_file(url):
    rows = [("URL", "Artist"), (url, ADA), ("Why? #2.jpg", BRUNO)]
    assert read(rows, ["Blue Boat.jpg", "Why? #2.jpg"]) == {"Blue Boat.jpg": ADA, "Why? #2.jpg": BRUNO}


def test_two_full_names_among_inverted_ones_are_one_artist_with_a_remark(add, tmp_path):
    found, remarks = add(zipped(tmp_path / "a.zip", ["Monet, Claude/1.jpg", "García Lorca, Federico José/1.jpg"]))
    assert list(found) == ["Claude Monet", "Federico José García Lorca"] and "surname first: 'García" in remarks
