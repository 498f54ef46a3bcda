import { createDecipheriv, createHmac, pbkdf2Sync } from "node:crypto";
import type { Origin } from "../core/inventory.js";
import { KubebedError, type Problem } from "../core/problem.js";
import { errorAt, problemAt } from "./errors.js";
import { decode, isProgram, type Place, placeOf, readBytes } from "./files.js";
import { type Item, scalarItem } from "./item.js";
import { runProgram } from "./program.js";

const marker = "$ANSIBLE_VAULT;";

function parseEnvelope(text: string): Buffer[] | undefined {
  const [header = "", ...body] = text.trim().split(/\s+/);
  if (!/^\$ANSIBLE_VAULT;1\.[12];AES256(;|$)/.test(header)) return undefined;
  const parts = Buffer.from(body.join(""), "hex").toString("latin1").split("\n");
  const fields = parts.map((part) => Buffer.from(part, "hex"));
  return fields.length === 3 && fields.every(({ length }) => length > 0) && (fields[2]?.length ?? 0) % 16 === 0
    ? fields
    : undefined;
}

function decrypt([salt, hmac, ciphertext]: Buffer[], password: Buffer): Buffer | undefined {
  if (!salt || !hmac || !ciphertext) return undefined;
  const keys = pbkdf2Sync(password, salt, 10_000, 80, "sha256");
  if (!createHmac("sha256", keys.subarray(32, 64)).update(ciphertext).digest().equals(hmac)) return undefined;
  const padded = createDecipheriv("aes-256-ctr", keys.subarray(0, 32), keys.subarray(64)).update(ciphertext);
  return padded.subarray(0, padded.length - (padded.at(-1) ?? 0));
}

async function readPassword(place: Place, cwd: string): Promise<Buffer> {
  const bytes = isProgram(place) ? await runProgram(place, [], { cwd, secret: true }) : await readBytes(place);
  // A password is bytes, in whatever encoding; latin1 carries each of them through unchanged.
  const password = bytes.toString("latin1").replace(/^(\xef\xbb\xbf)?[ \t\r\n]*|[ \t\r\n]+$/g, "");
  if (password) return Buffer.from(password, "latin1");
  throw errorAt({ file: place.file }, "vault-password", "it gives an empty Vault password.", "Put the password in it.");
}

/** Opens Ansible Vault data with the passwords of one run. */
export class Vault {
  private passwords: Buffer[] = [];
  private loading?: Promise<void>;
  private readonly files: string[];
  private openedAny = false;
  private firstRefusal?: Problem;

  constructor(
    private readonly given: string[],
    private readonly cwd: string,
  ) {
    this.files = [...given, process.env.ANSIBLE_VAULT_PASSWORD_FILE ?? ""].filter(Boolean);
  }

  /** Call before `scalar`. Passwords are read only once Vault data shows, since a password script may prompt. */
  async prepareFor(text: string): Promise<void> {
    if (!text.includes(marker)) return;
    this.loading ??= (async () => {
      for (const file of this.files) this.passwords.push(await readPassword(placeOf(file, this.cwd), this.cwd));
    })();
    await this.loading;
  }

  /** A file's text, decrypted when the whole file is Vault data. */
  async file(text: string, file: string): Promise<{ text: string; secret: boolean }> {
    await this.prepareFor(text);
    if (!text.trimStart().startsWith(marker)) return { text, secret: false };
    const opened = this.open(text, { file, line: 1 });
    if (!Buffer.isBuffer(opened)) throw new KubebedError("input", opened);
    return { text: decode(opened, file), secret: true };
  }

  scalar(ciphertext: string, origin: Origin): Item {
    const listed = { __ansible_vault: ciphertext };
    const opened = this.open(ciphertext, origin);
    const sealed = { ...scalarItem(listed, ciphertext, origin), text: undefined, secret: true, listed };
    if (!Buffer.isBuffer(opened)) return { ...sealed, locked: opened };
    return { ...sealed, value: opened.toString(), text: opened.toString() };
  }

  /** Values under another Vault's password may stay locked, but a password that opens nothing is a wrong one. */
  checkPasswordsFit(): void {
    if (this.given.length > 0 && this.firstRefusal && !this.openedAny)
      throw new KubebedError("input", this.firstRefusal);
  }

  private open(text: string, origin: Origin): Buffer | Problem {
    const envelope = parseEnvelope(text);
    if (!envelope) {
      const cause = "its Vault data is damaged, or is not in the format 1.1 or 1.2 with AES256.";
      return problemAt(origin, "vault-damaged", cause, "Restore it, or encrypt it again with ansible-vault.");
    }
    if (this.passwords.length === 0) {
      const cause = "it is encrypted with Ansible Vault, and no password was given.";
      return problemAt(origin, "vault-locked", cause, "Add --vault-password-file FILE.");
    }
    for (const password of this.passwords) {
      const plain = decrypt(envelope, password);
      if (!plain) continue;
      this.openedAny = true;
      return plain;
    }
    const cause = `the Vault password from ${this.files.join(" or ")} is wrong for it, or the data was altered.`;
    const refusal = problemAt(origin, "vault-password", cause, "Give the right file with --vault-password-file.");
    this.firstRefusal ??= refusal;
    return refusal;
  }
}
