"""Reads figures and images, says what they show, and scales them for a model.

Pillow loads on first use.
"""

import base64
import hashlib
import io
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from paladin_nb.adapters.records.record import bytes_digest
from paladin_nb.adapters.variables import is_from
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Image

_MAX_MEGABYTES = 20
_MAX_KEPT_SIDE = 2048
# Providers scale down anything larger themselves, after it has been uploaded.
_MAX_SENT_SIDE = 1568
_MAX_SENT_BYTES = 1_500_000
_ACCEPTED = ("PNG", "JPEG", "WEBP")
_READ = (*_ACCEPTED, "GIF", "BMP", "TIFF")
_ORIENTATION = 0x0112
# Not `mimetypes`: its answers come from the system, and on Windows from the registry.
_MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".bmp": "image/bmp",
    ".tif": "image/tiff",
    ".tiff": "image/tiff",
}
# Those that may be shown. Not SVG: it can hold a script, and a fresh output is not sanitized.
SAFE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Picture(NamedTuple):
    """An image, and the `facts` of what it shows, for records."""

    image: Image
    facts: Any


def picture_of(value: Any) -> Picture | None:
    """The image that `value` is, or None if it is not one."""
    if is_from(value, "matplotlib.axes", "Axes"):
        value = value.figure
    if is_from(value, "matplotlib.figure", "Figure"):
        return figure_picture(value)
    if is_from(value, "PIL.Image", "Image"):
        from PIL import ImageOps

        copy, png = ImageOps.exif_transpose(value).convert("RGBA"), io.BytesIO()
        copy.thumbnail((_MAX_KEPT_SIDE, _MAX_KEPT_SIDE))
        copy.save(png, format="png", compress_level=1)
        return Picture(image_of("image/png", png.getvalue()), _pixels([value]))
    if media_type := _media_type(value):
        data = _read(value) if isinstance(value, Path) else value
        return Picture(image_of(media_type, data), _content(data))
    return None


def is_picture(value: Any) -> bool:
    """Whether `picture_of` would give one. Nothing is read or drawn."""
    return bool(
        _media_type(value)
        or is_from(value, "PIL.Image", "Image")
        or is_from(value, "matplotlib.figure", "Figure")
        or is_from(value, "matplotlib.axes", "Axes")
    )


def _media_type(value: Any) -> str | None:
    """Of a file by its name, or of its bytes."""
    if isinstance(value, Path):
        return _MEDIA_TYPES.get(value.suffix.lower())
    if isinstance(value, bytes):
        from PIL import Image as Pillow

        with suppress(Exception), Pillow.open(io.BytesIO(value), formats=_READ) as opened:
            return opened.get_format_mimetype()
    return None


def figure_picture(figure: Any) -> Picture:
    png = _drawn(figure)
    return Picture(image_of("image/png", png), figure_facts(figure, png))


def figure_facts(figure: Any, png: bytes | None = None) -> dict[str, Any]:
    """What a drawn figure plots. Pixels differ between machines, and are a last resort."""
    facts: dict[str, Any] = {}
    is_whole = False
    with suppress(Exception):
        from paladin_nb.adapters.plotted import plotted

        facts, is_whole = plotted(figure)
    return facts if is_whole else {**facts, "pixels": _content(png or _drawn(figure))}


def encoded_content(encoded: str | bytes) -> str:
    """What an image shows, however it was compressed. A text is taken for base64."""
    if isinstance(encoded, bytes):
        return _content(encoded)
    try:
        return _content(base64.b64decode(encoded))
    except ValueError:
        return _content(encoded.encode(errors="backslashreplace"))


def image_of(media_type: str, data: bytes) -> Image:
    return Image(media_type=media_type, data=base64.b64encode(data).decode())


@lru_cache(maxsize=32)
def sendable(image: Image) -> Image | None:
    """The image upright, small enough and in a common format; or None if it cannot be read."""
    from PIL import Image as Pillow, ImageOps

    try:
        data = base64.b64decode(image.data)
        with Pillow.open(io.BytesIO(data), formats=_READ) as opened:
            opened.load()
            is_small = max(opened.size) <= _MAX_SENT_SIDE and len(data) <= _MAX_SENT_BYTES
            if (
                is_small
                and opened.format in _ACCEPTED
                and opened.getexif().get(_ORIENTATION, 1) == 1
            ):
                return Image(media_type=f"image/{opened.format.lower()}", data=image.data)
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError):
        return None
    picture.thumbnail((_MAX_SENT_SIDE, _MAX_SENT_SIDE))
    flat = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture).convert("RGB")
    for kind in ("png", "jpeg"):  # PNG keeps a plot's text sharp, and JPEG keeps a photo small.
        flat.save(saved := io.BytesIO(), format=kind, quality=85)
        if saved.tell() <= _MAX_SENT_BYTES:
            break
    return image_of(f"image/{kind}", saved.getvalue())


def _drawn(figure: Any) -> bytes:
    """With the inline backend's settings, so it equals the same figure when displayed."""
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", dpi=figure.dpi)
    return png.getvalue()


def _content(data: bytes) -> str:
    from PIL import Image as Pillow, ImageSequence

    # Each of Pillow's decoders has errors of its own.
    with suppress(Exception), Pillow.open(io.BytesIO(data), formats=_READ) as opened:
        return _pixels(ImageSequence.Iterator(opened))
    return f"{len(data)} bytes, digest {bytes_digest(data)}"


def _pixels(frames: Iterable[Any]) -> str:
    from PIL import ImageOps

    whole, size = hashlib.sha256(), ""
    for frame in frames:
        upright = ImageOps.exif_transpose(frame)
        # RGBA would clip the values of these.
        mode = "F" if upright.mode == "F" else "I" if upright.mode.startswith("I") else "RGBA"
        whole.update(upright.convert(mode).tobytes())
        size = f"{upright.width} by {upright.height}"
    return f"{size} pixels, digest {whole.hexdigest()[:16]}"


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > _MAX_MEGABYTES * 2**20:
            raise ConfigurationError(f"{path} is over {_MAX_MEGABYTES} MB. Scale it down first.")
        return path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"The image {path} cannot be read: {error.strerror}.") from None
