import { encode } from "./connection.js";
import { IngestRequestSchema } from "./generated/equiquant/v1/ingest_pb.js";
import type { Channel, Dtype } from "./generated/equiquant/v1/types_pb.js";
import { CHUNK_BYTES, toTensor, type Layout, type Rows } from "./samples.js";

const CAPACITY_BYTES = 32 * CHUNK_BYTES;
const MAX_BATCHES = 16_384; // Each may be a segment, and a request holds no more of those.
const LEAST_BATCH_ROWS = 16; // The gauges join smaller ones anyway, so they are not worth a byte each.
const FLUSH = encode(IngestRequestSchema, { flush: true });

/** Consecutive rows, as a range of the gathered bytes. */
interface Segment {
  channel: Channel;
  timestamp?: number;
  dtype: Dtype;
  count: number;
  /** The rows of each send, which the server's gauges score one by one. */
  batchRows: number[];
  start: number;
  end: number;
}

/** Gathers a stream's sends into large requests, and keeps each until it is acknowledged. Offsets count rows. */
export class Outbox {
  stored = 0;
  added = 0;
  #sealed = 0;
  #batches = 0;
  #segments: Segment[] = [];
  #segmentHasEnded = false;
  #gathered = new Uint8Array(0);
  #parcels: { request: Uint8Array; end: number }[] = [];
  #heldBytes = 0;
  #sent = 0;
  #wanted = 0;
  #flushed = 0;
  #bytesUntilFlush = CAPACITY_BYTES / 2;

  constructor(private readonly layout: Layout) {}

  get full(): boolean {
    return this.#heldBytes >= CAPACITY_BYTES;
  }

  startAt(offset: number): void {
    this.stored = this.added = this.#sealed = this.#sent = offset;
  }

  /** Copies the rows in. They join the last segment if they are like it, and at most `slack` seconds later. */
  add({ dtype, count, data }: Rows, channel: Channel, timestamp: number | undefined, slack: number): void {
    let last = this.#segments.at(-1);
    const start = last?.end ?? 0;
    const later = (timestamp ?? 0) - (last?.timestamp ?? 0);
    if (this.#segmentHasEnded || last?.channel !== channel || last.dtype !== dtype || later < 0 || later > slack) {
      this.#segmentHasEnded = false;
      this.#segments.push((last = { channel, timestamp, dtype, count: 0, batchRows: [], start, end: start }));
    }
    last.count += count;
    const previous = last.batchRows.at(-1);
    if (previous !== undefined && previous < LEAST_BATCH_ROWS) {
      last.batchRows[last.batchRows.length - 1] += count;
    } else {
      last.batchRows.push(count);
      this.#batches++;
    }
    last.end += data.length;
    if (last.end > this.#gathered.length) {
      const larger = new Uint8Array(2 * last.end);
      larger.set(this.#gathered);
      this.#gathered = larger;
    }
    this.#gathered.set(data, start);
    this.added += count;
    if (last.end >= CHUNK_BYTES || this.#batches === MAX_BATCHES) this.seal();
  }

  /** Keeps the next rows from joining the last segment. */
  endSegment(): void {
    this.#segmentHasEnded = true;
  }

  /** Makes what is gathered into a request, which never changes again: the server knows it by its offset. */
  seal(): void {
    if (!this.#segments.length) return;
    const segments = this.#segments.splice(0).map(({ channel, timestamp, dtype, count, batchRows, start, end }) => {
      return {
        channel,
        timestamp,
        batchRows,
        rows: toTensor({ dtype, count, data: this.#gathered.subarray(start, end) }, this.layout),
      };
    });
    const request = encode(IngestRequestSchema, { offset: BigInt(this.#sealed), segments });
    this.#sealed = this.added;
    this.#batches = 0;
    this.#parcels.push({ request, end: this.#sealed });
    this.#heldBytes += request.length;
  }

  /** Has everything so far sent, and stored at once. */
  hurry(): void {
    this.seal();
    this.#wanted = this.#sealed;
  }

  nextRequest(): Uint8Array | undefined {
    if ((this.#flushed < this.#wanted && this.#wanted <= this.#sent) || this.#bytesUntilFlush <= 0) {
      this.#flushed = this.#sent;
      this.#bytesUntilFlush = CAPACITY_BYTES / 2;
      return FLUSH;
    }
    if (this.#sent >= this.#sealed) return undefined;
    const { request, end } = this.#parcels.find((parcel) => parcel.end > this.#sent)!;
    this.#sent = end;
    this.#bytesUntilFlush -= request.length;
    return request;
  }

  acknowledge(offset: number): void {
    this.stored = Math.max(this.stored, offset);
    this.#sent = Math.max(this.#sent, offset); // A resumed stream may be behind the server.
    while (this.#parcels[0]?.end <= offset) this.#heldBytes -= this.#parcels.shift()!.request.length;
  }

  /** Has all that is not acknowledged sent again. */
  rewind(): void {
    this.#sent = this.#flushed = this.stored;
    this.#bytesUntilFlush = 1; // An early acknowledgement may show that the server has most of it already.
    this.hurry();
  }
}
