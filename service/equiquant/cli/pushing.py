"""Teaches files to maps, each row once."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from equiquant.cli.bookmarks import Bookmark, State
from equiquant.cli.display import counted, progress, say
from equiquant.cli.file_columns import check_rate, chosen_columns, describe, matching_columns, names_of
from equiquant.cli.options import Channel, flag_of, given
from equiquant.cli.weighing import Weighing
from equiquant.files import open_table
from equiquant.files.dialect import Dialect, TimeFormat
from equiquant.files.table import Table
from equiquant_api.arrays import Array
from equiquant_api.checks import check_name
from equiquant_api.options import Options, ScalarOptions, VectorOptions
from equiquant_api.results import Learned
from equiquant_api.rows import RowFormat
from equiquant_api.samples import Rows
from equiquant_client import AlreadyExists, AnyMap, Client, EquiquantError, InvalidArgument, NotFound, Stream


@dataclass
class Job:
    """One file for one channel of one map."""

    name: str
    """The map's."""
    channel: Channel
    table: Table
    columns: list[int]
    """The file's column for each of the map's."""
    weighing: Weighing
    bookmark: Bookmark | None = None
    """None for a pipe, and while the map does not exist."""
    state: State = State.NEW

    @property
    def read_columns(self) -> list[int]:
        return self.columns + self.weighing.columns


@dataclass
class Push:
    """Every file is opened and matched to its map before any map is made or taught."""

    client: Client
    wanted: Sequence[str]
    """The columns that the user asked for."""
    dialect: Dialect
    settings: dict[str, Any]
    """The options that the user gave for a new map."""
    time_column: str | None = None
    time_format: TimeFormat | None = None
    weight_column: str | None = None
    jobs: list[Job] = field(default_factory=list)
    _maps: dict[str, AnyMap] = field(default_factory=dict)
    """The maps that exist."""
    _formats: dict[str, RowFormat] = field(default_factory=dict)
    """The rows that each map will take, once it exists and has learned the jobs so far."""

    def add(self, name: str, path: Path, channel: Channel) -> None:
        """Check a file against the named map, and queue it."""
        earlier = [job for job in self.jobs if job.name == name]
        _refuse_repeat(path, earlier)
        if not earlier:
            self._find(check_name("map", name))
        row_format = self._formats.get(name)
        table = open_table(path, self.dialect, self.wanted or (row_format.names if row_format else ()), say)
        _refuse_repeat(table.path, earlier)  # Either file of a SigMF pair stands for both.
        weighing = Weighing.of(table, self.time_column, self.time_format, self.weight_column)
        if row_format:
            columns = matching_columns(table, self.wanted, row_format)
        else:
            columns = chosen_columns(table, self.wanted)
            row_format = RowFormat(self._new_options(table, columns))
        # A map without names will remember this file's, so the next file is matched to them.
        if not row_format.names:
            row_format = RowFormat(row_format.options, names_of(table, columns))
        self._formats[name] = row_format
        if table.complex != row_format.options.complex:
            raise table.fault(f"its values are {'complex' if table.complex else 'real'}, and the map's are not")
        check_rate(table, columns, row_format.options)
        weighing.check(table, columns, row_format.options)
        job = Job(name, channel, table, columns, weighing)
        if not table.is_pipe and not any(map(len, table.batches(job.read_columns))):
            raise table.fault("it has no rows")
        if name in self._maps and not table.is_pipe:
            job.bookmark = Bookmark(self._maps[name], channel, table, job.read_columns)
            job.state = job.bookmark.state()
        self.jobs.append(job)

    def run(self, again: bool) -> Iterator[dict[str, Any]]:
        """Teach each file, and give what it taught."""
        self._check_repeats(again)
        for job in self.jobs:
            if job.state is State.FINISHED:
                say(f"{job.table} is already in {job.name}; going on without it.")
            else:
                yield self._teach(job, self._maps.get(job.name) or self._create(job.name))

    def _find(self, name: str) -> None:
        """Look a map up. If it exists, it must have the options that the user gave."""
        try:
            model = self.client.map(name)
        except NotFound:
            return
        self._maps[name] = model
        self._formats[name] = model.row_format
        for option, value in self.settings.items():
            if _setting_of(model.options, option) != value:
                flag = flag_of(option)
                raise AlreadyExists(f"map {name!r} exists with another {flag}; leave that out, or use a new name")

    def _new_options(self, table: Table, columns: Sequence[int]) -> Options:
        """The options of a map for this file: a vector map for `--shape` or an image, and otherwise a scalar one."""
        wants_scalar = bool(self.settings.keys() & {"levels", "half_life", "half_life_seconds"})
        is_image = bool(table.size)
        if "shape" in self.settings or (is_image and not wants_scalar):
            return self._vector_options(len(columns))
        names = list(map(table.label, columns))
        if len(set(names)) < len(names):
            raise table.fault("two columns have the same name; rename one, or choose by number with --column")
        return ScalarOptions.checked(
            columns=names if table.names else len(columns),
            complex=table.complex,
            **self._rate_from(table, columns),
            **self.settings,
        )

    def _vector_options(self, dim: int) -> VectorOptions:
        """A vector map's half-life is an option of its rule."""
        settings = given(**self.settings)
        if misplaced := settings.keys() - {"shape", "rule", "half_life"}:
            raise InvalidArgument(f"{flag_of(min(misplaced))} is for scalar maps, and this would be a vector map")
        rule_options = given(half_life=settings.pop("half_life", None))
        return VectorOptions.checked(dim=dim, **settings, rule_options=rule_options)

    def _rate_from(self, table: Table, columns: Sequence[int]) -> dict[str, Any]:
        """The options that give a new map its file's sample rate, unless the user has chosen otherwise."""
        rate = table.rate_of(columns)
        if not rate or "sample_rate" in self.settings or self.weight_column or self.time_column:
            return {}
        return {"sample_rate": rate, "rate_is_from_file": True}

    def _create(self, name: str) -> AnyMap:
        model = self.client.create(name, self._formats[name].options, exist_ok=True)
        say(f"Created the {model.options.kind} map {name}.")
        self._maps[name] = model
        return model

    def _check_repeats(self, again: bool) -> None:
        """Refuse to teach anything twice, or with `again` prepare to."""
        # While a file is unfinished this command is being repeated, and its finished files were done this time round.
        resuming = any(job.state is State.UNFINISHED for job in self.jobs)
        for job in self.jobs:
            if again and job.bookmark and (job.state is State.CHANGED or not resuming):
                job.bookmark.go_back_to_start()
                job.state = State.UNFINISHED
            elif job.state is State.CHANGED:
                raise AlreadyExists(
                    f"{job.table} or the way it is read has changed since it was pushed to {job.name}; "
                    "give --again to learn all of it on top, or use a new map"
                )
        if all(job.state is State.FINISHED for job in self.jobs):
            job = self.jobs[0]
            raise AlreadyExists(f"{job.table} has already been pushed to {job.name}; give --again to learn it twice")

    def _teach(self, job: Job, model: AnyMap) -> dict[str, Any]:
        table = job.table
        bookmark = None if table.is_pipe else job.bookmark or Bookmark(model, job.channel, table, job.read_columns)
        stream = bookmark.open_stream() if bookmark else model.stream()
        start = stream.offset
        # The columns are in the map's order already. Their names are only for a map that has none to remember.
        names = () if model.row_format.names else names_of(table, job.columns)
        resumed = f", from row {start + 1:,}" if start else ""
        used = describe(table, job.columns, job.weighing.columns) + job.weighing.describe(table)
        say(f"{table} -> {job.name} ({job.channel}): {used}{resumed}.")
        try:
            with stream, progress(table.path.name, endless=table.is_pipe) as show:
                for rows, end in _after(start, table.lessons(job.read_columns)):
                    lesson = job.weighing.split(table, model.options, rows, end - len(rows))
                    stream.send(Rows(lesson.values, names), job.channel, lesson.times, weights=lesson.weights)
                    show(end, table.share_read)
        except KeyboardInterrupt:
            say(f"equiquant: interrupted; {_how_far(stream, bookmark)}")
            raise
        except (EquiquantError, OSError) as error:
            # An error of the stream counts its stored rows, so one that does not is the file's own fault.
            is_bad_row = isinstance(error, EquiquantError) and error.stored_rows is None
            if bookmark and stream.offset and is_bad_row:
                bookmark.stop(stream.offset)
            # The stream counts from this run's start, so the file's own count takes the place of its.
            cause = error.reason if isinstance(error, EquiquantError) else error
            raise EquiquantError(f"{cause}; {_how_far(stream, bookmark)}") from None
        if bookmark:
            bookmark.finish(stream.offset)
        return _report(job, model, stream.counts)


