export { Client, type CreateOptions, type ScalarOptions, type VectorOptions } from "./client.js";
export type { ClientOptions } from "./connection.js";
export * from "./errors.js";
export type { Codebook, Counts, MapInfo, ColumnReport, Spectrum, Quantized, RemoteMap, View } from "./map.js";
export type { Channel, Codes, Samples } from "./samples.js";
export type { Learned, SendOptions, Stream } from "./stream.js";
