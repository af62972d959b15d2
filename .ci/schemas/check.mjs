// Runs Apify's own validators over the Actor's schemas. They exist only as Node packages.
import { readFileSync } from 'node:fs';
import { calculateRunDynamicMemory } from '@apify/actor-memory-expression';
import { validateInputSchema } from '@apify/input_schema';
import * as schemas from '@apify/json_schemas';
import Ajv from 'ajv/dist/2019.js';

const read = (path) => JSON.parse(readFileSync(new URL(`../../.actor/${path}`, import.meta.url)));
const actor = read('actor.json');

validateInputSchema(new Ajv({ strict: false }), read(actor.input));
for (const [path, validate] of [
  ['actor.json', schemas.getActorSchemaValidator()],
  [actor.output, schemas.getOutputSchemaValidator()],
  [actor.storages.dataset, schemas.getDatasetSchemaValidator()],
  [actor.storages.keyValueStore, schemas.getKeyValueStoreSchemaValidator()],
]) {
  if (!validate(read(path))) throw new Error(`${path}: ${JSON.stringify(validate.errors)}`);
}

// The form's own function does nothing, and so needs no more memory.
const { prefill } = read(actor.input).properties.preDedupTransformFunction;
for (const [input, expected] of [
  [{}, 1024],
  [{ preDedupTransformFunction: prefill, postDedupTransformFunction: prefill, mode: null, matchRules: [] }, 1024],
  [{ preDedupTransformFunction: '(rows) => rows.slice(1)'.padEnd(prefill.length), postDedupTransformFunction: null }, 4096],
  [{ matchPreset: 'places' }, 2048],
  [{ matchRules: [{}] }, 2048],
  [{ preDedupTransformFunction: '(rows) => rows.slice(1)', mode: 'dedup-as-loading' }, 2048],
  [{ postDedupTransformFunction: '(rows) => rows.slice(1)' }, 4096],
]) {
  const memory = await calculateRunDynamicMemory(actor.defaultMemoryMbytes, { input, runOptions: {} });
  if (memory !== expected) throw new Error(`${JSON.stringify(input)} gets ${memory} MB, and not ${expected}`);
}
console.log("The Actor's five schemas are valid, and its default memory follows the input.");
