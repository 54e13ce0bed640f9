import dataclasses
import io
import zlib

import pytest

from txst import UserError
from txst.style.curation.shards import map_batches, open_local


def test_a_pass_opens_each_shard_once_and_gives_what_seeking_gives(dataset):
    opened = []

    def opener(shard):
        opened.append(shard)
        return open_local(shard)

    red, blue = ([dataclasses.replace(s, open_shard=opener) for s in split.train] for split in dataset.styles.values())
    batches = [[blue[5], red[1]], [red[0]], [blue[2], blue[0], blue[5]]]
    streamed = map_batches(batches, lambda images: images)
    assert len(opened) == len(set(opened)) == 2
    assert streamed == [[sample.image() for sample in batch] for batch in batches]


def test_a_shard_that_lacks_an_image_is_named(dataset):
    with pytest.raises(UserError, match=r"\.tar lacks images"):
        map_batches([[dataclasses.replace(dataset.photos.train[0], key="gone")]], len)


@pytest.mark.parametrize("place", [0.1, 0.5, 0.9])
def test_one_flipped_bit_in_a_streamed_shard_is_an_error(dataset, place):
    sample = dataset.photos.train[0]
    content = bytearray(sample.shard.read_bytes())
    content[sample.offset + int(place * sample.size)] ^= 1
    damaged = dataclasses.replace(sample, crc32=zlib.crc32(sample.jpeg()), open_shard=lambda _: io.BytesIO(content))
    for read in (damaged.image, lambda: map_batches([[damaged]], len)):
        with pytest.raises(UserError, match=r"\.tar is damaged"):
            read()
