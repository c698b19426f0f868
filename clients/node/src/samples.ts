import { InvalidArgument } from "./errors.js";
import { Dtype, type Tensor } from "./generated/equiquant/v1/types_pb.js";

export type Channel = "observed" | "noise";
export type Codes = Int8Array | Int16Array | Int32Array;
type Packed = Codes | Float32Array | Float64Array | Uint8Array | Uint8ClampedArray | Uint16Array;
/** An array of rows, or numbers row after row. A complex value is two numbers. */
export type Samples = Packed | readonly number[] | readonly (readonly number[])[];

// Large enough to hide gRPC's cost per message, and well below its limit.
export const CHUNK_BYTES = 1 << 20;

const DTYPES = [
  [Float32Array, Dtype.FLOAT32],
  [Float64Array, Dtype.FLOAT64],
  [Int8Array, Dtype.INT8],
  [Int16Array, Dtype.INT16],
  [Int32Array, Dtype.INT32],
  [Uint8Array, Dtype.UINT8],
  [Uint8ClampedArray, Dtype.UINT8],
  [Uint16Array, Dtype.UINT16],
] as const;

/** What a map's rows are like. */
export interface Layout {
  width: number;
  complex: boolean;
}

/** Whole rows, as the wire has them. */
export interface Rows {
  dtype: Dtype;
  count: number;
  data: Uint8Array;
}

/** Checks all the samples, and cuts them into views that each fit a message. No rows make one empty piece. */
export function splitRows(samples: Samples, { width, complex }: Layout): Rows[] {
  const perRow = complex ? 2 * width : width;
  const numbers = Array.isArray(samples) ? pack(samples, perRow) : (samples as Packed);
  const dtype = dtypeOf(numbers, complex);
  if (numbers.length % perRow) throw new InvalidArgument(`${numbers.length} numbers are not whole rows of ${perRow}`);
  const bytes = new Uint8Array(numbers.buffer, numbers.byteOffset, numbers.byteLength);
  const rowBytes = perRow * numbers.BYTES_PER_ELEMENT;
  const step = rowBytes * Math.floor(CHUNK_BYTES / rowBytes);
  const pieces = [];
  for (let start = 0; start < Math.max(1, bytes.length); start += step) {
    const data = bytes.subarray(start, start + step);
    pieces.push({ dtype, count: data.length / rowBytes, data });
  }
  return pieces;
}

export function toTensor({ dtype, count, data }: Rows, { width }: Layout) {
  return { dtype, data, shape: width > 1 ? [count, width] : [count] };
}

export function joinCodes(tensors: Tensor[]): Codes {
  const bytes = new Uint8Array(Buffer.concat(tensors.map((tensor) => tensor.data))); // A copy is aligned.
  const [type] = DTYPES.find(([, dtype]) => dtype === tensors[0].dtype)!;
  return new type(bytes.buffer) as Codes;
}

/** Clean values, which are doubles. A complex one is two numbers. */
export function joinValues(tensors: Tensor[]): Float64Array {
  return new Float64Array(new Uint8Array(Buffer.concat(tensors.map((tensor) => tensor.data))).buffer);
}

function dtypeOf(numbers: Packed, complex: boolean): Dtype {
  const dtype = DTYPES.find(([type]) => numbers instanceof type)?.[1];
  if (!dtype) throw new InvalidArgument(`samples must be an Array, ${DTYPES.map(([type]) => type.name).join(", ")}`);
  if (!complex) return dtype;
  if (dtype === Dtype.FLOAT32) return Dtype.COMPLEX64;
  if (dtype === Dtype.FLOAT64) return Dtype.COMPLEX128;
  throw new InvalidArgument("complex samples must be an Array, Float32Array or Float64Array");
}

/** A Float64Array would take null for 0, and text for a number. */
function pack(samples: unknown[], perRow: number): Float64Array {
  const nested = Array.isArray(samples[0]);
  const numbers = new Float64Array(samples.length * (nested ? perRow : 1));
  const number = (value: unknown) => {
    if (typeof value === "number") return value;
    throw new InvalidArgument(
      `samples must be numbers (use NaN for a gap), got ${value === null ? value : typeof value}`,
    );
  };
  let next = 0;
  for (const item of samples) {
    if (!nested) numbers[next++] = number(item);
    else if (Array.isArray(item) && item.length === perRow) for (const value of item) numbers[next++] = number(value);
    else throw new InvalidArgument(`row ${next / perRow} must be an Array of ${perRow} numbers`);
  }
  return numbers;
}
