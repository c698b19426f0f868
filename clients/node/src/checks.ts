import { InvalidArgument } from "./errors.js";

export function checkName(what: string, name: string): string {
  if (typeof name === "string" && /^[A-Za-z0-9][\w.-]{0,127}$/.test(name)) return name;
  throw new InvalidArgument(
    `a ${what}'s name is 1 to 128 letters, digits, '.', '_' or '-', and starts with a letter or digit`,
  );
}

/** Protobuf drops a field that it does not know, so a misspelt option would otherwise be ignored. */
export function checkOptions(given: object, known: readonly string[]): void {
  const unknown = Object.keys(given).find((name) => !known.includes(name));
  if (unknown !== undefined)
    throw new InvalidArgument(`there is no option ${unknown}; choose from ${known.join(", ")}`);
}

/** The number that one of the wire's enums gives a word, and 0 for none. */
export function numberOf(numbers: Record<string, string | number>, what: string, word: string | undefined): number {
  if (word === undefined) return 0;
  const number = numbers[String(word).toUpperCase()];
  if (typeof number === "number") return number;
  const words = Object.keys(numbers).filter((name) => Number(numbers[name]) > 0);
  throw new InvalidArgument(`${what} must be one of ${words.join(", ").toLowerCase()}, got ${word}`);
}
