import { checkName, checkOptions, numberOf } from "./checks.js";
import type { Connection } from "./connection.js";
import { DenoisingCall } from "./denoising.js";
import { InvalidArgument, NotReady } from "./errors.js";
import * as wire from "./generated/equiquant/v1/codebooks_pb.js";
import { MapService, type Map as MapMessage } from "./generated/equiquant/v1/maps_pb.js";
import { joinCodes, joinValues, splitRows, toTensor, type Channel, type Codes, type Samples } from "./samples.js";
import { Stream, type Learned, type SendOptions, type Target } from "./stream.js";

/** Chooses among a map's codebooks: the present ones by the first three options, or pinned ones. */
export interface View {
  source?: Channel | "clean";
  method?: "likelihood" | "shortcut" | "cepstrum";
  objective?: "entropy" | "distortion";
  pin?: string;
}

/** An immutable quantizer. */
export interface Codebook {
  /** A digest of the content. */
  readonly id: string;
  /** Scalar maps: the cuts between cells. A sample on one belongs to the cell above it. */
  readonly thresholds: readonly number[];
  /** Scalar maps: each cell's value. Vector maps: the units' coordinates, unit after unit. */
  readonly values: readonly number[];
  /** The share of samples that get each code. */
  readonly probabilities: readonly number[];
  /** Vector maps: the lattice. */
  readonly shape: readonly number[];
  /** The rule `balanced`: a row's code is the unit with the least squared distance plus penalty. Otherwise empty. */
  readonly penalties: readonly number[];
  /** With `cosine`, each row is scaled to length 1 before it is compared with the units. */
  readonly metric: "euclidean" | "cosine";
}

export interface Quantized {
  /** Row after row: one for each number, or for each row of a vector map. NaN gets -1. */
  codes: Codes;
  /** One for each column, or one for a vector map. A column that has none has the code -1. */
  codebooks: (Codebook | undefined)[];
}

/** Densities in the samples' units squared per hertz: one-sided for real samples, and two-sided for complex ones. */
export interface Spectrum {
  /** In hertz, ascending. */
  frequencies: number[];
  /** The noise's, over the last few seconds. */
  power: number[];
  /** What has lately stood above the noise. */
  signalPower: number[];
}

/** What a scalar map knows of one column's noise. A figure that cannot be had is undefined. */
export interface ColumnReport {
  /** Why the column has no clean codebook. */
  notReady?: string;
  noiseMean?: number;
  /** The noise's standard deviation. */
  noiseLevel?: number;
  snrDb?: number;
}

export type Counts = Record<Channel, number>;

export interface MapInfo {
  learned: Counts;
  skipped: Counts;
}

/** A map on a server. */
export class RemoteMap {
  readonly name: string;
  /** The names of a scalar map's columns, if they have any. */
  readonly columns: readonly string[];
  readonly #connection: Connection;
  readonly #target: Target;
  readonly #sampleRate?: number;
  /** The codebooks of the latest answer, which the server does not send again. */
  #known = new Map<string, Codebook>();

