// The pieces of JSON Schema that the variables are written in. Each carries the TypeScript type it validates.

export interface Schema<T = unknown> {
  type?: "string" | "integer" | "boolean" | "array" | "object";
  /** Completes "it must be …" in messages, and is the type shown in the manual. */
  title?: string;
  enum?: readonly string[];
  pattern?: string;
  minimum?: number;
  maximum?: number;
  items?: Schema;
  properties?: Record<string, Schema>;
  required?: string[];
  propertyNames?: Schema;
  additionalProperties?: Schema | boolean;
  /** Never set: it only holds `T`. */
  readonly validates?: T;
}

/** Another tool's name for a setting, where the value has another shape too. */
export interface Alias<T> {
  name: string;
  schema: Schema;
  convert(value: never): T;
}

export interface Setting<T = unknown> {
  description: string;
  schema: Schema<T>;
  default?: NoInfer<T>;
  /** What happens when it is unset, for a setting whose default is no fixed value. */
  otherwise?: string;
  aliases?: (string | Alias<NoInfer<T>>)[];
  /** Hosts may differ in it. Any other setting has one value for the cluster. */
  perHost?: boolean;
  /** An empty value is a mistake, though there is no default. With a default, it always is. */
  neverEmpty?: boolean;
  secret?: boolean;
}

export function setting<T, const S extends Omit<Setting<T>, "schema">>(schema: Schema<T>, rest: S) {
  return { schema, ...rest };
}

export function alias<From, To>(name: string, schema: Schema<From>, convert: (value: From) => To): Alias<To> {
  return { name, schema, convert };
}

export function orList(words: readonly string[]): string {
  return words.length < 2 ? words.join("") : `${words.slice(0, -1).join(", ")} or ${words.at(-1)}`;
}

export function oneOf<const T extends string>(...values: T[]): Schema<T> {
  return { type: "string", enum: values, title: orList(values) };
}

export function text(title: string, pattern?: RegExp): Schema<string> {
  return { type: "string", title, ...(pattern && { pattern: pattern.source }) };
}

export function whole(minimum: number, maximum: number): Schema<number> {
  return { type: "integer", minimum, maximum, title: `a whole number from ${minimum} to ${maximum}` };
}

export function listOf<T>(title: string, items: Schema<T>): Schema<T[]> {
  return { type: "array", title, items };
}

export function mapOf<T>(title: string, keys: Schema<string>, values: Schema<T>): Schema<Record<string, T>> {
  return { type: "object", title, propertyNames: keys, additionalProperties: values };
}

/** A map with known keys, which may hold others. */
export function record<T>(title: string, properties: Record<keyof T, Schema>, required: string[]): Schema<T> {
  return { type: "object", title, properties, required };
}

export const flag: Schema<boolean> = { type: "boolean", title: "true or false" };
export const anything: Schema = {};
export const port = whole(1, 65535);
export const path = text("a path", /^[^\0\n]+$/);
export const url = text("an http:// or https:// URL", /^https?:\/\/[^\s/]\S*$/);
export const fullVersion = text("a version of three numbers, such as 1.2.3", /^v?\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$/);
export const dnsName = text(
  "a DNS name in lower case",
  /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/,
);
