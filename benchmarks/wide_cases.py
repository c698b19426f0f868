"""What `make bench` times: maps with inputs of many sizes, and for each verb its call, its command and its peer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import datasketches
import faiss
import numpy as np
from scipy.signal import istft, stft, welch
from sklearn.cluster import MiniBatchKMeans
from sklearn.mixture import GaussianMixture

from benchmarks.harness import cut
from equiquant import ScalarMap, VectorMap, from_bytes

LEVELS = [0.01, 0.5, 0.99]
FRAME_SECONDS = 0.032
START = 1.7e9  # Of the timestamps, in seconds since 1970.


class Operation(NamedTuple):
    call: Callable
    """Takes the map, in process or on the server."""
    command: str | None
    """MAP is the map's name. INPUT is a file of `rows`, PIN a pin, and OTHER a copy of the map."""
    peer_name: str
    peer: Callable
    traffic: int = 0
    """The bytes that must cross the wire."""
    rows: np.ndarray | None = None
    """By default, the case's."""
    prepare: Callable = lambda model: None
    """Spoils the map's caches, outside the timing."""
    cold: bool = False
    """Whether each run needs a fresh copy of the map."""


@dataclass
class Case:
    """A map that has learned, and an input. Each of the `verbs` is a method, which gives an `Operation`."""

    verbs: str
    rows: int
    columns: int = 1
    dtype: str = "float32"
    options: dict = field(default_factory=dict)

    def __str__(self):
        words = [type(self).__name__.lower(), f"{self.rows:,} x {self.columns:,}"]
        words += [self.dtype] if self.dtype != "float32" else []
        return ", ".join(words + [f"{name}={value}" for name, value in self.options.items()])

    @cached_property
    def rng(self):
        return np.random.default_rng(0)

    @cached_property
    def x(self):
        return self.draw(self.rows)

    def draw(self, rows, signal=1.0):
        size = (rows, self.columns) if self.columns > 1 else rows
        return (1000 * (signal * self.signal(size) + self.rng.normal(size=size))).astype(self.dtype)

    def signal(self, size):
        return self.rng.laplace(size=size)

    def touch(self, model):
        model.update(self.x[:1])

    def learning(self, peer_name, peer):
        return Operation(lambda model: model.update(self.x), "push MAP INPUT --again", peer_name, peer, self.x.nbytes)

    def denoising(self, peer_name, peer):
        traffic = self.x.nbytes + 8 * self.x.size
        return Operation(lambda model: model.denoise(self.x), "denoise MAP INPUT -o y.npy", peer_name, peer, traffic)


