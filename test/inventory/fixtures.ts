import { createCipheriv, createHmac, pbkdf2Sync, randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { KubebedError } from "../../src/core/problem.js";
import { loadInventory } from "../../src/inventory/load.js";

export type Files = Record<string, string | Buffer>;

/** A temporary folder that goes when the test ends. Files that start with #! are executable. */
export function folder(files: Files): string {
  const root = mkdtempSync(join(tmpdir(), "kubebed-inventory-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content, { mode: content.slice(0, 2) === "#!" ? 0o755 : 0o644 });
  }
  return root;
}

/** The first file is the source. */
export function optionsFor(files: Files, options = {}) {
  return { sources: Object.keys(files).slice(0, 1), cwd: folder(files), ...options };
}

export const read = (files: Files, options = {}) => loadInventory(optionsFor(files, options));

export function valuesOf(inventory, host: string) {
  return Object.fromEntries([...inventory.hosts.get(host).vars].map(([name, { value }]) => [name, value]));
}

export async function refusal(work: Promise<unknown>) {
  const error = await work.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(KubebedError);
  expect(error.kind).toBe("input");
  return { ...error.problems[0], message: error.message };
}

/** The differential test has the real Ansible open what this writes. */
export function encrypt(text: string, password: string, header = "1.1;AES256"): string {
  const salt = randomBytes(32);
  const keys = pbkdf2Sync(password, salt, 10_000, 80, "sha256");
  const padding = 16 - (Buffer.byteLength(text) % 16);
  const padded = Buffer.concat([Buffer.from(text), Buffer.alloc(padding, padding)]);
  const ciphertext = createCipheriv("aes-256-ctr", keys.subarray(0, 32), keys.subarray(64)).update(padded);
  const hmac = createHmac("sha256", keys.subarray(32, 64)).update(ciphertext).digest();
  const body = Buffer.from([salt, hmac, ciphertext].map((part) => part.toString("hex")).join("\n")).toString("hex");
  return `$ANSIBLE_VAULT;${header}\n${body.replace(/.{1,80}/g, "$&\n")}`;
}

export function vaultScalar(text: string, password: string, indent = "  "): string {
  return `!vault |\n${encrypt(text, password).trimEnd().replace(/^/gm, indent)}`;
}
