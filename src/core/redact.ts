const hidden = "[redacted]";

const patterns: [RegExp, string][] = [
  [/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/g, hidden], // bootstrap token
  [/(certificate[- ]?key"?:?\s+"?)[0-9a-f]{64}/gi, `$1${hidden}`],
  [/^[0-9a-f]{64}$/gm, hidden], // kubeadm prints the certificate key on a line of its own
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g, hidden],
  [/(\b[a-z][a-z0-9+.-]{0,15}:\/\/[^\s/:@]*:)[^\s/]*@/gi, `$1${hidden}@`], // password in a URL
  [
    /((?:client-key-data|password|identitytoken|authorization|\bauth(?!=(?:true|false)\b)|\btoken)["']?[ \t]*[:=][ \t]*)("(?:\\.|[^"\\\n])*"|'[^'\n]*'|\[[^\]\n]*\]|(?:(?:Basic|Bearer) )?[^\s,]+)/gi,
    `$1${hidden}`,
  ],
];

/** Hides bootstrap tokens, keys and passwords by their form, and each of `secrets` by its text. */
export function redact(text: string, secrets: readonly string[] = []): string {
  const withoutKnown = secrets
    .toSorted((a, b) => b.length - a.length)
    .reduce((rest, secret) => (secret ? rest.replaceAll(secret, hidden) : rest), text);
  return patterns.reduce((rest, [pattern, replacement]) => rest.replace(pattern, replacement), withoutKnown);
}
