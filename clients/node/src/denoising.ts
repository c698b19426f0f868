import { encode, joinChunks, type Call, type Connection } from "./connection.js";
import {
  CodebookService,
  DenoiseStreamRequestSchema,
  DenoiseStreamResponseSchema,
  type DenoiseStreamResponse,
} from "./generated/equiquant/v1/codebooks_pb.js";
import { Retries } from "./retries.js";
import { joinValues, splitRows, toTensor, type Rows, type Samples } from "./samples.js";
import type { Target } from "./stream.js";

// A new call starts this long before the last clean row, so that the denoiser has settled by then. The bounds are in
// rows: a slow waveform has long frames, and a fast one has many.
const CONTEXT_SECONDS = 4;
const LEAST_CONTEXT = 4096;
const MOST_CONTEXT = 1 << 18;

/** Sends rows and waits for their answer, on one call. If that is cut, another takes over from the rows it kept. */
export class DenoisingCall {
  readonly #context: number;
  readonly #numbersInRow: number;
  /** The last pieces, of which the last `#unsent` are new to the present call. */
  readonly #kept: Rows[] = [];
  #unsent = 0;
  // Positions in the stream, in rows.
  #firstKept = 0;
  #given = 0;
  #answered = 0; // On the present call.
  #call?: Call<DenoiseStreamResponse>;
  #responses?: AsyncIterator<DenoiseStreamResponse>;

  constructor(
    private readonly connection: Connection,
    private readonly target: Target,
    sampleRate?: number,
  ) {
    this.#context = sampleRate ? Math.min(Math.max(CONTEXT_SECONDS * sampleRate, LEAST_CONTEXT), MOST_CONTEXT) : 0;
    this.#numbersInRow = target.complex ? 2 * target.width : target.width;
  }

  /** The clean rows, each piece as soon as it is complete. No piece is empty. */
  async *run(chunks: Iterable<Samples> | AsyncIterable<Samples>): AsyncGenerator<Float64Array> {
    try {
      for await (const chunk of chunks) {
        // Copies, since the caller may fill its buffer again.
        for (const rows of splitRows(chunk, this.target).map((rows) => ({ ...rows, data: rows.data.slice() }))) {
          this.#kept.push(rows);
          this.#unsent++;
          yield* this.#exchange(false);
          this.#forget();
        }
      }
      if (this.#context && this.#kept.length) yield* this.#exchange(true);
    } finally {
      this.#hangUp();
    }
  }

  async *#exchange(last: boolean): AsyncGenerator<Float64Array> {
    const retries = new Retries(this.connection);
    for (;;) {
      try {
        let opening = this.#call ? {} : this.#open();
        for (; this.#unsent; this.#unsent--, opening = {}) {
          const samples = toTensor(this.#kept.at(-this.#unsent)!, this.target);
          this.#call!.write(encode(DenoiseStreamRequestSchema, { ...opening, samples }));
          yield* this.#receive();
        }
        if (last) {
          this.#call!.end();
          yield* this.#receive();
        }
        return retries.progressed();
      } catch (failure) {
        this.#hangUp();
        await retries.waitAfter(failure);
      }
    }
  }

  /** Starts a call from the first row that is kept, and gives what its first request must say. */
  #open() {
    this.#call = this.connection.open(CodebookService.method.denoiseStream, this.target.ref.name);
    this.#responses = this.#call[Symbol.asyncIterator]();
    this.#unsent = this.#kept.length;
    this.#answered = this.#firstKept;
    return { map: this.target.ref, position: BigInt(this.#firstKept) };
  }

  /** Reads one response, and gives those of its rows that no earlier call has given. */
  async *#receive(): AsyncGenerator<Float64Array> {
    const pieces: DenoiseStreamResponse[] = [];
    let piece: DenoiseStreamResponse;
    do pieces.push((piece = (await this.#responses!.next()).value));
    while (piece.chunk && piece.chunk.crc32 === undefined);
    const [response] = joinChunks(DenoiseStreamResponseSchema, pieces);
    const values = joinValues([response.values!]);
    const fresh = values.subarray(Math.max(this.#given - this.#answered, 0) * this.#numbersInRow);
    this.#answered += values.length / this.#numbersInRow;
    this.#given = Math.max(this.#given, this.#answered);
    if (fresh.length) yield fresh;
  }

  #forget(): void {
    while (this.#kept.length && this.#firstKept + this.#kept[0].count <= this.#given - this.#context) {
      this.#firstKept += this.#kept.shift()!.count;
    }
  }

  #hangUp(): void {
    this.#call?.on("error", () => {}).cancel(); // Cancelling is reported as an error, which nobody awaits.
    this.#call = undefined;
  }
}
