import errno
import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import webdataset
from PIL import Image

from tests.support import ROOT, params, picture, real_data, write_pictures
from txst.data.index import Exclusion, Index
from txst.data.readers.transfer import ImportRequest, default_name
from txst.errors import UserError
from txst.style.curation import decoding
from txst.style.curation.curating import curate
from txst.style.curation.dataset import read_photos
from txst.style.curation.page import curation_page
from txst.style.curation.shards import write_shard
from txst.style.curation.validation import validate
from txst.style.images import jpeg_bytes
from txst.style.intake.importing import import_collection


class Kind:
    """data/KIND and its build, without DVC."""

    def __init__(self, root, kind="artists"):
        self.root, self.kind, self.data, self.out = root, kind, root / "data" / kind, root / "build" / kind
        Index().write(self.data)

    def add(self, source, **request):
        (folder := self.data / default_name(str(source))).mkdir()
        delivery, self.remarks = import_collection(ImportRequest(self.kind, str(source), **request), folder)
        index = Index.read(self.data)
        index.model_copy(update={"collections": (*index.collections, delivery)}).write(self.data)
        return delivery

    def curate(self, include=(), **settings):
        settings = params(**{f"curate__{key}": value for key, value in {"min_per_style": 2, **settings}.items()}).curate
        self.curated = curate(self.data, self.out, self.root / "cache" / self.kind, settings, include)
        return pd.read_parquet(self.out / "manifest.parquet").set_index("source")

    def shards(self):
        return {str(p.relative_to(self.out)): hashlib.md5(p.read_bytes()).hexdigest() for p in self.out.rglob("*.tar")}


@pytest.fixture
def artists(tmp_path):
    return Kind(tmp_path / "workspace")


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(path, "w:gz") as archive:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return path


def jpeg(seed, **options):
    return jpeg_bytes(picture(seed, **options))


@pytest.mark.parametrize("archive", ["art.zip", "art.tar.gz"])
def test_every_file_has_one_row_with_its_fate(artists, tmp_path, archive):
    fates = {
        "top/Paul_Cezanne/a.b c.jpg": (jpeg(1), "kept"),
        "top/paul-cézanne/deeper/=$b.png": (jpeg(2), "kept"),
        "top/PAUL CÉZANNE/no extension": (jpeg(3), "kept"),
        "top/Paul_Cezanne/copy.jpg": (jpeg(1), "same file"),
        "top/Paul_Cezanne/cut.jpg": (jpeg(4)[:2000], "truncated"),
        "top/Paul_Cezanne/empty.jpg": (b"", "empty"),
        "top/Paul_Cezanne/notes.txt": (b"hello", "not an image"),
        "top/Paul_Cezanne/small.jpg": (jpeg(5, size=(50, 50)), "too small"),
        "top/Paul_Cezanne/strip.jpg": (jpeg(6, size=(900, 130)), "extreme shape"),
        "top/Rare/only.jpg": (jpeg(7), "min_per_style"),
        "top/.DS_Store": (b"x", "operating system"),
        "__MACOSX/top/Paul_Cezanne/._a.jpg": (b"x", "operating system"),
        "../escape.jpg": (jpeg(8), "outside"),
    }
    artists.add(pack(tmp_path / archive, {name: content for name, (content, _) in fates.items()}))
    manifest = artists.curate()
    assert len(manifest) == len(fates)
    for name, (_, fate) in fates.items():
        row = manifest.loc[f"artists/art/{archive}/{name}"]
        assert fate in f"{row.status} {row.reason}", name
    assert [style.name for style in artists.curated.summary.styles] == ["Paul Cezanne"]
    assert artists.curated.summary.left_out == {"Rare": 1}
    assert {path.name for path in (artists.data / "art").iterdir()} == {archive, "collection.yaml"}


