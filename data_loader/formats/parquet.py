"""Parquet, which pyarrow turns into the text of a table as it is read. Row n is then line n + 1."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from data_loader.errors import DataError
from data_loader.formats.text.header import is_needed
from data_loader.formats.text.tables import Csv
from data_loader.io.compression import DamagedStream
from data_loader.io.content import READ_BYTES, Content, StreamedContent

MAGIC = b"PAR1"

_BATCH_ROWS = 1 << 13


class Parquet(Csv):
    name = "parquet"


class ParquetContent(StreamedContent):
    def __init__(self, packed: Content) -> None:
        super().__init__(packed, None)
        self._rows = 0

    def likely_size(self) -> int:
        size = 0
        with self._packed.as_file() as file, suppress(DamagedStream):
            for batches, block in enumerate(self._unpack(file), 1):
                size += len(block)
                if size > 1 << 22 and batches * _BATCH_ROWS < self._rows:
                    return size * self._rows // (batches * _BATCH_ROWS)
        return size

    def _unpack(self, file: BinaryIO) -> Iterator[bytes]:
        try:
            import pyarrow
            import pyarrow.csv
            import pyarrow.parquet
        except ImportError:
            cure = 'in the clone, pip install ".[parquet]"; or save it as CSV'
            raise DataError(f"{self.path}: this is Parquet, which needs pyarrow: {cure}") from None
        try:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=READ_BYTES, page_checksum_verification=True)
            self._rows = table.metadata.num_rows
            for number, batch in enumerate(table.iter_batches(_BATCH_ROWS, columns=_columns(table), use_threads=False)):
                pyarrow.csv.write_csv(batch, text := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=not number))
                yield text.getvalue()
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            if getattr(error, "errno", None):  # the disk's fault
                raise
            cause = " ".join(str(error).split())[:200]
            raise DamagedStream(f"the Parquet file is corrupt or cut off ({cause!r})") from None


def _columns(table: Any) -> list[str]:
    """The columns worth unpacking. Up to three are all kept, as their content may tell what their names do not."""
    names = [field.name for field in table.schema_arrow if not field.type.num_fields]
    return [name for name in names if len(names) <= 3 or is_needed(name)] or names
