"""Records as one line of text, for a notebook to carry. docs/record-format.md has the format."""

import base64
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence

from paladin_nb.adapters.records.folder import FILE, TOPIC, RecordFolder
from paladin_nb.adapters.records.recorder import RecordLog
from paladin_nb.adapters.records.rows import lines_for
from paladin_nb.core.errors import ConfigurationError

_VERSION = 1
_MAX_MEGABYTES = 100
_MAX_BYTES = _MAX_MEGABYTES * 2**20
_MAX_FILES = 100_000
_LIMITS = f"{_MAX_MEGABYTES} MB unpacked, in {_MAX_FILES:,} files"
# zlib's code for a gzip stream, which has a checksum and which any system can unpack.
_GZIP = 31
_START = re.compile(rb"paladin_records (\d{1,4})\n")
_HEADING = re.compile(r"(([^/]++)/([^ ]++)) (\d{1,10})\n")
_LONGEST_HEADING = 200


def used_files(log: RecordLog, folders: Sequence[RecordFolder]) -> Iterator[tuple[str, bytes]]:
    """Each record that the kernel has used, by its id. A map's file has only the rows used."""
    for id in sorted(log.used):
        topic, _, name = id.partition("/")
        holder = next((each for each in folders if each.has(id)), None)
        if holder is None:
            raise ConfigurationError(
                f"The record {id} has been deleted since this kernel used it. "
                "Restart the kernel, run all cells and try again."
            )
        try:
            with holder.open(id) as file:
                rows = log.rows.get(topic, ())
                yield id, lines_for(file, rows) if name.endswith(".jsonl") else file.read()
        except OSError as error:
            raise ConfigurationError(f"The record {id} cannot be read: {error.strerror}.") from None


def pack(files: Iterator[tuple[str, bytes]]) -> str:
    """Equal files give equal text."""
    plain = bytearray(b"paladin_records %d\n" % _VERSION)
    for count, (id, data) in enumerate(files, 1):
        plain += b"%s %d\n%s" % (id.encode(), len(data), data)
        if len(plain) > _MAX_BYTES or count > _MAX_FILES:
            raise ConfigurationError(
                f"These records are too large for a cell, which holds {_LIMITS}. "
                "Send the records folder with the notebook."
            )
    return base64.b64encode(zlib.compress(plain, wbits=_GZIP)).decode()


def unpack(text: str) -> Mapping[str, bytes]:
    """The files by id, all or none. White space in the text does not count."""
    plain = io.BytesIO(_inflated(text))
    start = _START.fullmatch(plain.readline(_LONGEST_HEADING))
    if start is None:
        raise _damaged()
    if (version := int(start[1])) > _VERSION:
        raise ConfigurationError(
            f"This cell's records are packed in the newer format {version}. Upgrade paladin_nb."
        )
    files: dict[str, bytes] = {}
    while line := plain.readline(_LONGEST_HEADING):
        heading = _HEADING.fullmatch(line.decode(errors="replace"))
        if not (heading and TOPIC.fullmatch(heading[2]) and FILE.fullmatch(heading[3])):
            raise _damaged()
        if (id := heading[1]) in files:
            raise _damaged()
        size = int(heading[4])
        files[id] = plain.read(size)
        if len(files[id]) != size:
            raise _damaged()
        if len(files) > _MAX_FILES:
            raise _too_large()
    return files


def _inflated(text: str) -> bytes:
    inflater = zlib.decompressobj(wbits=_GZIP)
    try:
        packed = base64.b64decode("".join(text.split()), validate=True)
        plain = inflater.decompress(packed, _MAX_BYTES + 1)
    except (ValueError, zlib.error):
        raise _damaged() from None
    if len(plain) > _MAX_BYTES:
        raise _too_large()
    if not inflater.eof or inflater.unused_data:
        raise _damaged()
    return plain


def _damaged() -> ConfigurationError:
    return ConfigurationError(
        "This cell's records are cut short or changed, so none was loaded. "
        "Restore the cell, or make it anew with `%paladin records embed`."
    )


def _too_large() -> ConfigurationError:
    return ConfigurationError(f"This cell's records are over the limit of {_LIMITS}.")
