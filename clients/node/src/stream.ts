import { randomUUID } from "node:crypto";
import { checkOptions, numberOf } from "./checks.js";
import { encode, type Call, type Connection } from "./connection.js";
import { Displaced, EquiquantError, InvalidArgument } from "./errors.js";
import { IngestRequestSchema, IngestService, type IngestResponse } from "./generated/equiquant/v1/ingest_pb.js";
import { Channel as Channels } from "./generated/equiquant/v1/types_pb.js";
import { Outbox } from "./outbox.js";
import { Retries } from "./retries.js";
import { splitRows, type Channel, type Layout, type Samples } from "./samples.js";

const LINGER_MS = 20;
const MAX_SECONDS_AHEAD = 86_400;
// Sends without a timestamp share one if they are this small a part of the half-life apart.
const CLOCK_SLACK = 1e-4;
// The server forgets a stream without a producer's name after a day. One that was idle this long claims its place anew.
const FORGOTTEN_MS = 20 * 3600 * 1000;

export interface SendOptions {
  /** The default is "observed". */
  channel?: Channel;
  /** Unix seconds, for a map with `halfLifeSeconds`. The default is now. */
  timestamp?: number;
}

/** Counts of values; for a vector map, of rows. Those that are not finite are skipped. */
export interface Learned {
  learned: number;
  skipped: number;
}

/** What a stream must know of its map. */
export interface Target extends Layout {
  ref: { name: string; uid: string };
  halfLifeSeconds?: number;
  autoHalfLife?: boolean;
}

/** Samples on their way into one map. It resumes by itself, and teaches each sample once. */
export class Stream {
  readonly #open;
  readonly #outbox: Outbox;
  /** The producer's offset when the stream began, once it is known. */
  #start?: number;
  #heardAt = Date.now();
  #counts: Learned = { learned: 0, skipped: 0 };
  #call?: Call<IngestResponse>;
  #linger?: NodeJS.Timeout;
  #waiters: (() => void)[] = [];
  #closing = false;
  #ended = false;
  #error?: unknown;

  /** A brief stream has all its rows at hand, and so skips the round trip that claims a producer. */
  constructor(
    private readonly connection: Connection,
    private readonly target: Target,
    { producer, brief = false }: { producer?: string; brief?: boolean },
  ) {
    this.#open = { map: target.ref, producer, token: randomUUID(), brief };
    this.#start = brief ? 0 : undefined;
    this.#outbox = new Outbox(target);
    connection.streams.add(this);
    void this.#run();
  }

  /** The producer's stored rows, in both channels, skipped ones too. A new stream's sends go on from there. */
  get offset(): number {
    return this.#outbox.stored;
  }

