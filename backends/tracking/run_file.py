"""A run in one file, which `compare` reads without the home that it came from."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path

from memhorizon.backends.tracking.arrow_tables import from_row
from memhorizon.backends.tracking.bundle import BUNDLE, encode_bundle, read_bundle
from memhorizon.backends.tracking.records import FORMAT, StoredRun, check_format, encode_json
from memhorizon.core.errors import InputError, require
from memhorizon.core.run.job import JobInfo

_ABOUT = "run.json"
_MAX_BYTES = 4 * 10**9  # unpacked, of which a run of a million samples takes under a tenth


def encode_run_file(run: StoredRun) -> bytes:
    about = asdict(replace(run, jobs=[])) | {"format": FORMAT, "jobs": [asdict(job.info) for job in run.jobs]}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_ABOUT, encode_json(about))
        archive.writestr(BUNDLE, encode_bundle(run.jobs))
    return file.getvalue()


def read_run_file(path: Path) -> StoredRun:
    damaged = f"{path} is damaged, or is not a file that `memhorizon baseline --out` wrote"
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            require(size <= _MAX_BYTES, f"{path} unpacks to {size:,} bytes, and the limit is {_MAX_BYTES:,}")
            about = json.loads(archive.read(_ABOUT))
            check_format(about["format"], path)
            infos = [from_row(JobInfo, row) for row in about["jobs"]]
            jobs = read_bundle(io.BytesIO(archive.read(BUNDLE)), infos)
        require(jobs is not None, damaged)
        return from_row(StoredRun, about | {"jobs": jobs})
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(damaged) from error
