// Writes src/openapi.ts from the OpenAPI file, or with --check fails unless it is current.

import { readFile, writeFile } from "node:fs/promises";
import process from "node:process";
import { URL } from "node:url";

import openapiTS, { astToString } from "openapi-typescript";
import { format, resolveConfig } from "prettier";

const target = new URL("../src/openapi.ts", import.meta.url);
const api = JSON.parse(await readFile(new URL("../../../api/openapi.json", import.meta.url), "utf8"));
const types = await openapiTS(
  { openapi: api.openapi, info: api.info, components: { schemas: api.components.schemas } },
  { defaultNonNullable: false },
);
const current = await format(
  `// Generated from api/openapi.json by make generate. DO NOT EDIT.\n\n${astToString(types)}`,
  {
    ...(await resolveConfig(target)),
    parser: "typescript",
  },
);

if (!process.argv.includes("--check")) {
  await writeFile(target, current);
} else if (current !== (await readFile(target, "utf8"))) {
  process.stderr.write("sdk/typescript/src/openapi.ts is out of date: run make generate\n");
  process.exitCode = 1;
}
