import { isIPv4 } from "node:net";
import { crc32 } from "node:zlib";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { DescMessage, DescMethod, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { checkOptions } from "./checks.js";
import { EquiquantError, InvalidArgument } from "./errors.js";
import type { Chunk } from "./generated/equiquant/v1/types_pb.js";
import { Retries, type Peer } from "./retries.js";

export interface ClientOptions {
  /** For a server that wants one. The default is `EQUIQUANT_TOKEN`. */
  token?: string;
  /** Use TLS with Node's own authorities. `ca` implies it, and so does a client certificate. */
  tls?: boolean;
  /** The authority to trust, as the contents of a PEM file. */
  ca?: Buffer;
  /** A client certificate, likewise. */
  cert?: Buffer;
  /** Its private key, likewise. */
  key?: Buffer;
  /** Allow a token to leave this machine without TLS. */
  insecure?: boolean;
  /** How long calls and streams go on trying through an outage. The default is 60. */
  retrySeconds?: number;
  /** The same, until the server has answered once. The default is 3. */
  connectSeconds?: number;
}

type Method<Request extends DescMessage, Response extends DescMessage> = DescMethod & {
  input: Request;
  output: Response;
};
export type Call<Response> = grpc.ClientDuplexStream<Uint8Array, Response>;

const KEEPALIVE_MS = 10_000; // The server sends away a client that pings much more often.
const CHANNEL_OPTIONS = {
  "grpc.keepalive_time_ms": KEEPALIVE_MS,
  "grpc.keepalive_timeout_ms": KEEPALIVE_MS,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 500,
  "grpc.use_local_subchannel_pool": 1, // Or a new client would inherit another's back-off.
  "grpc.enable_retries": 0, // Retries are ours, so gRPC need not keep copies of requests.
};

export class Connection implements Peer {
  readonly retrySeconds: number;
  readonly connectSeconds: number;
  readonly streams = new Set<{ close(): Promise<unknown> }>();
  reached = false;
  #closed = false;
  readonly #token?: string;
  readonly #client: grpc.Client;

  constructor(
    readonly address: string,
    options: ClientOptions,
  ) {
    checkOptions(options, ["token", "tls", "ca", "cert", "key", "insecure", "retrySeconds", "connectSeconds"]);
    const { token = process.env.EQUIQUANT_TOKEN, ca, cert, key } = options;
    const host = /^([^/]+):\d+$/.exec(address)?.[1];
    if (!host) throw new InvalidArgument(`${address} is not an address; write it as host:port, like 127.0.0.1:50061`);
    const tls = Boolean(options.tls || ca || cert || key);
    const loopback = ["localhost", "[::1]"].includes(host) || (isIPv4(host) && host.startsWith("127."));
    if (!cert !== !key) throw new InvalidArgument("a client certificate needs both cert and key");
    if (token && !/^[!-~]+$/.test(token)) throw new InvalidArgument("a token has only ASCII characters, and no space");
    if (token && !(tls || loopback || options.insecure)) {
      throw new InvalidArgument(`the token would travel to ${host} in the clear; use TLS, or say insecure`);
    }
    this.#token = token;
    this.retrySeconds = options.retrySeconds ?? 60;
    this.connectSeconds = options.connectSeconds ?? 3;
    const credentials = tls ? grpc.credentials.createSsl(ca, key, cert) : grpc.credentials.createInsecure();
    this.#client = new grpc.Client(address, credentials, { ...CHANNEL_OPTIONS, "grpc.enable_http_proxy": +!loopback });
  }

  /** Starts a call about a map. On the wire, a call of any kind is a stream each way. */
  open<Response extends DescMessage>(method: Method<DescMessage, Response>, map: string): Call<MessageShape<Response>> {
    if (this.#closed) throw new InvalidArgument("the client is closed; make a new one");
    const metadata = new grpc.Metadata();
    metadata.set("equiquant-map", map);
    if (this.#token) metadata.set("authorization", `Bearer ${this.#token}`);
    return this.#client.makeBidiStreamRequest(
      `/${method.parent.typeName}/${method.name}`,
      (request: Uint8Array) => Buffer.from(request.buffer, request.byteOffset, request.byteLength),
      (response) => fromBinary(method.output, response),
      metadata,
    );
  }

  /** Sends the requests until they are answered, or patience runs out. Responses that came in chunks are whole again. */
  async ask<Request extends DescMessage, Response extends DescMessage>(
    method: Method<Request, Response>,
    map: string,
    requests: MessageInitShape<Request>[],
  ): Promise<MessageShape<Response>[]> {
    const encoded = requests.map((request) => encode<Request>(method.input, request));
    const retries = new Retries(this);
    for (;;) {
      try {
        const call = this.open<Response>(method, map);
        for (const request of encoded) call.write(request);
        const responses = await call.end().toArray();
        retries.progressed();
        return [...joinChunks<Response>(method.output, responses)];
      } catch (failure) {
        await retries.waitAfter(failure);
      }
    }
  }

  /** Waits for the streams that are still open, then hangs up. */
  async close(): Promise<void> {
    const endings = await Promise.allSettled([...this.streams].map((stream) => stream.close()));
    this.#closed = true;
    this.#client.close();
    for (const ending of endings) if (ending.status === "rejected") throw ending.reason;
  }
}

export function encode<Request extends DescMessage>(schema: Request, fields: MessageInitShape<Request>): Uint8Array {
  try {
    return toBinary(schema, create(schema, fields));
  } catch (error) {
    throw new InvalidArgument((error as Error).message);
  }
}

export function* joinChunks<Response extends DescMessage>(schema: Response, responses: MessageShape<Response>[]) {
  const pieces: Uint8Array[] = [];
  for (const response of responses) {
    const { chunk } = response as { chunk?: Chunk };
    if (chunk) pieces.push(chunk.data);
    else yield response;
    if (chunk?.crc32 === undefined) continue;
    const whole = Buffer.concat(pieces.splice(0));
    if (crc32(whole) !== chunk.crc32) throw new EquiquantError("a response was damaged on its way; ask again");
    yield fromBinary(schema, whole);
  }
}
