import { setTimeout as sleep } from "node:timers/promises";
import { status, type ServiceError } from "@grpc/grpc-js";
import * as errors from "./errors.js";

const ERRORS: Partial<Record<string, typeof errors.EquiquantError>> = errors;
// How gRPC reports a connection that broke, also behind a proxy.
const BROKEN = [status.UNAVAILABLE, status.CANCELLED, status.INTERNAL, status.UNKNOWN];
// The class and text of the server's own errors. A proxy may change the status, but leaves these.
const ERROR_TRAILER = "equiquant-error";
const MESSAGE_TRAILER = "equiquant-message-bin";
const FIRST_DELAY_MS = 10;
const LONGEST_DELAY_MS = 500;

/** What the calls of one connection know of their server. */
export interface Peer {
  readonly address: string;
  readonly retrySeconds: number;
  readonly connectSeconds: number;
  reached: boolean;
}

/** One call's run of failures. */
export class Retries {
  #since?: number;
  #delay = FIRST_DELAY_MS;

  constructor(private readonly peer: Peer) {}

  progressed(): void {
    this.peer.reached = true;
    this.#since = undefined;
    this.#delay = FIRST_DELAY_MS;
  }

  /** Pauses before the next attempt, or throws the failure as one of ours if there is to be none. */
  async waitAfter(failure: unknown): Promise<void> {
    if (!(failure instanceof Error && "metadata" in failure)) throw failure;
    const { code, metadata, details: reported } = failure as ServiceError;
    const details = String(metadata.get(MESSAGE_TRAILER)[0] ?? reported);
    const [named] = metadata.get(ERROR_TRAILER);
    const fromServer = named !== undefined;
    this.peer.reached ||= fromServer;
    if (fromServer ? named !== "Unavailable" : !BROKEN.includes(code)) {
      throw new (ERRORS[String(named)] ?? errors.EquiquantError)(details);
    }
    // A server that has never answered is more likely a wrong address than an outage.
    const { address, reached, retrySeconds, connectSeconds } = this.peer;
    const seconds = reached ? retrySeconds : Math.min(connectSeconds, retrySeconds);
    this.#since ??= performance.now();
    if (performance.now() - this.#since >= 1000 * seconds) {
      const cause = fromServer
        ? details
        : `check that a server runs there, and that both ends agree on TLS (${details})`;
      throw new errors.Unavailable(`gave up on ${address} after ${seconds} s: ${cause}`);
    }
    await sleep(this.#delay * (0.5 + Math.random())); // Jitter keeps rivals from colliding again.
    this.#delay = Math.min(2 * this.#delay, LONGEST_DELAY_MS);
  }
}
