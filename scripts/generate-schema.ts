// The schema of a whole YAML inventory, for editors. It also takes the looser forms that kubebed converts.
import { mapValues } from "../src/settings/coerce.js";
import { definition, spellings } from "../src/settings/schema/index.js";
import type { Schema } from "../src/settings/schema/types.js";

const deferred = { type: "string", pattern: "\\{[{%]|^\\$ANSIBLE_VAULT;" };

function loosen(schema: Schema): object {
  const { type, items, properties, additionalProperties: others } = schema;
  const own = {
    ...schema,
    ...(items && { items: loosen(items) }),
    ...(properties && { properties: mapValues(properties, loosen) }),
    ...(typeof others === "object" && { additionalProperties: loosen(others) }),
  };
  const alternatives = {
    string: schema.enum ? [] : [{ type: "number" }, { type: "boolean" }, { type: "null" }],
    integer: [{ type: "string", pattern: "^\\d+$" }],
    boolean: [{ type: "string", pattern: "^([Yy]es|[Nn]o|[Oo]n|[Oo]ff|[Tt]rue|[Ff]alse)$" }],
    array: [{ type: "string" }, { type: "null" }],
    object: [{ type: "string" }, { type: "null" }, { type: "array", items: { type: "string", pattern: "=" } }],
  };
  return type ? { anyOf: [own, ...alternatives[type], deferred] } : own;
}

export function editorSchema(): object {
  const variables = spellings.map(({ name, setting, schema }) => {
    const { description, default: fallback } = definition(setting);
    const about = name === setting ? { description, default: fallback } : { description: `Stands for ${setting}.` };
    const loose = loosen(schema);
    return [name, { ...about, ...(fallback === undefined ? { anyOf: [loose, { enum: ["", null] }] } : loose) }];
  });
  const mapOf = (name: string) => ({
    type: ["object", "null"],
    additionalProperties: { $ref: `#/definitions/${name}` },
  });
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "kubebed inventory",
    ...mapOf("group"),
    definitions: {
      group: {
        type: ["object", "null"],
        properties: { hosts: mapOf("vars"), vars: { $ref: "#/definitions/vars" }, children: mapOf("group") },
        additionalProperties: false,
      },
      vars: { type: ["object", "null"], properties: Object.fromEntries(variables) },
    },
  };
}
