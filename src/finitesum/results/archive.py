"""An .npz file of a JSON header and arrays, written whole or not at all, and read with care."""

import contextlib
import errno
import io
import json
import math
import os
import stat
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from finitesum.inputs.arrays import Array

FilePath = str | os.PathLike[str]

_HEADER = "finitesum"
#: We do not compress, but another tool may have. This is how much that may add to a file.
_MOST_UNPACKED = 64 << 20
#: Windows refuses to replace a file that a reader has open, so wait these seconds in turn.
_WAITS = (0.01, 0.03, 0.1, 0.3, 1.0)


def write_archive(path: FilePath, header: object, arrays: Mapping[str, Array]) -> None:
    """Write the file, leaving any earlier one whole if that fails."""
    entries = {_HEADER: np.array(json.dumps(header, allow_nan=False)), **arrays}
    with blaming(path), _replacing(path) as file:
        np.savez(file, allow_pickle=False, **entries)


@contextlib.contextmanager
def blaming(path: FilePath) -> Iterator[None]:
    """Name the user's path in an OSError, in place of a hidden file beside it."""
    try:
        yield
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from error


def hidden_beside(path: FilePath, ending: str) -> Path:
    """Name a helper file that belongs to this path and to no other."""
    target = Path(os.path.realpath(path))
    tag = zlib.crc32(os.fsencode(target.name))  # the name is cut, to leave room for the rest
    return target.parent / f".{target.name[:40]}.{tag:08x}.{ending}"


def regular_file_mode(path: FilePath) -> int | None:
    """Return the permissions of the file, or None if there is none. Refuse anything else."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        code = errno.EISDIR if stat.S_ISDIR(mode) else errno.EINVAL
        raise OSError(code, "Not a regular file", os.fspath(path))
    return stat.S_IMODE(mode)


@contextlib.contextmanager
def _replacing(path: FilePath) -> Iterator[BinaryIO]:
    mode, draft = regular_file_mode(path), hidden_beside(path, f"{os.urandom(4).hex()}.tmp")
    at_first = 0o666 if mode is None else 0o600
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, at_first)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode)
        _replace(draft, os.path.realpath(path))
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _replace(draft: Path, target: str) -> None:
    for wait in _WAITS:
        with contextlib.suppress(PermissionError):
            os.replace(draft, target)
            break
        time.sleep(wait)
    else:
        os.replace(draft, target)
    # The new name survives a power cut once its folder is synced, where the system allows that.
    with contextlib.suppress(OSError):
        folder = os.open(draft.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read_archive(path: FilePath) -> tuple[Any, dict[str, Array]]:
    """Return the header and the arrays, or raise a ValueError that gives the cause."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise ValueError("it is empty or not an .npz file")
        try:
            with zipfile.ZipFile(file) as archive:
                entries = archive.infolist()
                if f"{_HEADER}.npy" not in archive.namelist():
                    raise ValueError("it was not written by finitesum")
                _refuse_bombs(entries, os.fstat(file.fileno()).st_size)
                arrays = {entry.filename[:-4]: _array(archive, entry) for entry in entries}
            return json.loads(str(arrays.pop(_HEADER))), arrays
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"it is truncated or damaged ({error})") from None


def _refuse_bombs(entries: list[zipfile.ZipInfo], size: int) -> None:
    # zipfile unpacks any other kind of compression without a bound.
    if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
        raise ValueError("it is compressed in a way that .npz files are not")
    if sum(entry.file_size for entry in entries) > size + _MOST_UNPACKED:
        raise ValueError(
            f"it would unpack to more than the limit, which is {_MOST_UNPACKED >> 20} MiB "
            "above the file's own size"
        )


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array:
    """Read an entry. np.load would allocate whatever it declares, before its checksum is known."""
    with archive.open(entry) as stream:
        content = io.BytesIO(stream.read(entry.file_size))
    np.lib.format.read_magic(content)
    shape, _, dtype = np.lib.format.read_array_header_1_0(content)
    if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
        raise ValueError(
            f"its entry {entry.filename} declares the shape {shape}, which is over the limit of "
            f"the {entry.file_size} bytes that it holds"
        )
    content.seek(0)
    return np.asarray(np.load(content, allow_pickle=False))
