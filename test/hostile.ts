import fc from "fast-check";

const pieces = [
  ..." \t\n\r'\"\\`$%#&;|<>*?!~:,=-@{}[]()",
  ...["$(touch pwned)", "`touch pwned`", "$HOME", "%n", "%s", "\\n", "$&", "---", "\n---\n", ": ", " #", "<<", "EOF"],
  ...["on", "no", "y", "null", "true", "1.30", "1e3", "0x1F", "0o17", "010", "1_000", "12:30", "2024-01-01", ".inf"],
  ...["a", "é", "日本", "😀", "\u00a0", "\ufeff", "\u001b"],
];

/** Text that a shell, YAML, printf or systemd would like to read as something else. */
export const hostile = fc
  .array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 6 })
  .map((parts) => parts.join(""));

export const seeded = (numRuns) => ({ seed: 20_251, numRuns });
