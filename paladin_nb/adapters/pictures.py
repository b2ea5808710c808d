"""A figure, a PIL image or an image file as an image for a model."""

import base64
import io
import sys
from pathlib import Path
from typing import Any

from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import Image

MAX_FILE_MEGABYTES = 20
MAX_SIDE = 2048
# Not `mimetypes`: its answers come from the system, and on Windows from the registry.
_MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}


def picture_of(value: Any) -> Image | None:
    """The image that `value` is, or None if it is not one."""
    figures, axes, pil = map(sys.modules.get, ("matplotlib.figure", "matplotlib.axes", "PIL.Image"))
    if axes and isinstance(value, axes.Axes):
        value = value.figure
    if figures and isinstance(value, figures.Figure):
        return figure_image(value)
    if pil and isinstance(value, pil.Image):
        copy, png = value.convert("RGBA"), io.BytesIO()
        copy.thumbnail((MAX_SIDE, MAX_SIDE))
        copy.save(png, format="png")
        return _encoded("image/png", png.getvalue())
    if isinstance(value, Path) and (media_type := _MEDIA_TYPES.get(value.suffix.lower())):
        return _encoded(media_type, _read(value))
    return None


def figure_image(figure: Any) -> Image:
    """Drawn with the inline backend's settings, so it equals the same figure when displayed."""
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight", dpi=figure.dpi)
    return _encoded("image/png", png.getvalue())


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_MEGABYTES * 2**20:
            raise ConfigurationError(
                f"{path} is over {MAX_FILE_MEGABYTES} MB. Scale it down first."
            )
        return path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"The image {path} cannot be read: {error.strerror}.") from None


def _encoded(media_type: str, data: bytes) -> Image:
    return Image(media_type=media_type, data=base64.b64encode(data).decode())
