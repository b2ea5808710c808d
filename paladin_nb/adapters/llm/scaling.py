"""Makes an image fit what providers take. Importing Pillow is slow, so call this in a thread."""

import base64
import io
from functools import lru_cache

from paladin_nb.core.messages import Image

# Providers scale down anything larger themselves, after it has been uploaded.
MAX_SIDE = 1568
MAX_BYTES = 1_500_000
_ACCEPTED = ("PNG", "JPEG", "WEBP")
_ORIENTATION = 0x0112


@lru_cache(maxsize=32)
def sendable(image: Image) -> Image | None:
    """The image upright, small enough and in a common format; or None if it cannot be read."""
    from PIL import Image as Pillow, ImageOps

    try:
        data = base64.b64decode(image.data)
        with Pillow.open(io.BytesIO(data), formats=(*_ACCEPTED, "GIF", "BMP", "TIFF")) as opened:
            opened.load()
            is_small = max(opened.size) <= MAX_SIDE and len(data) <= MAX_BYTES
            if (
                is_small
                and opened.format in _ACCEPTED
                and opened.getexif().get(_ORIENTATION, 1) == 1
            ):
                return Image(media_type=f"image/{opened.format.lower()}", data=image.data)
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError):
        return None
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    flat = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture).convert("RGB")
    for kind in ("png", "jpeg"):  # PNG keeps a plot's text sharp, and JPEG keeps a photo small.
        flat.save(saved := io.BytesIO(), format=kind, quality=85)
        if saved.tell() <= MAX_BYTES:
            break
    return Image(media_type=f"image/{kind}", data=base64.b64encode(saved.getvalue()).decode())
