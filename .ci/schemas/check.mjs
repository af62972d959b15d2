// Runs Apify's own validators over the Actor's schemas. They exist only as Node packages.
import { readFileSync } from 'node:fs';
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
console.log("The Actor's five schemas are valid.");