class Scalar(Case):
    @cached_property
    def model(self):
        model = ScalarMap(columns=self.columns, **self.options)
        timestamp = START if "half_life_seconds" in self.options else None
        for channel, signal in ("observed", 1), ("noise", 0):
            model.update(self.draw(max(2000, 1_000_000 // self.columns), signal), channel, timestamp)
        return model

    @property
    def by_column(self):
        return self.x.reshape(self.rows, -1).T

    def sketches(self):
        sketches = [datasketches.kll_floats_sketch(200) for _ in range(self.columns)]
        for sketch in sketches:
            sketch.update(self.rng.standard_normal(5000, np.float32))
        return sketches

    def asking(self, call, command, question):
        """After one more row, so that neither side can repeat its last answer."""
        sketches = self.sketches()

        def ask():
            for sketch in sketches if command.startswith("drift") else sketches[:1]:
                sketch.update(0.0)
                question(sketch)

        return Operation(call, command, "KLL", ask, prepare=self.touch)

    def learn(self):
        floats = self.x.astype(np.result_type(self.x, np.float32))
        if self.columns > 1:
            sketch = datasketches.vector_of_kll_floats_sketches(200, self.columns)
        else:
            sketch = (datasketches.kll_doubles_sketch if self.dtype == "float64" else datasketches.kll_floats_sketch)(
                200
            )
        return self.learning("KLL", lambda: sketch.update(floats))

    def learn_weights(self):
        weights = self.rng.exponential(size=self.rows)
        return self.learn()._replace(
            call=lambda model: model.update(self.x, weights=weights),
            command=f"push MAP INPUT --again --weight-column {self.columns}",
            traffic=self.x.nbytes + weights.nbytes,
            rows=np.column_stack([self.x, weights]),
        )

    def learn_timestamps(self):
        times = START + np.sort(self.rng.uniform(0, 3600, self.rows))
        return self.learn()._replace(
            call=lambda model: model.update(self.x, timestamp=times),
            command=f"push MAP INPUT --time-column {self.columns} --time-format unix",
            traffic=self.x.nbytes + times.nbytes,
            rows=np.column_stack([self.x, times]),
            cold=True,
        )

    def quantize(self, levels=None):
        result = self.model.quantize(self.x, levels=levels)
        pairs = list(zip(result.codebooks, self.by_column, strict=True))
        return Operation(
            lambda model: model.quantize(self.x, levels=levels),
            "quantize MAP INPUT -o codes.npy" + (f" --levels {levels}" if levels else ""),
            "searchsorted",
            lambda: [book.thresholds.searchsorted(values, "right") for book, values in pairs],
            self.x.nbytes + result.codes.nbytes,
        )

    def quantize_levels(self):
        return self.quantize(levels=10)

    def decode(self):
        """Its command reads what that of `quantize` writes."""
        result = self.model.quantize(self.x)
        pairs = list(zip(result.codebooks, result.codes.reshape(self.rows, -1).T, strict=True))
        command = "quantize MAP INPUT -o codes.npy; decode codes.npy -o y.npy"
        return Operation(lambda _: result.decode(), command, "np.take", lambda: [b.values.take(c) for b, c in pairs])

    def quantiles(self):
        command = "quantiles MAP " + " ".join(map(str, LEVELS))
        return self.asking(lambda model: model.quantiles(LEVELS), command, lambda sketch: sketch.get_quantiles(LEVELS))

    def codebook_levels(self):
        tenths = np.arange(1, 10) / 10
        command = "codebook MAP --levels 10 --json"
        return self.asking(
            lambda model: model.codebook(levels=10), command, lambda sketch: sketch.get_quantiles(tenths)
        )

    def drift(self):
        books = self.model.codebooks()
        splits = np.linspace(-2, 2, len(books[0]) - 1).tolist()
        return self.asking(lambda model: model.drift(books), "drift MAP PIN --json", lambda kll: kll.get_pmf(splits))

    def denoise(self):
        pairs = list(zip(self.model.codebooks(), self.by_column, strict=True))
        return self.denoising("np.interp", lambda: [np.interp(x, book.values, book.values) for book, x in pairs])

    def clean_codebook(self):
        unsorted = self.rng.normal(size=1_000_000)
        command = "codebook MAP --source clean --json"
        return Operation(
            lambda model: model.codebook("clean"), command, "sort 1M", lambda: np.sort(unsorted), cold=True
        )

    def merge(self):
        snapshot = self.model.to_bytes()
        other = from_bytes(snapshot)
        pairs = list(zip(self.sketches(), self.sketches(), strict=True))
        return Operation(
            lambda model: model.merge(other),
            "merge MAP OTHER",
            "KLL",
            lambda: [first.merge(second) for first, second in pairs],
            len(snapshot),
        )


class Waveform(Case):
    @property
    def rate(self):
        return self.options["sample_rate"]

    @property
    def framing(self):
        return {"fs": self.rate, "nperseg": max(64, round(FRAME_SECONDS * self.rate))}

    @cached_property
    def model(self):
        model = ScalarMap(columns=self.columns, **self.options)
        model.update(self.draw(20 * self.rate))
        return model

    def signal(self, size):
        """A tone that sounds for half a second in every one and a half."""
        time = np.arange(np.atleast_1d(size)[0]) / self.rate
        tone = 5 * np.sin(0.1 * self.rate * time) * (time % 1.5 < 0.5)
        return tone if self.columns == 1 else tone[:, None]

    def learn(self):
        return self.learning("welch", lambda: welch(self.x.T, **self.framing))

    def denoise(self):
        return self.denoising("stft, istft", lambda: istft(stft(self.x.T, **self.framing)[2], **self.framing))

    def denoise_stream(self):
        """In chunks of a tenth of a second."""
        chunks = cut(self.x, self.rate // 10)
        return self.denoise()._replace(call=lambda model: list(model.denoise_stream(chunks)), command=None)

    def noise_spectrum(self):
        latest = self.x.reshape(self.rows, -1)[: 3 * self.rate, 0]
        return Operation(
            lambda model: model.noise_spectrum(),
            "report MAP --column 0 --json",
            "welch of 3 s",
            lambda: welch(latest, **self.framing),
            prepare=lambda model: model.update(self.x[: self.rate]),
        )


class Vector(Case):
    @cached_property
    def model(self):
        model = VectorMap(self.columns, **self.options)
        model.update(self.draw(10_000))
        model.update(self.draw(5000, signal=0), "noise")
        return model

    @cached_property
    def centres(self):
        return self.rng.normal(scale=3, size=(12, self.columns))

    @cached_property
    def index(self):
        index = faiss.IndexFlatL2(self.columns)
        index.add(self.model.codebook().values.astype(np.float32))
        return index

    def signal(self, size):
        return self.rng.choice(self.centres, size[0]) + self.rng.laplace(size=size)

    def mixture(self):
        return GaussianMixture(12, random_state=0, tol=0.01).fit(self.draw(5000).astype(np.float64))

    def learn(self):
        kmeans = MiniBatchKMeans(self.model.options.units, n_init=1).partial_fit(self.draw(5000))
        batches = cut(self.x, 4096)
        return self.learning("MiniBatchKMeans", lambda: [kmeans.partial_fit(batch) for batch in batches])

    def codebook(self):
        """After a batch. That is when `balanced` does its work."""
        rows = self.draw(10_000).astype(np.float32)
        return Operation(
            lambda model: model.codebook(),
            "codebook MAP --json",
            "faiss k-means",
            lambda: faiss.Kmeans(self.columns, self.model.options.units, min_points_per_centroid=1).train(rows),
            self.model.codebook().values.nbytes,
            prepare=lambda model: model.update(rows),
        )

    def quantize(self):
        command = "quantize MAP INPUT -o codes.npy"
        peer = "faiss", lambda: self.index.search(self.x, 1)
        return Operation(lambda model: model.quantize(self.x), command, *peer, self.x.nbytes + self.rows)

    def report_samples(self):
        command = "report MAP --samples INPUT --json"
        peer = "faiss, two nearest", lambda: self.index.search(self.x, 2)
        return Operation(lambda model: model.report(samples=self.x), command, *peer, self.x.nbytes)

    def drift(self):
        books = self.model.codebooks()
        latest = self.draw(self.model.report().rows)
        peer = "faiss", lambda: self.index.search(latest, 1)
        return Operation(lambda model: model.drift(books), "drift MAP PIN --json", *peer, prepare=self.touch)

    def clean_codebook(self):
        command = "codebook MAP --source clean --json"
        return Operation(lambda model: model.codebook("clean"), command, "GaussianMixture", self.mixture, cold=True)

    def denoise(self):
        mixture = self.mixture()
        return self.denoising("GaussianMixture", lambda: mixture.predict_proba(self.x))

    def sample(self):
        mixture = self.mixture()
        command = f"sample MAP {self.rows} --source clean -o y.npy"
        peer = "GaussianMixture", lambda: mixture.sample(self.rows)
        return Operation(lambda model: model.sample(self.rows, "clean"), command, *peer, 8 * self.x.size)


COLUMNS = "learn quantize decode quantiles drift merge"
WAVES = "learn denoise denoise_stream noise_spectrum"
CLEAN = "clean_codebook denoise sample"
CASES = [
    Scalar(f"{COLUMNS} learn_weights quantize_levels codebook_levels denoise clean_codebook", 65_536),
    Scalar("learn learn_weights quantize denoise", 1000),
    Scalar("learn learn_weights quantize quantize_levels decode denoise", 10_000_000),
    # Fewer rows of many columns would only be queued in some calls, and the best time would be of those.
    Scalar(f"{COLUMNS} learn_weights quantize_levels", 4096, 257),
    Scalar(COLUMNS, 1024, 4096),
    Scalar("denoise", 50_000, 20),
    Scalar("learn quantize quantiles drift merge", 65_536, options={"levels": 4096}),
    Scalar("learn quantize", 65_536, dtype="int16"),
    Scalar("learn quantize", 65_536, dtype="float64"),
    Scalar("learn", 65_536, options={"half_life": 1e6}),
    Scalar("learn quantiles", 3000, options={"half_life": "auto"}),
    Scalar("learn", 2_000_000, 3, options={"half_life": "auto"}),
    Scalar("learn_timestamps", 3000, options={"half_life_seconds": 600}),
    Scalar("learn_timestamps", 2_000_000, options={"half_life_seconds": 600}),
    Waveform(WAVES, 32_000, dtype="int16", options={"sample_rate": 16_000}),
    Waveform(WAVES, 1_440_000, 2, options={"sample_rate": 48_000}),
    Waveform(WAVES, 100_000, 12, options={"sample_rate": 500}),
    Vector(f"learn quantize report_samples drift {CLEAN}", 2000, 3, options={"shape": (12, 12)}),
    Vector(f"learn quantize report_samples {CLEAN}", 500_000, 10, options={"shape": (200,), "rule": "kmeans"}),
    Vector(f"learn codebook quantize drift {CLEAN}", 3000, 5, options={"shape": (50,), "rule": "balanced"}),
    Vector("learn codebook quantize report_samples", 30_000, 384, options={"shape": (300,), "rule": "balanced"}),
    Vector("learn quantize report_samples", 30_000, 100, options={"shape": (20, 20), "metric": "cosine"}),
]
