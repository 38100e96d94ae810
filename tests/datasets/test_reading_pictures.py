import struct

import imagecodecs
import numpy as np
import pytest
from dataset_helpers import noise, read
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from epitomic.errors import InputError
from epitomic.model.axes import Axes


@pytest.mark.parametrize("suffix", [".png", ".BMP", ".pgm", ".gif"])
def test_grey(tmp_path, suffix):
    Image.fromarray(noise(6, 7)).save(tmp_path / f"a{suffix}")
    image = read(tmp_path / f"a{suffix}")
    assert (image.layout.letters, image.axes, image.layout.rgb) == ("YX", Axes(None, 2), False)
    assert_array_equal(image.data, noise(6, 7), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_keeps_its_depth_and_loses_its_alpha(tmp_path, channels, dtype):
    data = noise(6, 7, channels, dtype=dtype)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(data))
    image = read(tmp_path / "a.png")
    assert_array_equal(image.data, data[..., :3] if channels > 2 else data[..., 0], strict=True)
    assert image.layout.rgb == (channels > 2)
    assert bool(image.notes) == (channels % 2 == 0)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".gif", ".tif"])
def test_a_palette_is_colours_or_labels(tmp_path, suffix):
    indices, colors = noise(6, 7) % 4, noise(4, 3)
    picture = Image.fromarray(indices)
    picture.putpalette(colors.tobytes())
    picture.save(tmp_path / f"a{suffix}")
    assert_array_equal(read(tmp_path / f"a{suffix}").data, colors[indices], strict=True)
    assert_array_equal(read(tmp_path / f"a{suffix}", labels=True).data, indices, strict=True)


def test_only_grey_colour_pictures_are_labels(tmp_path):
    Image.fromarray(noise(6, 7)).convert("RGB").save(tmp_path / "a.png")
    assert_array_equal(read(tmp_path / "a.png", labels=True).data, noise(6, 7))
    Image.fromarray(noise(6, 7, 3)).save(tmp_path / "b.png")
    with pytest.raises(InputError, match=r"b\.png: it holds colours"):
        read(tmp_path / "b.png", labels=True).data[...]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise(8, 16, 3)).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as file:
        assert_array_equal(read(tmp_path / "a.jpg").data, ImageOps.exif_transpose(file))


def test_cmyk_becomes_rgb(tmp_path):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "a.jpg")
    np.testing.assert_allclose(read(tmp_path / "a.jpg").data[3, 3], [255, 0, 0], atol=2)


def test_an_animation_is_frames(tmp_path):
    data = noise(3, 6, 7, 3)
    first, *rest = map(Image.fromarray, data)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest)
    image = read(tmp_path / "a.gif")
    assert (image.layout.letters, image.axes) == ("TYXC", Axes(3, 2))
    assert_array_equal(image.data, data)


def test_opening_reads_only_the_header(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(noise(60, 70))[:200])
    image = read(tmp_path / "a.png")
    assert image.data.shape == (60, 70)
    with pytest.raises(InputError, match=r"a\.png"):
        image.data[0]


def test_a_grey_animation(tmp_path):
    first, second = Image.fromarray(noise(24, 32)), Image.fromarray(noise(24, 32) + 1)
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    assert_array_equal(read(tmp_path / "a.gif").data[..., 2], [first, second])


def test_an_animated_png_keeps_sixteen_bits(tmp_path):
    data = noise(2, 6, 7, 3, dtype="uint16")
    (tmp_path / "a.png").write_bytes(imagecodecs.apng_encode(data))
    assert_array_equal(read(tmp_path / "a.png").data, data, strict=True)


@pytest.mark.parametrize(("top", "dtype"), [(3, "u1"), (4095, ">u2")])
def test_a_pgm_is_not_stretched(tmp_path, top, dtype):
    data = (noise(6, 7, dtype="uint16") & top).astype(dtype)
    (tmp_path / "a.pgm").write_bytes(b"P5 7 6 %d\n" % top + data.tobytes())
    assert_array_equal(read(tmp_path / "a.pgm").data, data)


def test_transparent_pixels_are_not_labels(tmp_path):
    layer = np.full((6, 7, 4), (255, 255, 255, 0), np.uint8)
    layer[2] = 9, 9, 9, 255
    Image.fromarray(layer).save(tmp_path / "a.png")
    assert_array_equal(read(tmp_path / "a.png", labels=True).data[:, 0], [0, 0, 9, 0, 0, 0])
    layer[2] = 0, 0, 0, 255
    Image.fromarray(layer).save(tmp_path / "b.png")
    with pytest.raises(InputError, match="black and transparent"):
        read(tmp_path / "b.png", labels=True).data[...]


def test_a_jpeg_is_not_labels(tmp_path):
    Image.fromarray(noise(8, 8) % 3).save(tmp_path / "a.jpg")
    with pytest.raises(InputError, match="use PNG or TIFF"):
        read(tmp_path / "a.jpg", labels=True)


def test_a_small_file_cannot_claim_a_huge_picture(tmp_path):
    Image.new("RGB", (8, 8)).save(path := tmp_path / "a.jpg")
    real, claimed = (struct.pack(">BHHB", 8, side, side, 3) for side in (8, 13000))
    path.write_bytes(path.read_bytes().replace(real, claimed))
    with (
        pytest.warns(Image.DecompressionBombWarning),
        pytest.raises(InputError, match="too little"),
    ):
        read(path)
