// Needs a server at EQUIQUANT_SERVER. tests/test_node_client.py starts one, and runs this.
import assert from "node:assert/strict";
import { randomUUID as name } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { AlreadyExists, Client, Displaced, InvalidArgument, LimitExceeded, NotFound, NotReady } from "../src/index.js";
import { relay } from "./relay.js";

const client = new Client();
after(() => client.close());

const range = (length: number) => Float64Array.from({ length }, (_, index) => index);

test("a scalar map learns, and quantizes with the codebook that it gives", async () => {
  const map = await client.createScalar(name(), { levels: 4 });
  assert.deepEqual(await map.update([...range(100), NaN]), { learned: 100, skipped: 1 });
  const book = await map.codebook();
  assert.deepEqual(book.thresholds, [24.5, 49.5, 74.5]);
  assert.deepEqual(await map.quantize([0, 49.5, Infinity, NaN]), {
    codes: Int8Array.of(0, 2, 3, -1),
    codebooks: [book],
  });
  assert.deepEqual((await map.quantize([])).codes, new Int8Array());
  assert.deepEqual(await map.update([]), { learned: 0, skipped: 0 });
});

test("every typed array means the same numbers, also as a view", async () => {
  const types = [
    Float32Array,
    Float64Array,
    Int8Array,
    Int16Array,
    Int32Array,
    Uint8Array,
    Uint8ClampedArray,
    Uint16Array,
  ];
  const map = await client.createScalar(name(), { levels: 4 });
  for (const type of types) await map.update(new type([9, 1, 2, 3, 9]).subarray(1, 4));
  assert.deepEqual((await map.codebook()).values, [1, 2, 3]);
});

test("columns have names, and an empty one blocks no other", async () => {
  const map = await client.createScalar(name(), { levels: 2, columns: ["gap", "Volts"] });
  await map.update([NaN, 1, NaN, 3]);
  const book = await (await client.map(map.name)).codebook({ column: " volts" });
  assert.deepEqual(await map.quantize([[0, 5]]), { codes: Int8Array.of(-1, 1), codebooks: [undefined, book] });
  await assert.rejects(map.codebook({ column: "gap" }), NotReady);
  await assert.rejects(map.codebook({ column: "amps" }), InvalidArgument);
});

test("a complex value is two numbers", async () => {
  const map = await client.createScalar(name(), { levels: 2, complex: true });
  await map.update(Float32Array.of(1, 3));
  assert.deepEqual((await map.quantize([[3, 1]])).codes, Int8Array.of(1, 0));
});

test("a large quantize is split, and a large codebook comes in chunks and only once", async (t) => {
  const link = await relay();
  const near = new Client(link.address);
  t.after(() => near.close());
  const scalar = await near.createScalar(name(), { levels: 1000 });
  await scalar.update(range(1000));
  const samples = range(1_000_000).map((index) => index % 1000);
  const { codes, codebooks } = await scalar.quantize(samples);
  assert.deepEqual(codes.subarray(-1000), codes.subarray(0, 1000));
  assert.ok(samples.every((value, index) => Math.abs(codebooks[0]!.values[codes[index]] - value) <= 1));

  const dim = 4096;
  const vector = await near.createVector(name(), { dim, shape: [10, 15], rule: "kmeans", seed: 1 });
  await vector.update(range(400 * dim).map((index) => Math.sin(index * index)));
  const book = await vector.codebook();
  assert.deepEqual([book.shape, book.values.length], [[10, 15], 150 * dim]);
  const before = link.counts.received;
  const again = await vector.quantize(book.values.slice(7 * dim, 8 * dim));
  assert.deepEqual([...again.codes], [7]);
  assert.equal(again.codebooks[0], book);
  assert.ok(link.counts.received - before < 10_000);
});

test("an automatic half-life follows a jump, and learns from a stream as from updates", async () => {
  const streamed = await client.createScalar(name(), { levels: 2, halfLife: "auto" });
  const updated = await client.createScalar(name(), { levels: 2, halfLife: "auto" });
  const batches = Array.from({ length: 40 }, (_, batch) =>
    Array.from({ length: 200 }, (_, row) => Math.sin(200 * batch + row) + (batch < 30 ? 0 : 10)),
  );
  const stream = await streamed.stream();
  for (const batch of batches) await stream.send(batch);
  await stream.close();
  for (const batch of batches) await updated.update(batch);
  const [book] = (await streamed.quantize([0])).codebooks;
  assert.ok(book!.thresholds[0] > 9);
  assert.equal(book!.id, (await updated.quantize([0])).codebooks[0]!.id);
});

