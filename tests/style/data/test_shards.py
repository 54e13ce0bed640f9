import dataclasses

import pytest

from txst import UserError
from txst.style.data.shards import map_batches, open_local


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
