import type { ErrorObject } from "ajv";

/** Checks a map of variables against the schema. scripts/generate.ts writes the code. */
export declare const validate: ((variables: Record<string, unknown>) => boolean) & { errors?: ErrorObject[] | null };