test("a codebook's penalties and metric give its codes", async () => {
  const options = { dim: 2, shape: [2], rule: "balanced" as const, ruleOptions: { metric: "cosine" } };
  const map = await client.createVector(name(), options);
  const rows = Array.from({ length: 500 }, (_, index) => [100, index < 450 ? index / 10 : index]);
  await map.update(rows);
  const { codes, codebooks } = await map.quantize(rows);
  const { values, penalties, metric } = codebooks[0]!;
  assert.equal(metric, "cosine");
  assert.ok(penalties.some((penalty) => penalty > 0));
  const expected = rows.map(([x, y]) => {
    const length = Math.hypot(x, y);
    const costs = penalties.map(
      (penalty, unit) => (x / length - values[2 * unit]) ** 2 + (y / length - values[2 * unit + 1]) ** 2 + penalty,
    );
    return costs.indexOf(Math.min(...costs));
  });
  assert.deepEqual([...codes], expected);
});

test("errors come by name", async () => {
  const map = await client.createScalar(name());
  await assert.rejects(client.map(name()), NotFound);
  await assert.rejects(client.createScalar(map.name), AlreadyExists);
  await assert.rejects(client.createScalar(name(), { levels: 5000 }), LimitExceeded);
  await assert.rejects(map.quantize([1]), { name: "NotReady", message: /observed channel is empty/ });
  await assert.rejects(map.quantize([1], { pin: "v1" }), NotFound);
  await client.createScalar(map.name, { existOk: true });
});

test("mistakes are refused, and leave a stream as it was", async () => {
  const map = await client.createScalar(name(), { columns: 2, halfLifeSeconds: 60 });
  const stream = await map.stream();
  const wrong: any[][] = [
    ...[[1], [[1, 2], [3]], [[1, 2], 3, 4], [1, null], [1, "2"], [1, , 3, 4], "12", new Uint32Array(2), null].map(
      (x) => [x],
    ),
    ...[{ channel: "clean" }, { chanel: "noise" }, { timestamp: Date.now() }, { timestamp: NaN }].map((x) => [
      [1, 2],
      x,
    ]),
  ];
  for (const [samples, options] of wrong) {
    await assert.rejects(stream.send(samples, options), InvalidArgument);
    await assert.rejects(map.update(samples, options), InvalidArgument);
  }
  await stream.send([1, 2]);
  assert.deepEqual(await stream.close(), { learned: 2, skipped: 0 });
  await assert.rejects(stream.send([1, 2]), /closed/);
  for (const options of [{ half_life: 9 }, { levels: 2.5 }, { levels: -1 }, { columns: [] }]) {
    await assert.rejects(client.createScalar(name(), options), InvalidArgument);
  }
  await assert.rejects(client.map("two\nlines"), InvalidArgument);
  assert.throws(() => new Client("http://127.0.0.1:1"), InvalidArgument);
});

test("small sends are copied and gathered, and leave without a flush", async (t) => {
  const link = await relay();
  const near = new Client(link.address);
  t.after(() => near.close());
  const map = await near.createScalar(name());
  const stream = await map.stream();
  const reused = new Uint8Array(1);
  for (let index = 0; index < 100_000; index++) await stream.send(reused.fill(index % 4));
  while (stream.offset < 100_000) await sleep(20);
  assert.ok(link.counts.sent < 110_000);
  assert.deepEqual((await map.codebook()).values, [0, 1, 2, 3]);
});

test("channels and timestamps keep apart, past the segments that one request may hold", async () => {
  const map = await client.createScalar(name(), { levels: 2, halfLifeSeconds: 10 });
  const stream = await map.stream();
  for (let index = 0; index < 17_000; index++) await stream.send([0], { channel: "noise", timestamp: index / 17 });
  await stream.send([1], { timestamp: 1000 });
  await stream.send([2], { timestamp: 1020 });
  await stream.close();
  assert.deepEqual((await map.info()).learned, { observed: 2, noise: 17_000 });
  assert.ok(Math.abs((await map.codebook()).probabilities[0] - 0.2) < 0.01);
});

