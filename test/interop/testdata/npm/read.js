// Reads a JSON array of structured events, validates each, and prints their types.
import { readFileSync } from "node:fs";
import { HTTP } from "cloudevents";

const types = JSON.parse(readFileSync(0, "utf8")).map((body) => {
  const event = HTTP.toEvent({ headers: { "content-type": "application/cloudevents+json" }, body });
  event.validate();
  return event.type;
});
console.log(JSON.stringify(types));
