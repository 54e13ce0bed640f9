"""Where painted files go."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import picture
from txst import UserError
from txst.style.batch import paint_file, plan_outputs
from txst.style.images import open_image


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.avif"])
def test_only_a_file_that_txst_wrote_is_replaced_unasked(tmp_path, name):
    picture(1).save(photo := tmp_path / "photo.png")
    picture(2).save(target := tmp_path / name)
    with pytest.raises(UserError, match=f"did not write .*{name}"):
        plan_outputs([photo], target)
    (job,) = plan_outputs([photo], target, overwrite=True)
    paint_file(*job, lambda image: image)
    assert plan_outputs([photo], target) == [job]


def test_an_input_under_a_second_name_is_never_replaced(tmp_path):
    """A hard link stands for a file system that ignores case."""
    picture(1).save(photo := tmp_path / "IMG.JPG")
    (tmp_path / "other.jpg").hardlink_to(photo)
    with pytest.raises(UserError, match="is an input"):
        plan_outputs([photo], tmp_path / "other.jpg", overwrite=True)


def test_opening_images_on_many_threads_leaves_the_warning_filters_alone(tmp_path):
    picture(1).save(photo := tmp_path / "photo.png")
    open_image(photo).close()
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        during = list(pool.map(lambda _: open_image(photo).close() or list(warnings.filters), range(2000)))
    assert all(filters == before for filters in during)
