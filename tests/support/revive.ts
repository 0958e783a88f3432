const BUILT_IN: Record<string, ErrorConstructor> = {
  Error,
  TypeError,
  RangeError,
  ReferenceError,
  SyntaxError,
};

/** Turns the JSON form of a thrown value back into a live one: errors, `Headers` and symbol keys. */
export function revive(data: unknown): unknown {
  if (Array.isArray(data)) return data.map(revive);
  if (typeof data !== "object" || data === null) return data;
  const { $headers, $error, $symbols, ...fields } = data as Record<string, unknown>;
  if ($headers) return new Headers($headers as Record<string, string>);
  const target = typeof $error === "string" ? instanceOf($error) : {};
  const define = (key: PropertyKey, value: unknown): object =>
    Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
  for (const [key, value] of Object.entries(fields)) define(key, revive(value));
  for (const [key, value] of Object.entries($symbols ?? {})) define(Symbol.for(key), value);
  return target;
}

function instanceOf(className: string): object {
  if (className === "DOMException") return new DOMException();
  if (className === "AggregateError") return new AggregateError([]);
  const type =
    BUILT_IN[className] ?? Object.defineProperty(class extends Error {}, "name", { value: className });
  return new type();
}
