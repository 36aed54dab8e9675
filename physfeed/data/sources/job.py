"""Copying a file's samples into a store."""

from pathlib import Path

from physfeed.data.sources.opened import OpenedFile, Request
from physfeed.data.store import StoreWriter
from physfeed.errors import PhysfeedError
from physfeed.files import content_digest, written_aside
from physfeed.numerics.batches import pieces
from physfeed.progress import Progress
from physfeed.settings import Settings


class Job(Settings):
    request: Request
    digest: str

    def run(self, output: Path, progress: Progress) -> None:
        if content_digest(self.request.source.path) != self.digest:
            raise PhysfeedError("its file changed after the workflow started. Run it again.")
        opened = OpenedFile(self.request, self.digest)
        assert opened.spec.origin is not None
        progress(" ".join(opened.spec.origin.notes), always=True)
        names, total = [*opened.layout.inputs, *opened.layout.outputs], opened.samples.total
        with written_aside(output) as scratch:
            writer = StoreWriter(scratch, opened.spec)
            for piece in pieces(range(total), opened.chunk):
                writer.write(piece, opened.read_unchecked(names, piece), {})
                progress(f"copied {piece.stop} of {total} samples")
            writer.describe(opened.numbers)
