/** The base of every error. Thrown as itself, it is a fault inside the server. */
export class EquiquantError extends Error {
  override name = this.constructor.name;
  /** From an `update` or a stream that failed: how many of its rows are known to be stored. */
  storedRows?: number;
}

/** The input or an option is wrong, or the map's rule cannot honour the call. */
export class InvalidArgument extends EquiquantError {}
/** There is no such map or pin. */
export class NotFound extends EquiquantError {}
/** The name is taken. */
export class AlreadyExists extends EquiquantError {}
/** A channel is empty, or no signal stands above the noise. */
export class NotReady extends EquiquantError {}
/** The call goes past a stated limit. */
export class LimitExceeded extends EquiquantError {}
/** The server or its store cannot be reached just now. */
export class Unavailable extends EquiquantError {}
/** Another stream took the producer over, or it was deleted or restored. */
export class Displaced extends EquiquantError {}
/** The token is missing or unknown. */
export class Unauthenticated extends EquiquantError {}
/** The token may only read. */
export class PermissionDenied extends EquiquantError {}
/** A stored map cannot be read. */
export class Damaged extends EquiquantError {}