def map_names(prefix: str | None, paths: Sequence[Path]) -> list[str]:
    """A name for each file's own map."""
    stems = [re.sub(r"[^A-Za-z0-9._-]+", "-", path.stem) for path in paths]
    names = [f"{prefix}-{stem}" if prefix else stem.lstrip("._-") for stem in stems]
    for index, name in enumerate(names):
        first = names.index(name)
        if first < index:
            raise InvalidArgument(f"{paths[first]} and {paths[index]} would share the map {name!r}; rename one")
    return names


def _setting_of(options: Options, name: str) -> Any:
    """An option of the map or of its rule, or None if it has no such one."""
    rule_options = options.rule_options if options.kind == "vector" else {}
    return getattr(options, name, rule_options.get(name))


def _refuse_repeat(path: Path, earlier: Sequence[Job]) -> None:
    for job in earlier:
        if job.table.path.resolve() == path.resolve():
            raise InvalidArgument(f"{path} is given twice for map {job.name!r}")


def _after(start: int, batches: Iterable[Array]) -> Iterator[tuple[Array, int]]:
    """The rows from `start` on, each batch with the number of its last."""
    end = 0
    for rows in batches:
        already_stored = max(0, start - end)
        end += len(rows)
        if already_stored < len(rows):
            yield rows[already_stored:], end


def _report(job: Job, model: AnyMap, counts: Learned) -> dict[str, Any]:
    """Say what a file has taught, and give the same for `--json`."""
    noun = "value" if model.options.kind == "scalar" else "row"
    why = "empty or not finite" if job.weighing.weight_column is None else "empty, not finite or of weight 0"
    skipped = f"; skipped {counts.skipped:,} {why}" if counts.skipped else ""
    say(f"Learned {counted(counts.learned, noun)}{skipped}.")
    return {
        "map": job.name,
        "channel": job.channel,
        "file": str(job.table.path),
        "columns": list(map(job.table.label, job.columns)),
        "learned": counts.learned,
        "skipped": counts.skipped,
    }


def _how_far(stream: Stream, bookmark: Bookmark | None) -> str:
    stored = f"{stream.offset:,} rows are known to be stored"
    return f"{stored}, and the same command goes on from there" if bookmark else stored