@pytest.mark.parametrize(
    ("names", "styles"),
    [
        (["wikiart/Realism/ilya-repin_a-1884.jpg", "wikiart/Baroque/rembrandt_b_c.jpg"], ["Ilya Repin", "Rembrandt"]),
        (
            ["dtd/images/banded/banded_1.jpg", "dtd/images/woven/woven_1.jpg", "dtd/labels/test1.txt"],
            ["Banded", "Woven"],
        ),
        (
            ["images/images/Frida_Kahlo/Frida_Kahlo_1.jpg", "images/images/Titian/Titian_1.jpg"],
            ["Frida Kahlo", "Titian"],
        ),
        (["train/Titian/1.jpg", "test/Titian/2.jpg"], ["Titian"]),
        (["Edgar_Degas/1.jpg", "Edgar_Degas/early/2.jpg"], ["Edgar Degas"]),
    ],
)
@pytest.mark.parametrize("unpacked", [False, True])
def test_layouts_are_recognised(artists, tmp_path, names, styles, unpacked):
    source = pack(tmp_path / "download.zip", {name: jpeg(0) if "jpg" in name else b"x" for name in names})
    if unpacked:
        shutil.unpack_archive(source, source := tmp_path / "download")
    assert list(artists.add(source).classes) == styles


def test_the_real_artgan_lists_give_their_23_artists(artists, tmp_path):
    lists = real_data("metadata/artgan")
    names = [line.split(",,")[0] for line in (lists / "artist_val").read_text().splitlines()[1:] if line.strip()]
    members = dict.fromkeys((f"wikiart/{name}" for name in names), b"\xff\xd8\xff")
    by_file_name = artists.add(pack(tmp_path / "one.zip", members))
    by_labels = artists.add(pack(tmp_path / "two.zip", members), labels=lists / "artist_val")
    assert len(by_labels.classes) == 23
    assert sorted(by_file_name.classes.values()) == sorted(by_labels.classes.values())


