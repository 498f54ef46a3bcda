import { expect, test } from "vitest";
import { redact } from "../../src/core/redact.js";

const key = "ab".repeat(32);
const pem = (edge) => `-----${edge} EC PRIVATE KEY-----`;

test.each([
  ["join --token abcdef.0123456789abcdef x", "join --token [redacted] x"],
  [`--certificate-key ${key}`, "--certificate-key [redacted]"],
  [`certificateKey: "${key}"`, 'certificateKey: "[redacted]"'],
  [`Using certificate key:\n${key}\nnext`, "Using certificate key:\n[redacted]\nnext"],
  [`a\n${pem("BEGIN")}\nAAAA\n${pem("END")}\nb`, "a\n[redacted]\nb"],
  [`${pem("BEGIN")}\nAAAA, cut off`, "[redacted]"],
  ["    client-key-data: QUFBQQ==", "    client-key-data: [redacted]"],
  ["http://me:p@ss@proxy.test:3128/x", "http://me:[redacted]@proxy.test:3128/x"],
  ['+Environment="HTTP_PROXY=http://me:p%%40@proxy.test"', '+Environment="HTTP_PROXY=http://me:[redacted]@proxy.test"'],
  ["ansible_password=hunter2 ansible_port=22", "ansible_password=[redacted] ansible_port=22"],
  ['password = "two \\" words"', "password = [redacted]"],
  ['{"auth": "bWU6cHc="}', '{"auth": [redacted]}'],
  ["Authorization: Bearer abc.def", "Authorization: [redacted]"],
])("%j becomes %j", (text, hidden) => {
  expect(redact(text)).toBe(hidden);
});

test.each([
  `pause@sha256:${key}`,
  `it has SHA-256 ${key} (12 bytes)`,
  "https://mirror.test:8443/a@b",
  "http://[2001:db8::1]:3128",
  "Permission denied (publickey,password).",
  "certificate-authority-data: QUFBQQ==",
  '["--enable-bootstrap-token-auth=true","--client-cert-auth=false"]',
])("%j stays", (text) => {
  expect(redact(text)).toBe(text);
});

test.each([
  ["a $& (x* b", ["$& (x*"], "a [redacted] b"],
  ["plain", [""], "plain"],
  ["hunter2-and-more", ["hunter2", "hunter2-and-more"], "[redacted]"],
])("%j with the secrets %j becomes %j", (text, secrets, hidden) => {
  expect(redact(text, secrets)).toBe(hidden);
});