  /** Copies a batch at once, and then waits while 32 MiB are unacknowledged. A refused batch changes nothing. */
  async send(samples: Samples, options: SendOptions = {}): Promise<void> {
    if (this.#error) throw this.#error;
    if (this.#closing) throw new InvalidArgument("the stream is closed; open a new one");
    checkOptions(options, ["channel", "timestamp"]);
    const channel = numberOf(Channels, "channel", options.channel ?? "observed");
    const timestamp = this.#timeOf(options.timestamp);
    const slack = options.timestamp === undefined ? CLOCK_SLACK * (this.target.halfLifeSeconds ?? 0) : 0;
    // A map that chooses its memory scores each batch before it learns it, so it must get them as they were sent.
    if (this.target.autoHalfLife) this.#outbox.endSegment();
    for (const rows of splitRows(samples, this.target))
      if (rows.count) this.#outbox.add(rows, channel, timestamp, slack);
    this.#linger ??= setTimeout(() => this.#seal(), LINGER_MS);
    this.#changed();
    if (this.#outbox.full) await this.#until(() => !this.#outbox.full);
  }

  /** Waits until the producer is claimed, and all that was sent is stored. */
  async flush(): Promise<void> {
    const wanted = this.#outbox.added;
    this.#outbox.hurry();
    this.#changed();
    await this.#until(() => this.#start !== undefined && this.#outbox.stored >= wanted);
  }

  /** Waits until all is stored, ends the stream, and says what it taught. */
  async close(): Promise<Learned> {
    this.#closing = true;
    this.#seal();
    await this.#until(() => this.#ended);
    return this.#counts;
  }

  #timeOf(timestamp: number | undefined): number | undefined {
    const now = Date.now() / 1000;
    if (timestamp === undefined) return this.target.halfLifeSeconds ? now : undefined;
    if (!this.target.halfLifeSeconds) {
      throw new InvalidArgument("this map keeps no clock: leave timestamp out, or create it with halfLifeSeconds");
    }
    if (Number.isFinite(timestamp) && timestamp <= now + MAX_SECONDS_AHEAD) return timestamp;
    throw new InvalidArgument(
      `a timestamp is in Unix seconds, not milliseconds, and at most a day ahead; got ${timestamp}`,
    );
  }

  #seal(): void {
    clearTimeout(this.#linger);
    this.#linger = undefined;
    this.#outbox.seal();
    this.#changed();
  }

  /** Writes what there is to write, and lets those who wait look again. */
  #changed(): void {
    const call = this.#call;
    while (call?.writable && !call.writableNeedDrain) {
      const request = this.#outbox.nextRequest();
      if (request) call.write(request);
      else if (this.#closing) call.end();
      else break;
    }
    if (this.#waiters.length) for (const wake of this.#waiters.splice(0)) wake();
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!this.#ended && !condition()) await new Promise<void>((wake) => this.#waiters.push(wake));
    if (this.#error) throw this.#error;
  }

  /** Makes one call after another, for as long as there is something to be acknowledged. */
  async #run(): Promise<void> {
    const retries = new Retries(this.connection);
    const hasWork = () => this.#start === undefined || this.#outbox.stored < this.#outbox.added;
    try {
      while (hasWork() || !this.#closing) {
        if (hasWork()) {
          await this.#converse(retries).catch((failure) => retries.waitAfter(failure));
          this.#outbox.rewind();
        } else {
          await this.#until(() => hasWork() || this.#closing);
          retries.progressed(); // Time spent idle is not time spent failing.
        }
      }
    } catch (error) {
      if (error instanceof EquiquantError) error.storedRows = this.#outbox.stored - (this.#start ?? 0);
      this.#error = error;
    }
    this.#ended = true;
    this.connection.streams.delete(this);
    this.#changed();
  }

  async #converse(retries: Retries): Promise<void> {
    const forgotten = !this.#open.producer && Date.now() - this.#heardAt > FORGOTTEN_MS;
    const open = { ...this.#open, claim: this.#start === undefined || forgotten };
    const call = (this.#call = this.connection.open(IngestService.method.ingest, this.target.ref.name));
    try {
      call.write(encode(IngestRequestSchema, { open, offset: BigInt(this.#outbox.stored) }));
      this.#changed();
      for await (const response of call.on("drain", () => this.#changed())) this.#acknowledge(response, retries);
    } finally {
      this.#call = undefined;
      call.on("error", () => {}).cancel();
    }
  }

  #acknowledge(response: IngestResponse, retries: Retries): void {
    const offset = Number(response.offset);
    if (this.#start === undefined || offset > this.#outbox.stored) retries.progressed();
    if (this.#start === undefined) this.#outbox.startAt((this.#start = offset));
    if (offset < this.#outbox.stored) {
      throw new Displaced(
        `the server has only ${offset} of the producer's ${this.#outbox.stored} acknowledged rows, as after a ` +
          "restore from backup; open a new stream and go on from its offset",
      );
    }
    this.#outbox.acknowledge(offset);
    this.#counts = { learned: Number(response.learned), skipped: Number(response.skipped) };
    this.#heardAt = Date.now();
    this.#changed();
  }
}