  constructor(connection: Connection, { name, uid, options }: MapMessage) {
    const scalar = options.case === "scalar" ? options.value : undefined;
    this.name = name;
    this.columns = scalar?.names ?? [];
    this.#connection = connection;
    this.#sampleRate = scalar?.sampleRate;
    this.#target = {
      ref: { name, uid },
      width: options.case === "vector" ? options.value.dim : (scalar?.columns ?? 1),
      complex: scalar?.complex ?? false,
      halfLifeSeconds: scalar?.halfLifeSeconds,
      autoHalfLife: scalar?.autoHalfLife,
    };
  }

  /** The map's lifetime counts. */
  async info(): Promise<MapInfo> {
    const [{ map }] = await this.#connection.ask(MapService.method.getMap, this.name, [{ map: this.#target.ref }]);
    const counts = (of: MapMessage["learned"]) => ({
      observed: Number(of?.observed ?? 0),
      noise: Number(of?.noise ?? 0),
    });
    return { learned: counts(map!.learned), skipped: counts(map!.skipped) };
  }

  /** Learns a batch, and resolves once it is stored. */
  async update(samples: Samples, options?: SendOptions): Promise<Learned> {
    const stream = new Stream(this.#connection, this.#target, { brief: true });
    const [, counts] = await Promise.all([stream.send(samples, options), stream.close()]);
    return counts;
  }

  /** Opens a stream. Under a producer's name its position is stored, so that another process can go on from it. */
  async stream(producer?: string): Promise<Stream> {
    if (producer !== undefined) checkName("producer", producer);
    const stream = new Stream(this.#connection, this.#target, { producer });
    await stream.flush();
    return stream;
  }

  /** The codebook of a vector map, or of one column: the first, unless another's name or position is given. */
  async codebook({ column = 0, ...view }: View & { column?: number | string } = {}): Promise<Codebook> {
    const known = this.#known;
    const request = {
      map: this.#target.ref,
      view: toView(view),
      column: this.#position(column),
      knownIds: [...known.keys()],
    };
    const [{ codebooks }] = await this.#connection.ask(wire.CodebookService.method.getCodebooks, this.name, [request]);
    const [book] = this.#remember(codebooks, known);
    if (!book) throw new NotReady(`column ${column} has no codebook`);
    return book;
  }

  /** The samples' codes, with the codebooks that give them their meaning. All come from one state of the map. */
  async quantize(samples: Samples, view: View = {}): Promise<Quantized> {
    const known = this.#known;
    const [first, ...rest] = splitRows(samples, this.#target).map((rows) => ({
      samples: toTensor(rows, this.#target),
    }));
    const requests = [{ ...first, map: this.#target.ref, view: toView(view), knownIds: [...known.keys()] }, ...rest];
    const responses = await this.#connection.ask(wire.CodebookService.method.quantize, this.name, requests);
    return {
      codes: joinCodes(responses.map((response) => response.codes!)),
      codebooks: this.#remember(responses[0].codebooks, known),
    };
  }

  /** The samples without their noise, row after row. With a sample rate they are one clip, which is not delayed. */
  async denoise(samples: Samples): Promise<Float64Array> {
    const requests = splitRows(samples, this.#target).map((rows, index) => ({
      map: index ? undefined : this.#target.ref,
      samples: toTensor(rows, this.#target),
    }));
    const responses = await this.#connection.ask(wire.CodebookService.method.denoise, this.name, requests);
    return joinValues(responses.map((response) => response.values!));
  }

  /** Denoises chunks as they arrive, by what the map knows at each. It is one call, which resumes after an outage. */
  denoiseStream(chunks: Iterable<Samples> | AsyncIterable<Samples>): AsyncGenerator<Float64Array> {
    return new DenoisingCall(this.#connection, this.#target, this.#sampleRate).run(chunks);
  }

  /** The spectrum of one column's noise. The map must have a sample rate. */
  async noiseSpectrum(column: number | string = 0): Promise<Spectrum> {
    const request = { map: this.#target.ref, column: this.#position(column) };
    const [found] = await this.#connection.ask(wire.CodebookService.method.getNoiseSpectrum, this.name, [request]);
    return { frequencies: found.frequencies, power: found.power, signalPower: found.signalPower };
  }

  /** What a scalar map knows of one column's noise. */
  async report(column: number | string = 0): Promise<ColumnReport> {
    const request = { map: this.#target.ref, column: this.#position(column) };
    const [{ columns }] = await this.#connection.ask(wire.CodebookService.method.getReport, this.name, [request]);
    const [{ notReady, noiseMean, noiseLevel, snrDb }] = columns;
    return { notReady, noiseMean, noiseLevel, snrDb };
  }

  #position(column: number | string): number {
    if (typeof column === "number") return column;
    const plain = (name: string) => name.trim().toLowerCase();
    const exact = this.columns.indexOf(column);
    const position = exact >= 0 ? exact : this.columns.map(plain).indexOf(plain(column));
    if (position < 0)
      throw new InvalidArgument(`no column is named ${column}; give its position, or one of [${this.columns}]`);
    return position;
  }

  #remember(messages: wire.Codebook[], known: Map<string, Codebook>): (Codebook | undefined)[] {
    const books = messages.map((message) => (message.id ? (known.get(message.id) ?? toCodebook(message)) : undefined));
    this.#known = new Map(books.flatMap((book) => (book ? [[book.id, book]] : [])));
    return books;
  }
}

function toView(view: View) {
  checkOptions(view, ["source", "method", "objective", "pin"]);
  return {
    source: numberOf(wire.Source, "source", view.source),
    method: numberOf(wire.Method, "method", view.method),
    objective: numberOf(wire.Objective, "objective", view.objective),
    pin: view.pin === undefined ? undefined : checkName("pin", view.pin),
    heedsPenaltiesAndMetric: true,
  };
}

function toCodebook({ id, thresholds, values, probabilities, shape, penalties, metric }: wire.Codebook): Codebook {
  for (const numbers of [thresholds, values, probabilities, shape, penalties]) Object.freeze(numbers);
  const arrays = { thresholds, values, probabilities, shape, penalties };
  return Object.freeze({ id, ...arrays, metric: (metric || "euclidean") as Codebook["metric"] });
}