test("a producer goes on from its offset, and displaces its rival", async () => {
  const map = await client.createScalar(name());
  const first = await map.stream("rig");
  await first.send([1, 2, 3]);
  await first.flush();
  const second = await map.stream("rig");
  assert.equal(second.offset, 3);
  await assert.rejects(
    first.send([4]).then(() => first.flush()),
    Displaced,
  );
  await assert.rejects(first.close(), { storedRows: 3 });
  await second.send([4]);
  assert.deepEqual([await second.close(), second.offset], [{ learned: 1, skipped: 0 }, 4]);
});

test("over a link that keeps breaking, each sample is learned once", async (t) => {
  const link = await relay(20e6);
  const near = new Client(link.address);
  t.after(() => near.close());
  const [batches, rows] = [16, 500_000];
  const map = await near.createScalar(name(), { levels: batches });
  const stream = await map.stream("rig");
  for (let batch = 0; batch < batches; batch++) await stream.send(new Float64Array(rows).fill(batch));
  assert.deepEqual(await stream.close(), { learned: batches * rows, skipped: 0 });
  assert.deepEqual((await map.codebook()).probabilities, Array(batches).fill(1 / batches));
  assert.deepEqual(await map.update(new Float64Array(batches * rows)), { learned: batches * rows, skipped: 0 });
  assert.equal((await map.info()).learned.observed, 2 * batches * rows);
  assert.ok(link.counts.connections > 6);
});

test("a stream that gives up says how far it got", async () => {
  const link = await relay();
  const near = new Client(link.address, { retrySeconds: 0.2 });
  const stream = await (await near.createScalar(name())).stream();
  await stream.send([1, 2]);
  await stream.flush();
  link.close();
  await stream.send([3]);
  await assert.rejects(near.close(), { name: "Unavailable", storedRows: 2 });
  await assert.rejects(near.map("any"), /client is closed/);
});

test("a stream that loses its connection while idle goes on a day later", async (t) => {
  const link = await relay();
  const near = new Client(link.address, { retrySeconds: 5 });
  t.after(() => near.close());
  const stream = await (await near.createScalar(name())).stream();
  await stream.send([1, 2]);
  await stream.flush();
  link.cut();
  await sleep(100);
  t.mock.timers.enable({ apis: ["Date"], now: Date.now() + 86_400_000 });
  await stream.send([3]);
  assert.deepEqual([await stream.close(), stream.offset], [{ learned: 3, skipped: 0 }, 3]);
});

/** Eight seconds of a tone that comes and goes, at 8 kHz, and the same under uniform noise of level 0.2. */
function beeps() {
  let state = 1;
  const uniform = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647 - 0.5;
  const clean = range(64_000).map((row) => (row % 16_000 < 8000 ? 0 : Math.sin(row)));
  return { clean, noisy: clean.map((value) => value + 0.2 * Math.sqrt(12) * uniform()) };
}

const distance = (a: ArrayLike<number>, b: Float64Array) =>
  Math.sqrt(b.reduce((sum, value, row) => sum + (value - a[row]) ** 2, 0) / b.length);

test("a waveform's noise is found and removed", async () => {
  const { clean, noisy } = beeps();
  const map = await client.createScalar(name(), { sampleRate: 8000 });
  await map.update(noisy);
  assert.ok(Math.abs((await map.report()).noiseLevel! - 0.2) < 0.02);
  const { frequencies, power } = await map.noiseSpectrum();
  assert.equal(frequencies.at(-1), 4000);
  assert.ok(Math.abs(power.reduce((sum, density) => sum + density * frequencies[1]) - 0.04) < 0.008);
  assert.ok(distance(await map.denoise(noisy), clean) < 0.1);
});

for (const cutAt of [undefined, 50]) {
  test(`a denoised stream joins to the whole${cutAt ? ", though its connection is cut" : ""}`, async () => {
    const { noisy } = beeps();
    const between = await relay();
    const relayed = new Client(between.address);
    const map = await relayed.createScalar(name(), { sampleRate: 8000 });
    await map.update(noisy);
    function* chunks() {
      for (let index = 0; index < 64; index++) {
        if (index === cutAt) between.cut();
        yield noisy.subarray(1000 * index, 1000 * (index + 1));
      }
    }
    const joined: number[] = [];
    for await (const piece of map.denoiseStream(chunks())) joined.push(...piece);
    assert.equal(joined.length, noisy.length);
    assert.ok(distance(joined, await map.denoise(noisy)) < (cutAt ? 0.01 : 1e-9));
    assert.equal(between.counts.connections, cutAt ? 2 : 1);
    await relayed.close();
    between.close();
  });
}