def test_a_later_delivery_changes_nothing_of_an_earlier_one(artists, tmp_path, monkeypatch):
    artists.add(write_pictures(tmp_path / "z first" / "Monet", range(20)).parent)
    before, shards = artists.curate(), artists.shards()
    inodes = {name: (artists.out / name).stat().st_ino for name in shards}
    later = write_pictures(tmp_path / "a later" / "MONET", range(20, 30))
    picture(3, size=(320, 256)).crop((6, 4, 316, 250)).save(later / "larger copy.jpg")
    write_pictures(later.parent / "Manet", [4, 31, 32])
    artists.add(later.parent)
    decoded, decode = [], decoding._decode
    monkeypatch.setattr(decoding, "_decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    after = artists.curate()
    assert len(decoded) == 14
    pd.testing.assert_frame_equal(after.loc[before.index], before, check_dtype=False)
    assert {name: (artists.out / name).stat().st_ino for name in shards} == inodes
    assert after.duplicate_of["artists/a later/MONET/larger copy.jpg"] == "artists/z first/Monet/3.jpg"
    assert "label conflict" in after.reason["artists/a later/Manet/4.jpg"]
    assert "Label conflicts" in curation_page(artists.curated)


def test_an_interrupted_curation_resumes_and_gives_the_same_bytes(artists, tmp_path, monkeypatch):
    artists.add(write_pictures(tmp_path / "art" / "Monet", range(30)).parent)
    artists.curate()
    shards, settings, seen = artists.shards(), params().curate, []
    shutil.rmtree(artists.root / "cache")

    def interrupt(done, total):
        if done == 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        curate(artists.data, artists.out, artists.root / "cache" / "artists", settings, progress=interrupt)
    decode = decoding._decode
    monkeypatch.setattr(decoding, "_decode", lambda *arguments: seen.append(1) or decode(*arguments))
    artists.curate()
    assert (len(seen), artists.shards()) == (10, shards)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_large_picture_is_stored_as_pillow_would_shrink_it(artists, tmp_path, mode):
    (folder := tmp_path / "art" / "Monet").mkdir(parents=True)
    large = picture(1).resize((1400, 1100)).convert(mode)
    large.save(folder / "large.jpg", quality=95)
    artists.add(tmp_path / "art")
    artists.curate()
    (row,) = artists.curated.rows
    stored = np.asarray(Image.open(io.BytesIO(artists.curated.jpeg(row))), dtype=float)
    assert np.abs(stored - np.asarray(large.convert("RGB").resize((652, 512)))).mean() < 2


def test_shards_are_the_same_where_a_file_cannot_be_kept_in_memory(tmp_path, monkeypatch):
    write_pictures(tmp_path / "art" / "Ada", range(3))
    with_it, without = Kind(tmp_path / "one"), Kind(tmp_path / "other")
    for artists in (with_it, without):
        artists.add(tmp_path / "art")
        artists.curate()
        monkeypatch.delattr("os.memfd_create", raising=False)
    assert with_it.shards() == without.shards() != {}


def test_a_shard_has_the_bytes_that_webdatasets_own_writer_gives(tmp_path):
    write_shard(tmp_path / "ours.tar", [("a", b"1" * 700, {"style": "Cézanne"}), ("b", b"2", {"style": None})])
    with webdataset.TarWriter(str(tmp_path / "theirs.tar"), encoder=False, mtime=0, format=tarfile.USTAR_FORMAT) as tar:
        tar.write({"__key__": "a", "jpg": b"1" * 700, "json": rb'{"format": 1, "style": "C\u00e9zanne"}'})
        tar.write({"__key__": "b", "jpg": b"2", "json": b'{"format": 1, "style": null}'})
    assert (tmp_path / "ours.tar").read_bytes() == (tmp_path / "theirs.tar").read_bytes()


def test_shards_are_plain_webdataset_with_each_photos_licence(tmp_path):
    photos, source = Kind(tmp_path, "photos"), write_pictures(tmp_path / "coco" / "train2017", range(6)).parent
    annotations = {
        "licenses": [{"id": 1, "name": "Attribution License"}, {"id": 2, "name": "Attribution-NonCommercial License"}],
        "images": [{"file_name": f"{n}.jpg", "license": 1 + n % 2} for n in range(6)],
        "annotations": [{"image_id": 1, "caption": "a cat"}],
    }
    (source / "captions_train2017.json").write_text(json.dumps(annotations))
    photos.add(source)
    photos.curate(licenses=["attribution license"])
    samples = list(
        webdataset.WebDataset([str(photos.out / name) for name in photos.shards()], shardshuffle=False).decode("pil")
    )
    assert sorted(sample["json"]["source"] for sample in samples) == [
        f"photos/coco/train2017/{n}.jpg" for n in (0, 2, 4)
    ]
    assert {(sample["json"]["license"], sample["json"]["collection"]) for sample in samples} == {
        ("Attribution License", "coco")
    }
    held_out = read_photos(photos.out.parent).test[0]
    assert np.array_equal(held_out.image(), next(s["jpg"] for s in samples if s["__key__"] == held_out.key))


def test_settings_aliases_and_exclusions_choose_the_styles(artists, tmp_path):
    for place, name in enumerate(["Greco", "Theotokopoulos", "Claude_Monet", "Titian"]):
        write_pictures(tmp_path / "art" / name, range(place * 10, place * 10 + 10))
    (tmp_path / "art" / "collection.yaml").write_text("styles:\n  Greco: {name: El Greco, aliases: [Theotokopoulos]}\n")
    artists.add(tmp_path / "art")

    def kept(manifest):
        return Counter(zip(*manifest[manifest.status == "kept"][["style", "split"]].values.T, strict=True))

    assert kept(artists.curate(include=["monet", "Theotokopoulos"], max_per_style=7)) == {
        **{(style, "train"): 6 for style in ("Claude Monet", "El Greco")},
        **{(style, "test"): 1 for style in ("Claude Monet", "El Greco")},
    }
    Index(excluded=(Exclusion(name="THEOTOKOPOULOS"),)).write(artists.data)
    assert {style for style, _ in kept(artists.curate())} == {"Claude Monet", "Titian"}


def test_an_archive_that_would_explode_is_refused(artists, tmp_path):
    bomb = tarfile.TarInfo("Monet/huge.jpg")
    bomb.size = 2**40
    (tmp_path / "bomb.tar").write_bytes(bomb.tobuf())
    with pytest.raises(UserError, match="100 times its size"):
        artists.add(tmp_path / "bomb.tar")


def test_validation_names_the_fault_and_runs_a_teams_own_expectations(artists, tmp_path):
    Kind(artists.root, "textures").curate()
    artists.add(write_pictures(tmp_path / "art" / "Edgar_Degas", range(3)).parent)
    contract, build = tmp_path / "artists.yaml", artists.out.parent
    shutil.copy(ROOT / "contracts" / "artists.yaml", contract)
    artists.curate(min_per_style=10)
    with pytest.raises(UserError, match='10 usable files needed; "Edgar Degas" has 3'):
        validate("artists", build, contract, params())
    artists.curate()
    validate("artists", build, contract, params())
    shipped = contract.read_text()
    contract.write_text(shipped + "  - {type: expect_column_values_to_not_be_null, kwargs: {column: license}}\n")
    with pytest.raises(UserError, match=r"license \(3 of 3 rows fail\)"):
        validate("artists", build, contract, params())
    contract.write_text(shipped + "  - {type: expect_nonsense, kwargs: {}}\n")
    with pytest.raises(UserError, match=r"artists\.yaml"):
        validate("artists", build, contract, params())


def test_flat_and_dark_pictures_are_kept_flagged_and_not_merged(artists, tmp_path):
    (folder := tmp_path / "art" / "Malevich").mkdir(parents=True)
    for shade in (0, 8, 250):
        Image.new("RGB", (200, 200), (shade,) * 3).save(folder / f"{shade}.png")
    artists.add(folder.parent)
    manifest = artists.curate()
    assert set(manifest.status) == {"kept"}
    assert manifest["flags"]["artists/art/Malevich/0.png"] == "dark grey flat"


@pytest.mark.parametrize("shortage", ["disk", "memory", "memory, reported as a broken file"])
def test_a_passing_shortage_fails_the_stage_and_rejects_no_file(artists, tmp_path, monkeypatch, shortage):
    def fail(*_, **__):
        raise {"disk": OSError(errno.ENOSPC, "No space left"), "memory": MemoryError()}.get(shortage, OSError("broken"))

    artists.add(write_pictures(tmp_path / "art" / "Monet", range(3)).parent)
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"Monet/0\.jpg.*(No space left|out of memory)"):
        if shortage == "disk":
            patch.setattr(decoding, "IN_MEMORY_BYTES", 1)
            patch.setattr(decoding.shutil, "copyfileobj", fail)
        else:
            patch.setattr("PIL.ImageFile.ImageFile.load", fail)
            patch.setattr(decoding, "DECODER_BYTES", 2**60 if "broken" in shortage else 0)
        artists.curate()
    assert list(artists.curate().status) == ["kept"] * 3


@pytest.mark.parametrize("place", [0, 0.2, 0.5, 0.9])
def test_damaged_caches_change_no_result(artists, tmp_path, place):
    artists.add(write_pictures(tmp_path / "art" / "Monet", range(12)).parent)
    manifest, shards = artists.curate(), artists.shards()
    for path in (path for path in (artists.root / "cache").rglob("*") if path.is_file()):
        with path.open("r+b") as file:
            file.seek(int(place * path.stat().st_size))
            file.write(b"\xff" * 3000)
    assert (artists.curate().equals(manifest), artists.shards()) == (True, shards)
