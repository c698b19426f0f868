import { randomUUID } from "node:crypto";
import type { JsonObject, MessageInitShape } from "@bufbuild/protobuf";
import { checkName, checkOptions } from "./checks.js";
import { Connection, type ClientOptions } from "./connection.js";
import {
  MapService,
  ScalarOptionsSchema,
  VectorOptionsSchema,
  type MapSchema,
} from "./generated/equiquant/v1/maps_pb.js";
import { RemoteMap } from "./map.js";

export interface CreateOptions {
  /** Take the map if it exists with these very options, in place of `AlreadyExists`. */
  existOk?: boolean;
}

export interface ScalarOptions extends CreateOptions {
  /** The cells of each column's quantizer. The default is 32. */
  levels?: number;
  /** How many there are, or their names. The default is 1. */
  columns?: number | string[];
  /**
   * The age, in rows of both channels, at which a sample weighs half. By default nothing is forgotten.
   * With "auto", each column keeps as long a memory as its stream allows.
   */
  halfLife?: number | "auto";
  /** The same in seconds, by the batches' timestamps. */
  halfLifeSeconds?: number;
  rule?: "mer" | "mer-basic" | "mer-fast";
  /** The step of "mer-basic" and "mer-fast". */
  learningRate?: number;
  /** Samples are complex, and both parts share their column's quantizer. */
  complex?: boolean;
  /** The least value that the clean signal can take. */
  cleanMin?: number;
  /** The greatest. */
  cleanMax?: number;
  /** In hertz. Rows are then a waveform's consecutive samples, in which the map finds the noise itself. */
  sampleRate?: number;
}

export interface VectorOptions extends CreateOptions {
  /** The length of a row. */
  dim: number;
  /** The lattice, of one to three axes. The default is 16 by 16. */
  shape?: number[];
  rule?: "dsom" | "mer" | "som" | "neural-gas" | "kmeans" | "balanced" | "neural-field";
  seed?: number;
  /** The rule's own options, spelled as in Python. */
  ruleOptions?: JsonObject;
}

/** A connection to a server. */
export class Client {
  readonly #connection: Connection;

  /** The address is `host:port`. Its default is `EQUIQUANT_SERVER`, or else 127.0.0.1:50061. */
  constructor(address = process.env.EQUIQUANT_SERVER || "127.0.0.1:50061", options: ClientOptions = {}) {
    this.#connection = new Connection(address, options);
  }

  async createScalar(name: string, { existOk, ...options }: ScalarOptions = {}): Promise<RemoteMap> {
    checkOptions(options, Object.keys(ScalarOptionsSchema.field));
    const { columns, halfLife, ...others } = options;
    const width = Array.isArray(columns) ? { columns: columns.length, names: columns } : { columns };
    const memory = halfLife === "auto" ? { autoHalfLife: true } : { halfLife };
    return this.#create(name, { case: "scalar", value: { ...others, ...width, ...memory } }, existOk);
  }

  async createVector(name: string, { existOk, ...options }: VectorOptions): Promise<RemoteMap> {
    checkOptions(options, Object.keys(VectorOptionsSchema.field));
    return this.#create(name, { case: "vector", value: { ...options, seed: BigInt(options.seed ?? 0) } }, existOk);
  }

  /** An existing map. */
  async map(name: string): Promise<RemoteMap> {
    const [{ map }] = await this.#connection.ask(MapService.method.getMap, checkName("map", name), [{ map: { name } }]);
    return new RemoteMap(this.#connection, map!);
  }

  /** Waits until the streams that are still open are stored, and hangs up. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  async #create(name: string, options: MessageInitShape<typeof MapSchema>["options"], existOk?: boolean) {
    const request = { map: { name, options }, existOk, requestId: randomUUID() };
    const [{ map }] = await this.#connection.ask(MapService.method.createMap, checkName("map", name), [request]);
    return new RemoteMap(this.#connection, map!);
  }
}
