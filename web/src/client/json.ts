const { rawJSON, isRawJSON } = JSON as {
  rawJSON?: (text: string) => object;
  isRawJSON?: (value: unknown) => boolean;
};

/**
 * Like `JSON.parse`, but returns an unsafe integer as a `JSON.rawJSON` object, which
 * `JSON.stringify` serializes exactly. Otherwise editing one tool argument would round a large id
 * in another.
 */
export function parseJson<T = unknown>(text: string): T {
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, context?: { source?: string }) =>
    /^-?\d+$/.test(context?.source ?? "") && !Number.isSafeInteger(value)
      ? rawJSON(context?.source ?? "")
      : value,
  );
}

/** Whether `value` is an unsafe integer from `parseJson`. Format it with `JSON.stringify`. */
export const isExactNumber = (value: unknown) => isRawJSON?.(value) ?? false;
